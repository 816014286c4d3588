//! Examines each model against the process that will load it.

use std::path::Path;

use torch_link_guard_loader::binary::{Binary, Budget, Kind, MappedFile};
use torch_link_guard_loader::platform::Platform;
use torch_link_guard_loader::{Loader, binary};
use torch_link_guard_model::Part;

use crate::catalog::ProcessExt;
use crate::checks::machine::detection;
use crate::checks::operators::facts::Providers;
use crate::facts::Facts;
use crate::facts::models::PartLoad;
use crate::install::Libtorch;
use crate::install::extensions::SiblingPackages;
use crate::request::Stage;

/// Fills in `facts.models`. `reload` simulates the same process again, so that the shared library of a compiled model
/// can be opened in it.
pub fn examine(
    facts: &mut Facts,
    loader: &Loader,
    reload: &dyn Fn(&Facts) -> binary::Result<Loader>,
) {
    let process = loader.process();
    if facts.models.is_empty() || process.fails_at_start("torch_cpu") {
        return;
    }
    let loaded = || Libtorch::of_process(process);
    let libtorch = facts
        .install()
        .map(|install| install.libtorch.clone())
        .or_else(loaded);
    let neighbours = libtorch
        .as_ref()
        .map(|libtorch| SiblingPackages::of(libtorch, process.platform));
    // A build script leaves the verdict on a missing operator to the linker hook.
    let wants_causes = !matches!(facts.stage, Stage::BuildScript(_));
    let providers = Providers::of(loader, neighbours.as_ref().filter(|_| wants_causes));
    let is_for_here = process.platform == Platform::host()
        && facts.settings.sysroot.is_none()
        && !facts.settings.names_a_machine();

    let mut models = std::mem::take(&mut facts.models);
    for examined in &mut models {
        let model = &examined.model;
        examined.newest_format = libtorch.as_ref().and_then(Libtorch::newest_model_format);
        if let Some(providers) = &providers {
            examined.provisions = providers.provisions(model);
        }
        if process.uses_shared_libtorch() {
            let load = |part: &Part| Some(load_part(&model.path, part, reload(facts).ok()?));
            examined.loads = model.parts().iter().map_while(load).collect();
        }
        let instructions = model.parts().iter().flat_map(|part| &part.instructions);
        let lacking =
            instructions.filter(|name| is_for_here && detection::lacks_instructions(name));
        examined.lacking_instructions = lacking.cloned().collect();
    }
    facts.models = models;
}

/// Simulates opening the shared library in one part of a compiled model.
fn load_part(package: &Path, part: &Part, mut loader: Loader) -> PartLoad {
    let Some(range) = part.library.clone() else {
        return PartLoad::NotRead;
    };
    let platform = loader.process().platform;
    let file = MappedFile::open_part(package, range, &Budget::default());
    match file
        .map_err(Into::into)
        .and_then(|file| Binary::read(file, platform.cpu))
    {
        Err(error) => PartLoad::Invalid(error.to_string()),
        Ok(binary) if !binary.platform.may_be(platform) => PartLoad::Foreign(binary.platform),
        Ok(binary) if binary.kind != Kind::Library => {
            PartLoad::Invalid("it is an executable".to_owned())
        }
        Ok(binary) => {
            let object = loader.open_embedded(package, binary);
            let own = loader.process().objects[object].path.clone();
            loader.bind(|other| other.path == own);
            PartLoad::Opened {
                process: loader.finish(),
                object,
            }
        }
    }
}
