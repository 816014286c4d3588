//! Rules that a statically linked libtorch includes its GPU backend.

use super::messages::{StaticBackendDropped, StaticBackendUnverified};
use crate::catalog::Backend;
use crate::facts::Facts;
use crate::report::problem::{Problems, Scope};

pub fn check(facts: &Facts, problems: &mut Problems) {
    problems.add(Scope::Process, has_backend_marker(facts));
    problems.add(Scope::Process, unmarked_archive_is_linked(facts));
}

fn has_backend_marker(facts: &Facts) -> Option<StaticBackendDropped> {
    let program = facts.examined_program()?;
    let embedded = program
        .embedded
        .as_ref()
        .filter(|embedded| embedded.marked.is_empty())?;
    let backend = match &embedded.archives {
        // Other symbols from the archive do not prove that the code which registers the backend was linked.
        Some(archives) => archives.have_marker.then_some(archives.backend)?,
        None => facts
            .required_backend()
            .demands_gpu()
            .then_some(Backend::Cuda)?,
    };
    Some(StaticBackendDropped {
        program: program.process.program().file_name(),
        backend,
    })
}

/// Reports a backend archive that has no marker, if none of its sampled symbols is in the program.
fn unmarked_archive_is_linked(facts: &Facts) -> Option<StaticBackendUnverified> {
    let program = facts.examined_program()?;
    let archives = program
        .embedded
        .as_ref()?
        .archives
        .as_ref()
        .filter(|archives| !archives.have_marker)?;
    Some(StaticBackendUnverified {
        program: program.process.program().file_name(),
        backend: archives.backend,
        archive: archives.unseen.clone()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::backend::static_facts::{Archives, Embedded};
    use crate::checks::fixture::bare_program;

    fn verdict(marked: Vec<Backend>, have_marker: Option<bool>) -> (bool, bool) {
        let archives = have_marker.map(|have_marker| Archives {
            backend: Backend::Cuda,
            have_marker,
            unseen: Some("libtorch_cuda.a".into()),
        });
        let mut facts = bare_program();
        facts.program_mut().embedded = Some(Embedded { marked, archives });
        (
            has_backend_marker(&facts).is_some(),
            unmarked_archive_is_linked(&facts).is_some(),
        )
    }

    #[test]
    fn a_missing_marker_is_an_error_only_if_the_archive_could_have_given_one() {
        assert_eq!(verdict(vec![Backend::Cuda], None), (false, false));
        assert_eq!(verdict(vec![], None), (true, false));
        assert_eq!(verdict(vec![], Some(true)), (true, false));
        assert_eq!(verdict(vec![], Some(false)), (false, true));
    }
}
