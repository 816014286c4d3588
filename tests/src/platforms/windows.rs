//! Stand-in DLLs, a C runtime made of MinGW's import libraries, and Wine.

use std::fs::File;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::{Ran, Workspace, command, require, run, succeed, tool, write, write_version};

use super::{Cross, lasting, lock, text};

pub const MSVC: &str = "x86_64-pc-windows-msvc";
pub const KEEP_CUDA: &str = "/include:?warp_size@cuda@at@@YAHXZ";
pub const EXPORT: &str = "__declspec(dllexport)";

/// What Microsoft's start-up objects would supply.
const START: &str = r#"
    extern "C" {
    int main(int, char **);
    __declspec(dllimport) void ExitProcess(int);
    void mainCRTStartup() { ExitProcess(main(0, 0)); }
    // Nothing here unwinds, and Wine's stacks need no probing.
    int __CxxFrameHandler3() { return 1; }
    __attribute__((naked)) void __chkstk() { __asm__("ret"); }
    // The test harness names these for benchmarks.
    double fmod(double, double) { return 0; }
    double floor(double x) { return (long long)x; }
    int _fltused, _tls_index;
    __attribute__((section(".tls"))) char _tls_start;
    __attribute__((section(".tls$ZZZ"))) char _tls_end;
    __attribute__((section(".CRT$XLA"))) extern void *const __xl_a = 0;
    __attribute__((section(".CRT$XLZ"))) extern void *const __xl_z = 0;
    extern const struct { const void *start, *end, *index, *callbacks; int zero_fill, flags; }
        _tls_used = { &_tls_start, &_tls_end, &_tls_index, &__xl_a + 1, 0, 0 };
    void *type_info_table[1] __asm__("??_7type_info@@6B@");
    }"#;

fn object(cpu: &str, path: &Path, source: &str) -> PathBuf {
    let (source, object) = (
        write(path.with_extension("cpp"), source),
        path.with_extension("obj"),
    );
    succeed(
        command("clang")
            .arg(format!("--target={cpu}-pc-windows-msvc"))
            .args(["-c", text(&source), "-o", text(&object)]),
    );
    object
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
        &format!("int &registered(); namespace at {{ {threads} }}"),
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

pub struct Wine {
    prefix: PathBuf,
}

impl Wine {
    pub fn find() -> Self {
        for name in ["clang", "lld-link", "wine", "wineserver"] {
            tool(name);
        }
        let wine = Self {
            prefix: lasting("wine"),
        };
        wine.boot();
        wine
    }

    /// Wine's services would inherit the pipes of the first program, and keep its caller waiting.
    fn boot(&self) {
        let _lock = lock("wine");
        let detached = |program: &str, arguments: &[&str]| {
            let mut process = command(program);
            self.select(process.args(arguments), &[])
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .status()
                .unwrap()
        };
        std::fs::create_dir_all(&self.prefix).unwrap();
        // This fails if a server is running. A new one leaves when it has been idle for so many seconds.
        if detached("wineserver", &["-p30"]).success() {
            assert!(
                detached("wine", &["cmd", "/c", "exit"]).success(),
                "Wine cannot start"
            );
        }
        // Rust's standard library imports it, and Wine 8 lacks it.
        let random = self.drive().join("windows/system32/bcryptprimitives.dll");
        if !random.exists() {
            pe(
                &random,
                &format!(
                    "extern \"C\" {EXPORT} int ProcessPrng(char *, long long) {{ return 1; }}"
                ),
                &[],
            );
        }
    }

    pub fn drive(&self) -> PathBuf {
        self.prefix.join("drive_c")
    }

    /// `path` is put on the Windows `PATH`.
    pub fn select<'a>(&self, command: &'a mut Command, path: &[&Path]) -> &'a mut Command {
        let path: Vec<String> = path
            .iter()
            .map(|folder| format!("Z:{}", text(folder).replace('/', "\\")))
            .collect();
        command
            .env("WINEPREFIX", &self.prefix)
            .env("WINEPATH", path.join(";"))
            .env("WINEDEBUG", "-all");
        // No desktop, no offers to download Mono and Gecko, and no debugger after a crash.
        command.env_remove("DISPLAY").env(
            "WINEDLLOVERRIDES",
            "mscoree,mshtml,winemenubuilder.exe,winedbg.exe=",
        )
    }

    pub fn run(&self, program: &Path, path: &[&Path]) -> Ran {
        self.boot();
        run(self.select(command("wine").arg(program), path))
    }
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
        let mingw = Path::new("/usr/x86_64-w64-mingw32/lib");
        require(mingw.is_dir(), "mingw-w64-x86-64-dev");
        let (cross, wine) = (Cross::find(), Wine::find());
        let workspace = cross.workspace(MSVC, script, libtorch);
        workspace.write(
            "app/src/main.rs",
            "fn main() { print!(\"{}\", bindings::threads()); }",
        );
        let start = object("x86_64", &workspace.path("runtime/start"), START);
        let import_library = |name: &str| workspace.path(&format!("runtime/{name}.lib"));
        for name in [
            "kernel32", "ntdll", "msvcrt", "userenv", "ws2_32", "dbghelp",
        ] {
            std::fs::copy(mingw.join(format!("lib{name}.a")), import_library(name)).unwrap();
        }
        succeed(
            command(cross.llvm("llvm-ar"))
                .arg("qs")
                .arg(import_library("msvcrt"))
                .arg(start),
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
        cargo
            .env("LIB", self.path("runtime"))
            .env("CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUNNER", "wine");
        self.wine.select(&mut cargo, &[]);
        cargo
    }

    #[track_caller]
    pub fn prints(&self, path: &[&Path]) -> String {
        self.wine.run(&self.binary(), path).ok().stdout
    }
}
