//! Feeds one input to every reader. The fuzz target and the mutation tests share it.

use std::path::Path;

use torch_link_guard_core::pipeline;
use torch_link_guard_core::request::{Request, Subject};
use torch_link_guard_core::settings::Settings;
use torch_link_guard_loader::binary::{Binary, Budget, Import, MappedFile, Section, archive};
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::os::linux::cache::Cache;
use torch_link_guard_loader::platform::Cpu;
use torch_link_guard_model::{Content, Depth, fatbin};

/// Whether some reader accepted the input. `folder` is the sysroot, which keeps searches inside it.
pub fn exercise_readers(folder: &Path, bytes: &[u8]) -> bool {
    let path = folder.join("input");
    std::fs::write(&path, bytes).unwrap();
    let file = MappedFile::open(&path, &Budget::default()).unwrap();
    let accepted = [
        !Cache::new(bytes.to_vec())
            .entries(b"liba.so.1", Cpu::Other(0))
            .is_empty(),
        fatbin::containers(&file, 0..file.length().min(4096))
            .is_ok_and(|containers| !containers.is_empty()),
        archive::defined_symbols(&path, 16).is_ok(),
        Binary::open(&path).inspect(read_tables).is_ok(),
        torch_link_guard_model::read(&path, Depth::Whole).is_ok_and(|model| {
            matches!(
                model.content,
                Content::TorchScript(_) | Content::Compiled(_)
            )
        }),
    ];
    check_program(&path, folder);
    accepted.contains(&true)
}

fn check_program(path: &Path, sysroot: &Path) {
    let settings = Settings {
        sysroot: Some(sysroot.to_owned()),
        ..Settings::default()
    };
    let request = Request::new(
        Subject::File {
            path: path.to_owned(),
        },
        settings,
    );
    for diagnostic in pipeline::run(request, &Environment::default()).diagnostics {
        assert!(!diagnostic.fix.is_empty() && !diagnostic.to_string().contains('\x1b'));
    }
}

fn read_tables(binary: &Binary) {
    let _ =
        [Section::Code, Section::Constants, fatbin::SECTION].map(|section| binary.section(section));
    let Ok(symbols) = binary.symbols() else {
        return;
    };
    let mut names = symbols.imports(&|_| false).unwrap_or_default();
    let _ = symbols.retain_used(&mut names.clone());
    names.extend(
        symbols
            .anchors(16)
            .unwrap_or_default()
            .into_iter()
            .map(Import::named),
    );
    // The lookup of many names may never find one that the lookup of a single name does not.
    for position in symbols.exported_among(&names).unwrap_or_default() {
        assert_ne!(symbols.export(&names[position]), Ok(None));
    }
    let _ = binary.exported_bytes::<16>("first");
}
