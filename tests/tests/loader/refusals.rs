//! Files that are found and sound, and that glibc still refuses.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use torch_link_guard_tests::*;

const CODE: &str = "library-unloadable";
const OPEN: &str = "./host ./plug-in.so";
const CHECK: &str = "check --backend auto plug-in.so";

/// A host, and a plug-in that needs a library made from `source`.
fn plug_in(source: &str, flags: &[&str]) -> Shell {
    let shell = Shell::default();
    compile("gcc", &shell.at("host"), PLUG_IN_HOST, &["-ldl"]);
    let inner = shared_library(&shell.plain("libinner.so"), source, flags);
    shared_library(
        &shell.at("plug-in.so"),
        "",
        &[inner.to_str().unwrap(), &rpath(inner.parent().unwrap())],
    );
    shell
}

fn with_static_tls(bytes: usize) -> Shell {
    plug_in(
        &format!("__thread char buffer[{bytes}]; char *get(void) {{ return buffer; }}"),
        &["-ftls-model=initial-exec"],
    )
}

#[test]
fn static_thread_local_storage() {
    with_static_tls(1000).is_sound(OPEN, CHECK);
    with_static_tls(4000)
        .fault(CODE, OPEN, CHECK)
        .naming("libinner.so")
        .mend_by_commands();
    plug_in(
        "__thread char buffer[4000]; char *get(void) { return buffer; }",
        &[],
    )
    .is_sound(OPEN, CHECK);
}

#[test]
fn a_path_that_ld_preload_cannot_hold_gets_no_command() {
    let mut shell = with_static_tls(4000);
    shell.enter("mv ../libinner.so .; export LD_LIBRARY_PATH=\"$PWD\"");
    assert_eq!(shell.fault(CODE, OPEN, CHECK).commands, [""; 0]);
}

#[test]
fn nodlopen_matters_only_under_dlopen() {
    let mut shell = plug_in("", &["-Wl,-z,nodlopen"]);
    let _ = shell.fault(CODE, OPEN, CHECK).naming("-z nodlopen");
    compile(
        "gcc",
        &shell.at("app"),
        "int main(void) {}",
        &[ORIGIN, "-Wl,--no-as-needed,-l:plug-in.so"],
    );
    shell.is_sound("./app", "check --backend auto app");
}

#[test]
fn a_segment_that_strip_has_moved() {
    let mut shell = plug_in("int value = 1;", &[]);
    let mut bytes = std::fs::read(shell.plain("libinner.so")).unwrap();
    let is_loadable = |&header: &usize| bytes[header..header + 4] == [1, 0, 0, 0];
    let last = (0..usize::from(bytes[56]))
        .map(|index| 64 + index * 56)
        .rfind(is_loadable)
        .unwrap();
    // The last segment gets another place in the file, off the page grid.
    let (offset, end) = (
        usize::from(u16::from_le_bytes([bytes[last + 8], bytes[last + 9]])),
        bytes.len() as u64,
    );
    bytes.extend_from_within(offset..);
    bytes[last + 8..last + 16].copy_from_slice(&end.to_le_bytes());
    write(shell.plain("libinner.so"), bytes);
    let _ = shell.fault(CODE, OPEN, CHECK).naming("strip");
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_a_noexec_mount() {
    let shell = plug_in("", &[]);
    let on_mount = |options: &str, line: &str| {
        shell.run(&format!("mkdir -p mount; unshare -rm sh -ec 'mount -t tmpfs -o {options} none mount; cp plug-in.so mount; {line} mount/plug-in.so'"))
    };
    for (options, runs) in [("exec", true), ("noexec", false)] {
        assert_eq!(on_mount(options, "./host").status == Some(0), runs);
        let verdict = on_mount(options, "torch-link-guard check --backend auto")
            .ok()
            .stdout;
        assert_eq!(verdict.contains("mounted with noexec"), !runs, "{verdict}");
    }
}

#[test]
#[ignore = "tier glibc"]
fn tier_glibc_an_executable_stack_counts_from_glibc_2_41_and_only_under_dlopen() {
    for glibc in Glibc::ALL {
        let mut shell = Shell::default();
        shell.set("SYSTEM", glibc.root());
        shell.enter("cp -al \"$SYSTEM\" root");
        let old_libc = Glibc(17).link_flags();
        let old_libc = old_libc.each_ref().map(String::as_str);
        shared_library(
            &shell.at("root/stack.so"),
            "",
            &["-nostdlib", "-Wl,-z,execstack"],
        );
        compile(
            "gcc",
            &shell.at("root/host"),
            PLUG_IN_HOST,
            &[&old_libc[..], &["-ldl"]].concat(),
        );
        let flags = [
            &old_libc[..],
            &["-Wl,-z,noexecstack,-rpath,/,--no-as-needed,-l:stack.so"],
        ]
        .concat();
        compile("gcc", &shell.at("root/app"), "int main(void) {}", &flags);
        let (enter, check) = (
            "unshare -r chroot root",
            "check --backend auto --sysroot root",
        );
        shell.is_sound(&format!("{enter} /app"), &format!("{check} root/app"));
        let (open, check) = (
            format!("{enter} /host /stack.so"),
            format!("{check} root/stack.so"),
        );
        if glibc >= Glibc(41) {
            shell.fault(CODE, &open, &check).mend_by_commands();
        } else {
            shell.is_sound(&open, &check);
        }
    }
}
