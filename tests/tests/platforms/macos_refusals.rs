//! What dyld and LLVM's OpenMP runtime refuse. Nothing here can run the files, so they are only inspected.

use torch_link_guard_tests::platforms::macos::Mac;
use torch_link_guard_tests::platforms::text;
use torch_link_guard_tests::*;

const CHECK: &str = "check --backend auto app";

/// Runs the commands with LLVM's tool. Only a Mac can sign.
fn carry_out(shell: &mut Shell, found: &Answer) {
    shell_script(
        shell.at("bin/install_name_tool"),
        "exec llvm-install-name-tool \"$@\"",
    );
    shell_script(shell.at("bin/codesign"), "");
    let commands: Vec<String> =
        serde_json::from_value(found.json["diagnostics"][0]["commands"].clone()).unwrap();
    shell.enter(&format!(
        "PATH=\"$PWD/bin:$PATH:$(llvm-config --bindir)\"\n{}",
        commands.join("\n")
    ));
}

#[test]
#[ignore = "tier macos"]
fn tier_macos_a_repeated_rpath_counts_by_the_sdk() {
    let (mac, shell) = (Mac::find(), Shell::default());
    let with_sdk = |sdk: &str, second: &str| {
        let flags = [
            "-rpath",
            "/first",
            "-rpath",
            "/other",
            "-platform_version",
            "macos",
            "11.0",
            sdk,
        ];
        let mut bytes =
            std::fs::read(mac.link(&shell.at("app"), "int main(void) {}", &flags)).unwrap();
        // The linker itself would drop a repeat.
        let at = bytes
            .windows(6)
            .position(|window| window == b"/other")
            .unwrap();
        bytes[at..at + 6].copy_from_slice(second.as_bytes());
        write(shell.at("app"), bytes);
        shell.ask(CHECK)
    };
    with_sdk("26.0", "/other").quiet();
    with_sdk("26.0", "/first").fails("library-unloadable", "-delete_rpath /first");
    with_sdk("14.0", "/first").warns("library-unloadable", "LC_RPATH");
}

#[test]
#[ignore = "tier macos"]
fn tier_macos_two_copies_of_libomp() {
    let (mac, mut shell) = (Mac::find(), Shell::default());
    let lib = mac.libtorch(&shell.at("torch")).join("lib");
    let runtime = |path: &std::path::Path| {
        mac.link(
            path,
            "int omp(void) { return 1; }",
            &["-install_name", text(path)],
        )
    };
    let (own, brew) = (
        runtime(&lib.join("libomp.dylib")),
        runtime(&shell.at("brew/libomp.dylib")),
    );
    mac.link(
        &lib.join("libc10.dylib"),
        "int omp(void); int c10(void) { return omp(); }",
        &[text(&own)],
    );
    let source = format!(
        "int {NUM_THREADS}(void), omp(void); int main(void) {{ return {NUM_THREADS}() + omp(); }}"
    );
    mac.link(
        &shell.at("app"),
        &source,
        &[
            "-L",
            text(&lib),
            "-ltorch_cpu",
            "-rpath",
            text(&lib),
            text(&brew),
        ],
    );
    let found = shell.ask(CHECK);
    found.warns("symbol-clash", "OMP: Error #15");
    carry_out(&mut shell, &found);
    shell.ask(CHECK).quiet();
}
