//! Asks the package indexes which builds of a release exist, without downloading a whole wheel.

mod fetch;
mod page;
mod wheel;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use fetch::Fetcher;
use page::WheelLink;
use torch_link_guard_core::catalog::{self, Build, Index, WHEEL_PYTHON, WheelPlatform};
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::version::Version;

use super::installer::{self, Installer, Sources};

pub struct Indexes {
    fetcher: Fetcher,
    /// The pages on which the user's installer looks for torch.
    installer_pages: Vec<String>,
    pytorch_index: String,
}

#[derive(Clone)]
pub struct Listing {
    /// Whether the index has the release for any system.
    pub has_release: bool,
    /// The builds for the platform: PyPI's first, and then by CUDA version, newest first.
    pub builds: Vec<Build>,
}

impl Indexes {
    pub fn new(environment: &Environment) -> Self {
        let sources =
            Installer::find(environment).map_or_else(|_| Sources::default(), |own| own.sources());
        let project_pages = sources.indexes.iter().map(|index| torch_page(index));
        Self {
            installer_pages: project_pages.chain(sources.link_pages.clone()).collect(),
            fetcher: Fetcher::new(environment, &sources),
            pytorch_index: installer::pytorch_index(environment),
        }
    }

    /// Lists the builds of a release, skipping wheels labelled with a variant other than `variant`. The error says why
    /// the index could not be read.
    pub fn list(
        &self,
        index: Index,
        release: &Version,
        platform: WheelPlatform,
        variant: Option<&str>,
    ) -> Result<Listing, String> {
        let mut links = match index {
            Index::Pypi => self.links_on(&self.installer_pages)?,
            Index::Pytorch => self.labelled_links(platform, variant)?,
        };
        links.retain(|link| link.release.numbers() == release.numbers());
        let has_release = !links.is_empty();
        links.retain(|link| link.runs_on(platform) && link.is_cuda_or_cpu());
        links.retain(|link| {
            link.label
                .as_deref()
                .zip(variant)
                .is_none_or(|(own, named)| own == named)
        });
        // For each build, take the wheel for the usual Python version, or else for the nearest version.
        let usual = Version::leading(WHEEL_PYTHON).map_or(0, |own| own.series().1);
        links.sort_by_key(|link| Reverse(link.python_minor.map(|own| own.abs_diff(usual))));
        let by_label = BTreeMap::from_iter(links.iter().map(|link| (&link.label, link)));
        let builds = by_label
            .values()
            .map(|link| wheel::read(link, platform, &self.fetcher));
        let mut builds = builds.collect::<Result<Vec<Build>, String>>()?;
        builds.sort_by_key(|own| {
            (
                own.index != Index::Pypi,
                Reverse(own.cuda.as_ref().map(Version::numbers)),
            )
        });
        Ok(Listing {
            has_release,
            builds,
        })
    }

    /// Returns the wheels on PyTorch's index, which lists every variant on one page. A mirror may have only a separate
    /// page for each variant.
    fn labelled_links(
        &self,
        platform: WheelPlatform,
        variant: Option<&str>,
    ) -> Result<Vec<WheelLink>, String> {
        let newest = catalog::builds(&catalog::newest_libtorch(), platform);
        let mut variants = Vec::from_iter(newest.iter().map(Build::variant));
        variants.extend(variant.map(str::to_owned));
        variants.extend(page::subfolders(&self.pytorch_index));
        let pages = variants
            .iter()
            .map(|own| torch_page(&format!("{}/{own}", self.pytorch_index)));
        let links = self.links_on(&[torch_page(&self.pytorch_index)]);
        let mut links =
            links.or_else(|reason| self.links_on(&Vec::from_iter(pages)).map_err(|_| reason))?;
        links.retain(|link| link.label.is_some());
        Ok(links)
    }

    /// Returns the wheels on all the pages. Fails only if none of them can be read.
    fn links_on(&self, pages: &[String]) -> Result<Vec<WheelLink>, String> {
        let answers = pages.iter().map(|page| page::wheels(page, &self.fetcher));
        let joined = answers.reduce(|earlier, next| match (earlier, next) {
            (Ok(earlier), Ok(next)) => Ok([earlier, next].concat()),
            (earlier, next) => earlier.or_else(|reason| next.map_err(|_| reason)),
        });
        joined.unwrap_or_else(|| Err("the installer has no index".to_owned()))
    }
}

fn torch_page(index: &str) -> String {
    format!("{}/torch/", index.trim_end_matches('/'))
}
