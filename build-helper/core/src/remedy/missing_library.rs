//! Chooses the remedy for a missing library, and prefers the one that downloads the least.

use std::path::{Path, PathBuf};

use torch_link_guard_loader::platform::{Os, Platform};
use torch_link_guard_loader::process::{Failure, Object, Process};
use torch_link_guard_loader::{libraries, paths};

use super::reinstall::{nvidia_wheels, reinstall};
use crate::catalog;
use crate::catalog::{OsExt, ProcessExt};
use crate::checks::libraries::facts::FoundCopy;
use crate::checks::libraries::missing_messages::{ManualFix, Remedy};
use crate::facts::{Facts, Program};

pub fn remedy(facts: &Facts, program: &Program, failure: &Failure) -> Remedy {
    let (process, stem) = (&program.process, failure.stem.as_str());
    let (requester, is_build) = (
        &process.objects[failure.requester],
        facts.linked().is_some(),
    );
    let by_hand = |folder: Option<&Path>| by_hand(process, failure, folder);
    let elsewhere = match program.hints.missing.get(&failure.name) {
        _ if Path::new(&failure.name).has_root() => {
            return Remedy::RestorePath(requester.file_name());
        }
        Some(FoundCopy::Misnamed(file)) => {
            return Remedy::Link(vec![(
                file.clone(),
                paths::name_of(failure.name.as_ref()).to_owned(),
            )]);
        }
        Some(FoundCopy::Elsewhere(file)) => Some(paths::folder_of(file)),
        None => None,
    };
    let is_for_libtorch = catalog::is_torch(stem) || process.in_libtorch()[failure.requester];
    let dedicated_folder = process.libtorch().map(Object::folder).filter(|folder| {
        let is_dedicated = program
            .folders
            .get(*folder)
            .is_some_and(|folder| folder.libraries.is_dedicated);
        is_dedicated
            && is_for_libtorch
            && process.platform.os.torch().nvidia.is_on_pypi
            && process.platform == Platform::host()
    });
    if let Some(library) = loaded_later(process, failure) {
        Remedy::LoadLibtorchFirst(library.folder().to_owned(), by_hand(Some(library.folder())))
    } else if let Some(reinstall) = reinstall(program, &failure.name)
        .filter(|_| is_for_libtorch && !is_libtorch_folder(program, elsewhere))
    {
        Remedy::Reinstall(reinstall)
    } else if catalog::is_torch(stem) {
        let folder = elsewhere.or(facts.linked().map(|linked| linked.folder.as_path()));
        match relative_rpath(process) {
            _ if catalog::is_torch(&requester.stem) && !is_libtorch_folder(program, elsewhere) => {
                Remedy::Complete("libtorch", requester.folder().to_owned())
            }
            Some(folder) if !is_build => Remedy::ShipLibtorch(folder),
            _ => match program.hints.vanished_folder.clone().filter(|_| !is_build) {
                Some(gone) => Remedy::Moved(gone, folder.map(Path::to_owned)),
                None => Remedy::CallGuard(folder.map(Path::to_owned), by_hand(folder)),
            },
        }
    } else if let Some(folder) = elsewhere {
        Remedy::AddSearchFolders(vec![folder.to_owned()], by_hand(elsewhere))
    } else if let Some((folder, wheels)) =
        dedicated_folder.zip(nvidia_wheels(program, &failure.name))
    {
        Remedy::FetchNvidiaWheels(folder.to_owned(), wheels)
    } else if catalog::nvidia_component(stem).is_some() {
        Remedy::InstallNvidia {
            is_cudnn: catalog::is_cudnn(stem),
            folder: relative_rpath(process).filter(|_| !is_build),
        }
    } else if catalog::alternatives_to_last_resort(stem).is_some() {
        Remedy::Complete("MKL", requester.folder().to_owned())
    } else if let Some(package) =
        libraries::distribution_package(stem).filter(|_| process.platform.os == Os::Linux)
    {
        Remedy::InstallPackage(package)
    } else if libraries::msvc_runtime(stem).is_some() {
        Remedy::InstallRedistributable
    } else if is_build && failure.requester != 0 {
        Remedy::NameSearchFolder(by_hand(None))
    } else {
        Remedy::Install(by_hand(None))
    }
}

/// Whether a library was found in one of libtorch's folders. If so, the install is complete, and the fault is in
/// the search path.
fn is_libtorch_folder(program: &Program, folder: Option<&Path>) -> bool {
    folder.is_some_and(|folder| program.folders.contains_key(folder))
}

/// Returns the missing library if libtorch loads it later, through its own search path.
pub(crate) fn loaded_later<'a>(process: &'a Process, failure: &Failure) -> Option<&'a Object> {
    let index = process
        .objects
        .iter()
        .position(|library| library.name == failure.name && library.timing <= failure.timing)?;
    let is_inside = process.in_libtorch();
    (is_inside[index] && !is_inside[failure.requester]).then(|| &process.objects[index])
}

fn by_hand(process: &Process, failure: &Failure, folder: Option<&Path>) -> ManualFix {
    let Some(rpath) = &process.platform.os.conventions().rpath else {
        return ManualFix::CopyBeside(process.program().file_name());
    };
    let requester = &process.objects[failure.requester];
    if failure.requester != 0
        && requester.linkage.runpath.is_some()
        && !catalog::is_torch(&failure.stem)
    {
        return ManualFix::RunpathOf(requester.file_name());
    }
    ManualFix::Rpath {
        flag: rpath.flag,
        folder: folder.map(PathBuf::from),
    }
}

/// Returns the first folder in the program's rpath that is relative to the program.
fn relative_rpath(process: &Process) -> Option<String> {
    let (program, style) = (
        process.program(),
        process.platform.os.conventions().rpath.as_ref()?,
    );
    program.linkage.search_path().iter().find_map(|entry| {
        let rest = entry.to_str()?.strip_prefix(style.origin_token)?;
        Some(format!(
            "{}{rest}",
            paths::folder_of(&program.file).display()
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::fixture::*;

    #[test]
    fn the_remedy_depends_on_who_needs_what() {
        let remedy_for = |requester, name| {
            let mut facts = cuda_program();
            facts.program_mut().process.objects[0].linkage.rpath = vec!["$ORIGIN/lib".into()];
            facts.program_mut().process.objects[2].linkage.runpath = Some(Vec::new());
            let failure = facts.miss(requester, name).clone();
            remedy(&facts, facts.program().unwrap(), &failure)
        };
        assert_eq!(
            remedy_for(1, "libc10.so"),
            Remedy::Complete("libtorch", LIB.into())
        );
        assert_eq!(
            remedy_for(0, "libc10.so"),
            Remedy::ShipLibtorch("/bin/lib".into())
        );
        assert_eq!(
            remedy_for(1, "libcudart.so.13"),
            Remedy::InstallNvidia {
                is_cudnn: false,
                folder: Some("/bin/lib".into())
            }
        );
        assert_eq!(
            remedy_for(1, "libgomp.so.1"),
            Remedy::InstallPackage("libgomp1")
        );
        assert_eq!(
            remedy_for(2, "libown.so"),
            Remedy::Install(ManualFix::RunpathOf("libtorch_cuda.so".into()))
        );
    }
}
