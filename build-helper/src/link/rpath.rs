//! Computes the rpath entries, as paths on the target system.

use std::path::{Path, PathBuf};

use torch_link_guard_core::settings::Settings;
use torch_link_guard_core::settings::choices::Rpath;
use torch_link_guard_core::settings::messages::InvalidRpathEntry;
use torch_link_guard_loader::platform::Os;

use crate::cargo::directive::text;
use crate::error::Failure;

pub fn entries(settings: &Settings, folders: &[PathBuf], os: Os) -> Result<Vec<String>, Failure> {
    let Some(style) = &os.conventions().rpath else {
        return Ok(Vec::new());
    };
    match &settings.rpath {
        Rpath::Absolute => folders
            .iter()
            .map(|folder| on_target(folder, settings))
            .collect(),
        Rpath::Origin(folder) => {
            let entry = format!("{}/{folder}", style.origin_token);
            Ok(vec![text(entry.trim_end_matches('/').as_ref())?.to_owned()])
        }
        _ => Ok(Vec::new()),
    }
}

/// Returns a path as the target system sees it, without the sysroot. Fails if an rpath cannot hold it.
pub fn on_target(folder: &Path, settings: &Settings) -> Result<String, Failure> {
    let entry = match settings
        .sysroot
        .as_ref()
        .and_then(|sysroot| folder.strip_prefix(sysroot).ok())
    {
        Some(on_target) => format!("/{}", text(on_target)?),
        None => text(folder)?.to_owned(),
    };
    InvalidRpathEntry::check(&entry)?;
    Ok(entry)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_rpath_names_folders_as_the_target_will_see_them() {
        let entries_for = |rpath, os| {
            let settings = Settings {
                rpath,
                sysroot: Some("/board".into()),
                ..Settings::default()
            };
            entries(
                &settings,
                &["/board/opt/lib".into(), "/host/lib".into()],
                os,
            )
            .unwrap()
        };
        assert_eq!(
            entries_for(Rpath::Absolute, Os::Linux),
            ["/opt/lib", "/host/lib"]
        );
        assert_eq!(
            entries_for(Rpath::Origin("../lib/".into()), Os::Macos),
            ["@loader_path/../lib"]
        );
        assert!(
            entries_for(Rpath::None, Os::Linux).is_empty()
                && entries_for(Rpath::Absolute, Os::Windows).is_empty()
        );
        assert!(entries(&Settings::default(), &["/a:b".into()], Os::Linux).is_err());
    }
}
