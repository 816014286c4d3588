//! Stand-in DLLs, and Rust programs that are cross-built against them.

use std::fs::File;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::windows_sdk::sdk;
use super::wine::Wine;
use super::{Cross, lock, object_file, text};
use crate::{Workspace, command, succeed, write, write_version};

pub const MSVC: &str = "x86_64-pc-windows-msvc";
pub const KEEP_CUDA: &str = "/include:?warp_size@cuda@at@@YAHXZ";
pub const EXPORT: &str = "__declspec(dllexport)";

/// What a trial calls in torch_cpu.dll. This `torch::jit::load` accepts every file, and the hooks change once a backend has registered.
const FOR_TRIAL: &str = r#"
    extern "C" void accept() {}
    extern "C" void **hooks() { static void *table; table = registered() ? (void *)&registered() : &table; return &table; }
    #pragma comment(linker, "/export:?getCUDAHooks@detail@at@@YAAEBUCUDAHooksInterface@2@XZ=hooks")
    #pragma comment(linker, "/export:?getXPUHooks@detail@at@@YAAEBUXPUHooksInterface@2@XZ=hooks")
    #pragma comment(linker, "/export:?load@jit@torch@@YA?AUModule@12@AEBV?$basic_string@DU?$char_traits@D@std@@V?$allocator@D@2@@std@@V?$optional@UDevice@c10@@@5@_N@Z=accept")
"#;

pub(super) fn object(cpu: &str, path: &Path, source: &str) -> PathBuf {
    object_file(
        &path.with_extension("cpp"),
        &format!("{cpu}-pc-windows-msvc"),
        source,
    )
}

/// A DLL with its import library, or a program that begins at `start`. Libraries are looked for beside it.
pub fn pe(path: &Path, source: &str, flags: &[&str]) -> PathBuf {
    pe_for("x86_64", path, source, flags)
}

pub fn pe_for(cpu: &str, path: &Path, source: &str, flags: &[&str]) -> PathBuf {
    let work = tempfile::tempdir().unwrap();
    std::fs::remove_file(write(path, "")).unwrap();
    let kind: &[&str] = match path.extension().unwrap().eq_ignore_ascii_case("dll") {
        true if source.contains("int start(") => &["/dll", "/entry:start"],
        true => &["/dll", "/noentry"],
        false => &["/entry:start", "/subsystem:console"],
    };
    let mut link = command("lld-link");
    link.args(["/nodefaultlib", "/opt:ref", &format!("/out:{}", text(path))])
        .args(kind)
        .args(flags);
    succeed(
        link.arg(object(cpu, &work.path().join("code"), source))
            .current_dir(path.parent().unwrap()),
    );
    path.to_owned()
}

/// A libtorch 2.`minor`.0. Each of `backends` registers itself when it is loaded, and
/// `at::get_num_threads()` tells the outcome: ten times `minor`, plus the number registered.
pub fn libtorch(root: &Path, minor: u32, backends: &[&str]) -> PathBuf {
    let lib = root.join("lib");
    pe(
        &lib.join("c10.dll"),
        &format!("int count; {EXPORT} int &registered() {{ return count; }}"),
        &[],
    );
    pe(
        &lib.join("torch.dll"),
        &format!("{EXPORT} int ignored;"),
        &[],
    );
    let threads =
        format!("{EXPORT} int get_num_threads() {{ return {minor} * 10 + registered(); }}");
    pe(
        &lib.join("torch_cpu.dll"),
        &format!("int &registered(); namespace at {{ {threads} }} {FOR_TRIAL}"),
        &["c10.lib"],
    );
    for (index, name) in backends.iter().enumerate() {
        backend(
            &lib.join(format!("{name}.dll")),
            if index == 0 { "warp_size" } else { name },
            &[],
        );
    }
    write_version(root, &format!("2.{minor}.0"));
    root.to_owned()
}

pub fn backend(path: &Path, function: &str, flags: &[&str]) {
    let source = format!(
        "int &registered();
        namespace at {{ int get_num_threads(); namespace cuda {{ {EXPORT} int {function}() {{ return get_num_threads(); }} }} }}
        extern \"C\" int start(void *, int reason, void *) {{ registered() += reason == 1; return 1; }}"
    );
    pe(
        path,
        &source,
        &[&["c10.lib", "torch_cpu.lib"], flags].concat(),
    );
}

pub fn cuda_libtorch(root: &Path) -> PathBuf {
    libtorch(root, 15, &["torch_cuda"])
}

/// A workspace for the MSVC target, whose program prints `at::get_num_threads()`.
pub struct Msvc {
    workspace: Workspace,
    pub wine: Wine,
    cross: Cross,
    /// The DLLs are staged in folders that all workspaces share.
    _turn: File,
}

impl Deref for Msvc {
    type Target = Workspace;

    fn deref(&self) -> &Workspace {
        &self.workspace
    }
}

impl Msvc {
    pub fn new(script: &str, libtorch: impl FnOnce(&Path) -> PathBuf) -> Self {
        let (cross, wine) = (Cross::find(), Wine::find());
        let workspace = cross.workspace(MSVC, script, libtorch);
        workspace.write(
            "app/src/main.rs",
            "fn main() { print!(\"{}\", bindings::threads()); }",
        );
        let turn = lock("msvc");
        let _ = std::fs::remove_dir_all(workspace.target.join(MSVC));
        Self {
            workspace,
            wine,
            cross,
            _turn: turn,
        }
    }

    pub fn cargo(&self, verb: &str) -> Command {
        self.wine.boot();
        let mut cargo = self.cross.cargo(self, verb, "lld-link");
        cargo.env("LIB", sdk()).env(
            "CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUNNER",
            self.wine.loader(),
        );
        self.wine.select(&mut cargo, &[]);
        cargo
    }

    #[track_caller]
    pub fn prints(&self, path: &[&Path]) -> String {
        self.wine.run(&self.binary(), path).ok().stdout
    }
}
