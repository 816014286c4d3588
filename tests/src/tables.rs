//! Compares the product's tables with the releases in the registries.

use std::collections::BTreeSet;

use serde_json::Value;
use torch_link_guard_core::catalog::{self, WheelPlatform};
use torch_link_guard_loader::version::Version;

use crate::{command, run};

/// The releases of each package, oldest first.
#[derive(Default)]
pub struct Registries {
    pub torch_sys: Vec<Version>,
    pub torch: Vec<Version>,
    pub torchvision: Vec<Version>,
    pub cuda: Vec<Version>,
    pub cudnn: Vec<Version>,
    /// Each release with a variant such as `cu126`, for x86-64 Linux. None where PyTorch's index is out of reach.
    pub variants: Option<BTreeSet<(String, String)>>,
}

fn fetch(url: &str) -> Result<String, String> {
    let accept = "Accept: application/vnd.pypi.simple.v1+json, */*;q=0.1";
    let ran = run(command("curl").args(["-fsSL", "--retry", "2", "-m", "60", "-H", accept, url]));
    match ran.status {
        Some(0) => Ok(ran.stdout),
        _ => Err(format!("cannot read {url}: {}", ran.stderr.trim())),
    }
}

/// Pre-releases are left out.
fn sorted<'a>(texts: impl Iterator<Item = &'a Value>) -> Vec<Version> {
    let texts = texts.filter_map(Value::as_str);
    let finals = texts.filter(|text| !text.contains(char::is_alphabetic));
    let mut versions: Vec<Version> = finals.filter_map(Version::leading).collect();
    versions.sort_by_key(Version::numbers);
    versions
}

fn on_pypi(package: &str) -> Result<Vec<Version>, String> {
    let page = fetch(&format!("https://pypi.org/simple/{package}/"))?;
    let page: Value = serde_json::from_str(&page).map_err(|error| format!("{package}: {error}"))?;
    Ok(sorted(page["versions"].as_array().into_iter().flatten()))
}

impl Registries {
    /// `pytorch_index` has a page `torch/` that lists the wheels of every variant.
    pub fn read(pytorch_index: &str) -> Result<Self, String> {
        let index = fetch("https://index.crates.io/to/rc/torch-sys")?;
        let entries = Vec::from_iter(index.lines().filter_map(|line| line.parse::<Value>().ok()));
        let cuda = on_pypi("cuda-toolkit")?;
        let newest_major = cuda.last().ok_or("PyPI has no cuda-toolkit")?.major();
        Ok(Self {
            torch_sys: sorted(entries.iter().map(|entry| &entry["vers"])),
            torch: on_pypi("torch")?,
            torchvision: on_pypi("torchvision")?,
            // A new CUDA comes some weeks before its cuDNN.
            cudnn: on_pypi(&format!("nvidia-cudnn-cu{newest_major}"))
                .or_else(|_| on_pypi(&format!("nvidia-cudnn-cu{}", newest_major - 1)))?,
            variants: fetch(&format!("{pytorch_index}/torch/"))
                .ok()
                .map(|page| variants(&page)),
            cuda,
        })
    }

    /// One sentence for each row that a table lacks, with the file below `catalog/` that holds the table.
    pub fn missing_rows(&self) -> Vec<String> {
        let newest = catalog::newest_libtorch();
        let torch_sys = (self.torch_sys.iter())
            .filter(|own| catalog::libtorch_for_torch_sys(own).is_none())
            .map(|own| format!("compatibility.rs lacks torch-sys {own}."));
        let torch = (self.torch.iter())
            .filter(|own| own.series() >= newest.series())
            .filter(|own| catalog::builds(own, WheelPlatform::LinuxX86).is_empty())
            .map(|own| format!("builds.rs lacks PyTorch {own}."));
        let is_missing = |(release, variant): &&(String, String)| {
            catalog::choosable_releases().any(|(_, own)| {
                let builds = catalog::builds(&own, WheelPlatform::LinuxX86);
                own.as_str() == release && builds.iter().all(|build| build.variant() != *variant)
            })
        };
        let variants = (self.variants.iter().flatten().filter(is_missing))
            .map(|(release, variant)| format!("builds.rs lacks PyTorch {release}+{variant}."));
        let listed = catalog::release_for_libtorch("torchvision", &newest);
        let torchvision = (self.torchvision.last())
            .filter(|own| listed != Some(format!("=={own}")))
            .map(|own| format!("extensions.rs lacks torchvision {own}."));
        let cuda = (self.cuda.last())
            .filter(|own| catalog::is_unlisted_cuda(own))
            .map(|own| format!("gpus.rs lacks the driver and any new GPUs of CUDA {own}."));
        let cudnn = (self.cudnn.last())
            .filter(|own| catalog::is_unlisted_cudnn(own))
            .map(|own| {
                format!(
                    "gpus.rs and companions.rs lack the oldest GPU and the parts of cuDNN {own}."
                )
            });
        let all = torch_sys.chain(torch).chain(variants);
        all.chain(torchvision).chain(cuda).chain(cudnn).collect()
    }
}

fn variants(page: &str) -> BTreeSet<(String, String)> {
    let of_wheel = |rest: &str| {
        let name = rest.split_once(".whl")?.0.replace("%2B", "+");
        let (release, variant) = name.split('-').next()?.split_once('+')?;
        catalog::cuda_of_variant(variant).filter(|_| name.ends_with("x86_64"))?;
        Some((release.to_owned(), variant.to_owned()))
    };
    page.split("torch-").filter_map(of_wheel).collect()
}
