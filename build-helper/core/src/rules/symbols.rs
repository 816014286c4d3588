//! Symbols and symbol versions that no loaded library has.

use super::{chain, few, provenance, reinstall};
use crate::binary::Kind;
use crate::catalog;
use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::loader::{Gap, Image, Object, Timing, Unbound};

const MOST_REPORTED: usize = 20;

pub(super) fn judge(image: &Image, unbound: &[Unbound], has_wrong_cudnn: bool) -> Vec<Diagnostic> {
    let is_whole = image
        .failures
        .iter()
        .all(|failure| failure.timing == Timing::Optional || catalog::is_driver(&failure.stem));
    let (mut errors, mut warnings, mut blamed) = (Vec::new(), Vec::new(), Vec::new());
    for Unbound { object, gap } in unbound {
        let user = &image.objects[*object];
        let culprit = match gap {
            Gap::Symbols { provider, .. } => *provider,
            Gap::Versions { provider, .. } => Some(*provider),
            Gap::Unreadable(_) => Some(*object),
        };
        let explained = match culprit {
            Some(culprit) => {
                blamed.contains(&culprit)
                    || has_wrong_cudnn && catalog::is_cudnn(&image.objects[culprit].stem)
            }
            None => !is_whole,
        };
        if explained || errors.len() == MOST_REPORTED {
            continue;
        }
        blamed.extend(culprit);
        let report = match gap {
            Gap::Symbols { names, provider } => missing_symbols(image, user, names, *provider),
            Gap::Versions { names, provider } => {
                let library = &image.objects[*provider];
                let message = format!(
                    "{} is too old for {}: it lacks version {}",
                    library.file_name(),
                    user.file_name(),
                    few(names)
                );
                Some(
                    Diagnostic::error(
                        Code::SymbolVersionMissing,
                        message,
                        newer(image, library, user),
                    )
                    .with("loaded", provenance(image, library)),
                )
            }
            Gap::Unreadable(error) => {
                let fix = reinstall(image, &user.stem)
                    .unwrap_or_else(|| "replace that file with a whole copy".to_owned());
                Some(
                    Diagnostic::error(
                        Code::LibraryInvalid,
                        format!("{} cannot be loaded: {error}", user.file_name()),
                        fix,
                    )
                    .with("file", user.path.display()),
                )
            }
        };
        let Some(report) = report else { continue };
        let list: &mut Vec<Diagnostic> = if report.is_error() {
            &mut errors
        } else {
            &mut warnings
        };
        if list.len() < MOST_REPORTED {
            list.push(report.with("needed by", chain(image, *object)));
        }
    }
    errors
        .into_iter()
        .chain(warnings)
        .chain(cut_short(image))
        .collect()
}

/// An error, because the part left unread may hold any fault.
fn cut_short(image: &Image) -> Option<Diagnostic> {
    let message = "verification stopped at its limit on work: the tables of these files are larger than any real program's";
    let fix = "replace the damaged or generated file, or test by running the program";
    image
        .is_cut_short()
        .then(|| Diagnostic::error(Code::VerificationUnavailable, message, fix))
}

fn missing_symbols(
    image: &Image,
    user: &Object,
    names: &[String],
    provider: Option<usize>,
) -> Option<Diagnostic> {
    if let Some(library) = provider.map(|index| &image.objects[index]) {
        let message = format!(
            "{} lacks {}, which {} needs",
            library.file_name(),
            few(names),
            user.file_name()
        );
        return Some(
            Diagnostic::error(Code::SymbolMissing, message, newer(image, library, user))
                .with("loaded", provenance(image, library)),
        );
    }
    // A library under inspection runs inside some host, which may define what is missing here.
    let has_host = image.objects[0].binary.kind == Kind::Library;
    let names = names
        .iter()
        .filter(|name| !(has_host && catalog::is_host_symbol(name)));
    let (mut names, others): (Vec<&String>, Vec<&String>) =
        names.partition(|name| catalog::is_torch_symbol(name));
    names.extend(others);
    let is_torch = catalog::is_torch_symbol(names.first()?);
    let mut message = format!(
        "no library defines {}, which {} needs",
        few(&names),
        user.file_name()
    );
    let severity = if has_host && !is_torch {
        Severity::Warning
    } else {
        Severity::Error
    };
    if severity == Severity::Warning {
        message.push_str("; that is fine if the program that loads it does");
    }
    let mut direct = user.links.iter().filter_map(|link| image.named(&link.name));
    let suspect = direct
        .find(|library| library.found_by.is_environment())
        .or(super::loaded_libtorch(image).filter(|_| is_torch));
    let found = match suspect {
        Some(library) => {
            Diagnostic::error(Code::SymbolMissing, message, newer(image, library, user))
                .with("loaded", provenance(image, library))
        }
        None => Diagnostic::error(
            Code::SymbolMissing,
            message,
            format!(
                "restore the libraries that {0} was linked with, or rebuild {0} against the present ones",
                user.file_name()
            ),
        ),
    };
    Some(found.at_most(severity))
}

fn newer(image: &Image, library: &Object, user: &Object) -> String {
    let name = library.file_name();
    if library.found_by.is_environment() && !image.runners_up(library).is_empty() {
        format!(
            "remove {} from {}: the {name} there hides another",
            library.folder().display(),
            library.found_by.title(image.platform.os)
        )
    } else if catalog::is_glibc(&library.stem) {
        format!(
            "run on a newer system, or use a build of {} for this one",
            user.file_name()
        )
    } else {
        let by_package =
            reinstall(image, &library.stem).filter(|_| !catalog::is_torch(&library.stem));
        by_package.unwrap_or_else(|| {
            format!(
                "use the {name} that {0} was built against, or rebuild {0} against this one",
                user.file_name()
            )
        })
    }
}
