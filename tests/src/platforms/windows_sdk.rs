//! What Rust needs of Microsoft's SDK, made of MinGW's import libraries and some start-up code.

use std::fs;
use std::path::{Path, PathBuf};

use super::text;
use super::windows::object;
use crate::{command, installed, require, shared_folder, succeed, write};

const SYSTEM: &str =
    "kernel32 ntdll userenv ws2_32 dbghelp advapi32 bcrypt ole32 shell32 user32 oleaut32";
const PROGRAM_START: &str = r#"extern "C" {
    int main(int, char **);
    __declspec(dllimport) void ExitProcess(int);
    // As in Microsoft's start-up code, the constructors lie between these two sections.
    __attribute__((section(".CRT$XCA"))) extern void (*const __xc_a)() = 0;
    __attribute__((section(".CRT$XCZ"))) extern void (*const __xc_z)() = 0;
    void mainCRTStartup() {
        for (void (*const *volatile each)() = &__xc_a; each < &__xc_z; each = each + 1) if (*each) (*each)();
        ExitProcess(main(0, 0));
    }
    }"#;
const LIBRARY_START: &str = r#"extern "C" int _DllMainCRTStartup() { return 1; }"#;
const SUPPORT: &str = r#"
    #pragma comment(lib, "vcruntime")
    #pragma comment(lib, "ucrt")
    extern "C" {
    // Wine's stacks need no probing.
    __attribute__((naked)) void __chkstk() { __asm__("ret"); }
    int _fltused, _tls_index;
    __attribute__((section(".tls"))) char _tls_start;
    __attribute__((section(".tls$ZZZ"))) char _tls_end;
    __attribute__((section(".CRT$XLA"))) extern void *const __xl_a = 0;
    __attribute__((section(".CRT$XLZ"))) extern void *const __xl_z = 0;
    extern const struct { const void *start, *end, *index, *callbacks; int zero_fill, flags; }
        _tls_used = { &_tls_start, &_tls_end, &_tls_index, &__xl_a + 1, 0, 0 };
    void *type_info_table[1] __asm__("??_7type_info@@6B@");
    }"#;

/// The folder for the linker's `LIB`.
pub fn sdk() -> PathBuf {
    shared_folder("windows-sdk", |folder| {
        let mingw = Path::new("/usr/x86_64-w64-mingw32/lib");
        require(mingw.is_dir(), "mingw-w64-x86-64-dev");
        let parts = [
            ("program", PROGRAM_START),
            ("library", LIBRARY_START),
            ("support", SUPPORT),
        ];
        let objects = parts.map(|(name, source)| object("x86_64", &folder.join(name), source));
        succeed(
            command("llvm-ar")
                .arg("qs")
                .arg(folder.join("msvcrt.lib"))
                .args(objects),
        );
        for name in SYSTEM.split(' ') {
            fs::copy(
                mingw.join(format!("lib{name}.a")),
                folder.join(format!("{name}.lib")),
            )
            .unwrap();
        }
        // The `libc` crate names this library, and nothing here uses its functions.
        write(folder.join("legacy_stdio_definitions.lib"), "!<arch>\n");
        let ucrt =
            installed("wine-10").join("usr/lib/x86_64-linux-gnu/wine/x86_64-windows/ucrtbase.dll");
        import_library(&ucrt, &folder.join("ucrt.lib"));
        import_library(
            &installed("vc-runtime").join("vcruntime140.dll"),
            &folder.join("vcruntime.lib"),
        );
    })
}

/// Makes the import library of a real DLL.
pub fn import_library(dll: &Path, library: &Path) -> PathBuf {
    let exports = succeed(command("llvm-readobj").arg("--coff-exports").arg(dll)).stdout;
    let names = exports
        .lines()
        .filter_map(|line| line.trim().strip_prefix("Name: "));
    let name = dll.file_name().unwrap().display();
    let lines: Vec<&str> = names.filter(|name| !name.is_empty()).collect();
    let definition = write(
        library.with_extension("def"),
        format!("LIBRARY {name}\nEXPORTS\n{}", lines.join("\n")),
    );
    succeed(command("llvm-dlltool").args([
        "-m",
        "i386:x86-64",
        "-d",
        text(&definition),
        "-l",
        text(library),
    ]));
    library.to_owned()
}
