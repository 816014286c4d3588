//! The torch wheels that a page of an index links to, or that a folder holds.

use torch_link_guard_core::catalog::{self, WheelPlatform};
use torch_link_guard_loader::files;
use torch_link_guard_loader::version::Version;

use super::fetch::{Fetcher, local_path};

/// A wheel, as described by its file name, such as `torch-2.13.0+cu126-cp311-cp311-win_amd64.whl`.
#[derive(Clone, Debug)]
pub struct WheelLink {
    /// The wheel's URL or path.
    pub location: String,
    pub release: Version,
    /// The part of the version after `+`, such as `cu126`.
    pub label: Option<String>,
    /// The minor version of Python 3 that the wheel is for, or `None` if it suits any.
    pub python_minor: Option<u32>,
    platform_tag: String,
}

impl WheelLink {
    /// Parses the file name. Returns `None` for other packages, pre-releases and wheels for a free-threaded Python.
    fn parse(location: String) -> Option<Self> {
        let name = location
            .split(['#', '?'])
            .next()?
            .rsplit(['/', '\\'])
            .next()?;
        let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy();
        let parts: Vec<&str> = name.strip_suffix(".whl")?.split('-').collect();
        let ["torch", version, .., python, abi, platform] = parts[..] else {
            return None;
        };
        let (release, label) = version.split_once('+').unzip();
        let link = Self {
            release: release.unwrap_or(version).parse().ok()?,
            label: label.map(str::to_owned),
            python_minor: python.strip_prefix("cp3").and_then(|own| own.parse().ok()),
            platform_tag: platform.to_owned(),
            location: location.clone(),
        };
        (!abi.ends_with('t')).then_some(link)
    }

    pub fn runs_on(&self, platform: WheelPlatform) -> bool {
        let (systems, cpu): (&[&str], &str) = match platform {
            WheelPlatform::LinuxX86 => (&["manylinux", "linux"], "x86_64"),
            WheelPlatform::LinuxArm => (&["manylinux", "linux"], "aarch64"),
            WheelPlatform::Windows => (&["win"], "amd64"),
            WheelPlatform::MacArm => (&["macosx"], "arm64"),
            WheelPlatform::MacX86 => (&["macosx"], "x86_64"),
        };
        let tag = &self.platform_tag;
        tag == "any" || systems.iter().any(|own| tag.starts_with(own)) && tag.ends_with(cpu)
    }

    /// Returns false for ROCm and XPU builds, and for a label such as `cpu.cxx11.abi`.
    pub fn is_cuda_or_cpu(&self) -> bool {
        let is_usual = |own: &str| own == "cpu" || catalog::cuda_of_variant(own).is_some();
        self.label.as_deref().is_none_or(is_usual)
    }

    /// Returns the oldest glibc or macOS that the wheel runs on, from a tag such as `manylinux_2_28_x86_64`.
    pub fn baseline(&self) -> Option<Version> {
        let mut parts = self.platform_tag.split('_').skip(1);
        format!("{}.{}", parts.next()?, parts.next()?).parse().ok()
    }
}

/// Returns the torch wheels on a page, which is named by a URL or a path.
pub fn wheels(page: &str, fetcher: &Fetcher) -> Result<Vec<WheelLink>, String> {
    let locations = match local_path(page) {
        Some(folder) if folder.is_dir() && !folder.join("index.html").exists() => {
            let files = files::expand(&folder, "*.whl").into_iter();
            files.map(|file| file.display().to_string()).collect()
        }
        _ => {
            let (html, address) = fetcher.page(page)?;
            links(&html, &address)
        }
    };
    Ok(locations.into_iter().filter_map(WheelLink::parse).collect())
}

/// Returns the names in an index that is a local folder, and nothing for an index on a server.
pub fn subfolders(index: &str) -> Vec<String> {
    let names = local_path(index).map_or_else(Vec::new, |folder| files::names_in(&folder));
    names
        .into_iter()
        .filter_map(|name| name.into_string().ok())
        .collect()
}

/// Returns the targets of the links on the page at `address`.
fn links(html: &str, address: &str) -> Vec<String> {
    let target = |rest: &str| {
        let quote = rest
            .chars()
            .next()
            .filter(|own| matches!(own, '"' | '\''))?;
        let link = rest[1..]
            .split(quote)
            .next()?
            .replace("&amp;", "&")
            .replace("&#43;", "+");
        Some(resolve(&link, address))
    };
    html.split("href=").skip(1).filter_map(target).collect()
}

/// Makes a link absolute. A link to the page's own server keeps the credentials in the page's address, as in pip.
fn resolve(link: &str, address: &str) -> String {
    let (scheme, rest) = address.split_once("://").unwrap_or(("file", address));
    let authority = rest.split('/').next().unwrap_or_default();
    let host = authority.rsplit('@').next().unwrap_or_default();
    let on_own_server = link
        .strip_prefix(&format!("{scheme}://{host}"))
        .unwrap_or(link);
    if link.starts_with("//") {
        format!("{scheme}:{link}")
    } else if on_own_server.starts_with('/') {
        format!("{scheme}://{authority}{on_own_server}")
    } else if link.contains("://") {
        link.to_owned()
    } else {
        format!(
            "{scheme}://{}{link}",
            &rest[..rest.rfind('/').map_or(0, |at| at + 1)]
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_stay_with_their_own_server() {
        let html = r#"<a href="../a">, <a href='/b#c'>, <a href="https://host/d">, <a href="https://host.other/e">"#;
        assert_eq!(
            links(html, "https://me:secret@host/simple/torch/"),
            [
                "https://me:secret@host/simple/torch/../a",
                "https://me:secret@host/b#c",
                "https://me:secret@host/d",
                "https://host.other/e"
            ]
        );
    }

    #[test]
    fn a_wheels_name_gives_its_build() {
        let parse = |name: &str| WheelLink::parse(format!("https://host/{name}.whl#sha256=0"));
        let link = parse("torch-2.99.0%2Bcu140-1-cp312-abi3-manylinux_2_34_x86_64").unwrap();
        assert_eq!(
            (link.label.as_deref(), link.python_minor),
            (Some("cu140"), Some(12))
        );
        assert_eq!(link.baseline().unwrap().as_str(), "2.34");
        assert!(link.runs_on(WheelPlatform::LinuxX86) && !link.runs_on(WheelPlatform::MacX86));
        for name in [
            "torch-2.99.0rc1-py3-none-any",
            "torch-2.99.0-cp314-cp314t-any",
            "torchvision-1.0-py3-none-any",
        ] {
            assert!(parse(name).is_none(), "{name}");
        }
    }
}
