//! Builds facts in memory for the rules' tests. Each test starts from healthy facts and breaks one thing.

use std::path::{Path, PathBuf};

use torch_link_guard_loader::binary::{Kind, Linkage, NeedKind};
use torch_link_guard_loader::platform::Target;
use torch_link_guard_loader::process::{
    Cause, Failure, FoundBy, Link, Object, Process, Resolution, Timing,
};
use torch_link_guard_loader::version::Version;
use torch_link_guard_loader::{libraries, paths};
use torch_link_guard_model::fatbin::{Kernel, Reach};
use torch_link_guard_model::{Capability, Content, Model};

use crate::catalog::Backend;
use crate::checks::install::facts::{Install, TorchSysVariables};
use crate::facts::models::ModelFacts;
use crate::facts::{Examined, Facts, Load, Program};
use crate::install::{BuiltAgainst, Kernels, Layout, Libtorch};
use crate::request::{LinkCommand, Linked};

pub const LIB: &str = "/torch/lib";

pub fn version(text: &str) -> Version {
    text.parse().unwrap()
}

fn target() -> Target {
    "x86_64-unknown-linux-gnu".parse().unwrap()
}

fn object(path: &Path, parent: Option<usize>, found_by: FoundBy) -> Object {
    Object {
        name: paths::name_of(path).to_owned(),
        path: path.to_owned(),
        file: path.to_owned(),
        stem: libraries::stem(path.as_os_str()),
        kind: if parent.is_some() {
            Kind::Library
        } else {
            Kind::Executable
        },
        linkage: Linkage::default(),
        parent,
        found_by,
        search_path_owner: None,
        timing: Timing::Start,
        links: Vec::new(),
        inherits: parent.map(|_| 0),
    }
}

/// Returns the facts for `/bin/app`, which loads nothing.
pub(crate) fn bare_program() -> Facts {
    let mut process = Process::empty(target().platform);
    process
        .objects
        .push(object(Path::new("/bin/app"), None, FoundBy::Path));
    Facts {
        load: Load::Done(Box::new(Program::new(process))),
        ..Facts::default()
    }
}

/// Returns a program that loads libtorch_cpu, as object 1.
pub(crate) fn cpu_program() -> Facts {
    let mut facts = bare_program();
    facts.load(0, "/torch/lib/libtorch_cpu.so", FoundBy::Rpath);
    facts
}

/// Returns a program that loads libtorch_cpu as object 1, and libtorch_cuda as object 2.
pub(crate) fn cuda_program() -> Facts {
    let mut facts = cpu_program();
    facts.load(0, "/torch/lib/libtorch_cuda.so", FoundBy::Rpath);
    facts
}

/// Returns an install of libtorch 2.15.0 for CUDA 13.2 with kernels for sm_80, and its planned program.
pub(crate) fn cuda_install() -> Facts {
    let mut facts = cuda_program();
    let libtorch = Libtorch {
        root: "/torch".into(),
        lib_dir: LIB.into(),
        libraries: facts.program_mut().folders[Path::new(LIB)]
            .libraries
            .clone(),
        include_root: "/torch".into(),
        chosen_by: "LIBTORCH",
        is_static: false,
        os: target().platform.os,
        cpu: Some(target().platform.cpu),
        uses_glibc: true,
        version: Some(version("2.15.0")),
        backend: Some(Backend::Cuda),
        cxx11_abi: Some(true),
        debug: Some(false),
        built_against: BuiltAgainst {
            cuda: Some(version("13.2")),
            cudnn: None,
        },
    };
    let kernel = Kernel {
        is_ptx: false,
        capability: Capability::from_sm(80),
        reach: Reach::General,
    };
    let linked = Linked {
        folder: LIB.into(),
        backend: libtorch.backend,
        ..Linked::default()
    };
    let install = Box::new(Install {
        target: target(),
        libtorch,
        layout: Layout::empty(target().platform),
        libraries_by_path: Vec::new(),
        kernels: Some(Kernels(vec![kernel])),
        has_headers: true,
        header_version: None,
        variables: TorchSysVariables::default(),
        compiler: None,
        python_without_setuptools: None,
    });
    facts.examined = Examined::Install { install, linked };
    facts
}

/// Returns the facts for a model, with a libtorch that reads formats up to 10.
pub fn model(content: Content) -> ModelFacts {
    let model = Model {
        path: "model.pt".into(),
        stamp: None,
        content,
        is_named_to_build: true,
        is_screened: false,
    };
    ModelFacts {
        newest_format: Some(10),
        ..ModelFacts::new(model)
    }
}

impl Facts {
    pub fn program_mut(&mut self) -> &mut Program {
        let Load::Done(program) = &mut self.load else {
            panic!("nothing is loaded")
        };
        program
    }

    pub fn install_mut(&mut self) -> &mut Install {
        let Examined::Install { install, .. } = &mut self.examined else {
            panic!("the subject is no install")
        };
        install
    }

    /// Makes the subject a file that this command has just linked.
    pub fn link_with(&mut self, command: LinkCommand) {
        let linked = self.linked().cloned().unwrap_or_default();
        self.examined = Examined::LinkedFile { linked, command };
    }

    /// Puts a library into its folder, without loading it.
    pub fn place(&mut self, path: &str) {
        let (path, stem) = (PathBuf::from(path), libraries::stem(path.as_ref()));
        let folder = self
            .program_mut()
            .folders
            .entry(paths::folder_of(&path).to_owned());
        folder.or_default().libraries.libraries.push((stem, path));
    }

    /// Loads a library for the object `requester`, and returns the new object's index.
    pub fn load(&mut self, requester: usize, path: &str, found_by: FoundBy) -> usize {
        self.place(path);
        let objects = &mut self.program_mut().process.objects;
        objects.push(object(Path::new(path), Some(requester), found_by));
        let index = objects.len() - 1;
        self.link(
            requester,
            path.rsplit('/').next().unwrap(),
            Resolution::Loaded(index),
        );
        index
    }

    /// Records that the loader did not find a library that the object `requester` needs.
    pub(crate) fn miss(&mut self, requester: usize, name: &str) -> &mut Failure {
        self.link(requester, name, Resolution::Unresolved);
        let failures = &mut self.program_mut().process.failures;
        failures.push(Failure {
            name: name.into(),
            stem: libraries::stem(name.as_ref()),
            requester,
            timing: Timing::Start,
            cause: Cause::Missing {
                searched: Vec::new(),
            },
        });
        failures.last_mut().unwrap()
    }

    pub fn link(&mut self, requester: usize, name: &str, resolution: Resolution) {
        let link = Link {
            name: name.into(),
            kind: NeedKind::Required,
            opened: false,
            resolution,
        };
        self.program_mut().process.objects[requester]
            .links
            .push(link);
    }
}
