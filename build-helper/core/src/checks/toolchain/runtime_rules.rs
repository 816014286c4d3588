//! The rule that the program and libtorch use the same C runtime.

use torch_link_guard_loader::libraries;
use torch_link_guard_loader::libraries::MsvcRuntime;
use torch_link_guard_loader::process::Object;

use crate::catalog::ProcessExt;
use crate::checks::backend::messages::MixedRuntimes;
use crate::facts::Facts;
use crate::report::problem::{Problems, Scope};

pub fn check(facts: &Facts, problems: &mut Problems) {
    problems.add(Scope::Process, c_runtimes_agree(facts));
}

/// Reports a mix of Microsoft's debug and release runtimes, which lay out C++ types differently.
fn c_runtimes_agree(facts: &Facts) -> Option<MixedRuntimes> {
    let process = &facts.examined_program()?.process;
    let runtime = |object: &Object| {
        object
            .links
            .iter()
            .find_map(|link| libraries::msvc_runtime(&libraries::stem(&link.name)))
    };
    let (own, libtorch) = (runtime(process.program())?, process.libtorch()?);
    (runtime(libtorch)? != own).then(|| MixedRuntimes {
        program: process.program().file_name(),
        is_debug: own == MsvcRuntime::Debug,
        libtorch: libtorch.path.clone(),
    })
}

#[cfg(test)]
mod tests {
    use torch_link_guard_loader::process::Resolution;

    use super::*;
    use crate::checks::fixture::cuda_program;

    #[test]
    fn debug_and_release_runtimes_do_not_mix() {
        for (libtorch_runtime, is_mixed) in [("msvcp140.dll", false), ("msvcp140d.dll", true)] {
            let mut facts = cuda_program();
            facts.link(0, "vcruntime140.dll", Resolution::System);
            facts.link(1, libtorch_runtime, Resolution::System);
            assert_eq!(c_runtimes_agree(&facts).is_some(), is_mixed);
        }
    }
}
