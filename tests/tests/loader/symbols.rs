//! Symbols and their versions, with a real run as the oracle.
#![cfg(target_os = "linux")]

use oracle::Lab;
use torch_link_guard_tests::*;

use crate::oracle;

const DEFINES: &str = "int wanted(void) { return 1; }";
const OTHER: &str = "int other(void) { return 2; }";
const USES: &str = "int wanted(void); int user(void) { return wanted(); }";

/// `app` needs `libuser.so`, which was linked with a `libdef.so` made by `define`.
fn linked_with(user: &str, script: &str) -> Lab {
    let lab = Lab::new();
    define(&lab, &[DEFINES, OTHER], script);
    lab.library_of("libuser.so", &[user], &[], "libdef.so");
    lab.program("app", &["libuser.so"], "-rpath @");
    lab.loads("app", BOTH);
    lab
}

const BOTH: &[&str] = &["libuser.so", "libdef.so"];

fn define(lab: &Lab, sources: &[&str], script: &str) {
    write(lab.root.join("versions"), script);
    lab.library_of(
        "libdef.so",
        sources,
        &[],
        if script.is_empty() {
            ""
        } else {
            "--version-script versions"
        },
    );
}

#[test]
fn a_missing_or_hidden_symbol_stops_the_load() {
    let lab = linked_with(USES, "");
    for source in [
        "",
        OTHER,
        "__attribute__((visibility(\"hidden\"))) int wanted;",
    ] {
        define(&lab, &[source], "");
        lab.stops("app", "symbol-missing", "wanted");
    }
}

#[test]
fn weak_and_unused_imports_may_be_missing() {
    for user in [
        &format!("__attribute__((weak)) {USES}"),
        "__asm__(\".globl wanted\");",
    ] {
        let lab = linked_with(user, "");
        define(&lab, &[OTHER], "");
        lab.loads("app", BOTH);
    }
}

#[test]
fn every_kind_of_definition_counts() {
    let lab = linked_with(USES, "");
    for source in [
        "__attribute__((weak)) int wanted(void) { return 1; }",
        "__attribute__((visibility(\"protected\"))) int wanted(void) { return 1; }",
        "static void *pick(void) { return pick; } int wanted(void) __attribute__((ifunc(\"pick\")));",
        // Loaders before 2.28 overlook a symbol at zero, which is not modelled.
        &format!(
            "__asm__(\".globl wanted; .set wanted, {}\");",
            u8::from(oracle::is_glibc_2_17())
        ),
        "__asm__(\".data; .globl wanted; .type wanted, %gnu_unique_object; wanted: .long 1\");",
    ] {
        define(&lab, &[source], "");
        lab.loads("app", BOTH);
    }
}

#[test]
fn thread_local_symbols_are_bound_too() {
    let lab = Lab::new();
    lab.library_of(
        "libuser.so",
        &["extern __thread int slot; int get(void) { return slot; }"],
        &["libdef.so"],
        "",
    );
    lab.program("app", &["libuser.so"], "-rpath @");
    define(&lab, &["__thread int slot;"], "");
    lab.loads("app", BOTH);
    define(&lab, &[OTHER], "");
    lab.stops("app", "symbol-missing", "slot");
}

#[test]
fn any_loaded_object_may_define_a_symbol() {
    let mut lab = Lab::new();
    lab.library_of("libuser.so", &[USES], &[], "");
    define(&lab, &[DEFINES], "");
    lab.program("app", &["libuser.so", "libdef.so"], "-rpath @");
    lab.loads("app", BOTH);
    write(lab.root.join("own.c"), DEFINES);
    lab.program_of("app", &["own.c", "-rdynamic"], &["libuser.so"], "-rpath @");
    lab.loads("app", &["libuser.so"]);
    lab.program_of("app", &["own.c"], &["libuser.so"], "-rpath @");
    lab.stops("app", "symbol-missing", "wanted");
    lab.set("LD_PRELOAD", "@/libdef.so");
    lab.loads("app", BOTH);
}

#[test]
fn copied_data_and_taken_addresses_need_a_definition_elsewhere() {
    let lab = Lab::new();
    write(
        lab.root.join("own.c"),
        "extern int datum; int wanted(void); long get(void) { return datum + (long)wanted; }",
    );
    define(&lab, &["int datum = 1;", DEFINES], "");
    lab.program_of(
        "app",
        &["own.c", "-fno-pic", "-no-pie"],
        &[],
        "libdef.so -rpath @",
    );
    lab.loads("app", &["libdef.so"]);
    define(&lab, &[DEFINES], "");
    lab.stops("app", "symbol-missing", "datum");
    define(&lab, &["int datum = 1;"], "");
    lab.stops("app", "symbol-missing", "wanted");
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_every_linker_and_hash_style_is_read() {
    for linker in ["bfd", "gold", "lld", "mold"] {
        tool(&format!("ld.{linker}"));
        for style in ["sysv", "gnu", "both"] {
            let lab = Lab::new();
            let flags = [
                &format!("-fuse-ld={linker}")[..],
                &format!("-Wl,--hash-style={style}"),
            ];
            shared_library(&lab.place("libdef.so"), DEFINES, &flags);
            lab.program("app", &["libuser.so", "libdef.so"], "-rpath @");
            // The second library exports nothing, which leaves its hash table empty.
            for user in [
                USES,
                "int wanted(void); __attribute__((used)) static void *own = wanted;",
            ] {
                shared_library(&lab.place("libuser.so"), user, &flags);
                lab.loads("app", BOTH);
                shared_library(
                    &lab.place("libuser.so"),
                    &user.replace("wanted", "absent"),
                    &flags,
                );
                lab.stops("app", "symbol-missing", "absent");
            }
        }
    }
}

#[test]
fn a_missing_version_stops_the_load() {
    let lab = linked_with(USES, "V1 { other; }; V2 { wanted; };");
    define(&lab, &[DEFINES, OTHER], "V1 { other; wanted; };");
    lab.stops("app", "symbol-version-missing", "V2");
}

#[test]
fn a_symbol_must_have_the_version_asked_for_or_none() {
    let lab = linked_with(USES, "V1 { wanted; }; V2 { other; };");
    define(&lab, &[DEFINES, OTHER], "V1 { other; }; V2 { wanted; };");
    lab.stops("app", "symbol-missing", "wanted");
    define(&lab, &[DEFINES, OTHER], "V1 { other; };");
    lab.loads("app", BOTH);
}

#[track_caller]
fn is_found_in_the_later_library(lab: &Lab) {
    if oracle::is_glibc_2_17() {
        lab.stops("app", "symbol-missing", "libdef.so");
    } else {
        lab.loads("app", &["libuser.so", "libdef.so", "libnew.so"]);
    }
}

#[test]
fn a_versioned_symbol_may_move_to_another_library() {
    let lab = linked_with(USES, "V1 { *; };");
    lab.library_of("libnew.so", &[DEFINES], &[], "--version-script versions");
    lab.library_of(
        "libdef.so",
        &[OTHER],
        &["libnew.so"],
        "--version-script versions",
    );
    is_found_in_the_later_library(&lab);
    lab.program("app", &["libnew.so", "libuser.so"], "-rpath @");
    lab.loads("app", &["libuser.so", "libdef.so", "libnew.so"]);
}

#[test]
fn a_retired_version_serves_only_those_who_ask_for_it() {
    const RETIRED: &str = "int old(void) { return 1; } __asm__(\".symver old, wanted@V2\");";
    let lab = linked_with(USES, "V1 { other; }; V2 { wanted; };");
    define(&lab, &[RETIRED, OTHER], "V1 { other; }; V2 { };");
    lab.loads("app", BOTH);
    let lab = linked_with(USES, "");
    define(&lab, &[RETIRED, OTHER], "V1 { other; }; V2 { };");
    lab.stops("app", "symbol-missing", "wanted");
    // An import without a version takes the oldest one, retired or not.
    define(&lab, &[RETIRED, OTHER], "V2 { }; V3 { other; };");
    lab.loads("app", BOTH);
}

#[test]
fn a_library_that_lost_its_versions() {
    let lab = linked_with(USES, "V1 { *; };");
    shared_library(
        &lab.place("libdef.so"),
        "int puts(const char *); int wanted(void) { return puts(\"\"); }",
        &[],
    );
    lab.loads("app", BOTH);
    // Without any version table, some releases of the loader abort.
    define(&lab, &[DEFINES], "");
    let _ = lab.compare("app");
    // They do so only on finding the symbol in that very library.
    lab.library_of("libnew.so", &[DEFINES], &[], "");
    lab.library_of("libdef.so", &[OTHER], &["libnew.so"], "");
    is_found_in_the_later_library(&lab);
}

#[test]
fn a_weak_import_still_needs_its_version() {
    let lab = linked_with(
        &format!("__attribute__((weak)) {USES}"),
        "V1 { other; }; V2 { wanted; };",
    );
    define(&lab, &[OTHER], "V1 { other; };");
    lab.stops("app", "symbol-version-missing", "V2");
}

#[test]
fn a_plugin_may_import_from_its_host() {
    let lab = Lab::new();
    write(
        lab.root.join("own.c"),
        "int PyLong_FromLong(void) { return 1; } int wanted(void) { return 1; }",
    );
    lab.program_of("host", &["own.c", "-rdynamic"], &[], "");
    lab.library_of(
        "python.so",
        &[&USES.replace("wanted", "PyLong_FromLong")],
        &["libc.so.6"],
        "",
    );
    lab.library_of("plugin.so", &[USES], &["libc.so.6"], "");
    lab.library_of("broken.so", &[USES], &["libabsent.so"], "");
    let opens = |plugin: &str| {
        run(lab.prepare(command(lab.root.join("host")).arg(plugin))).status == Some(0)
    };
    assert!(opens("./python.so") && opens("./plugin.so") && !opens("./broken.so"));
    assert!(lab.check("python.so").passes().codes("warning").is_empty());
    lab.check("plugin.so").warns("symbol-missing", "wanted");
    lab.check("broken.so")
        .fails("library-not-found", "libabsent.so");
}

#[test]
fn a_plugin_needs_python_through_a_dependency_only_if_it_is_made_for_it() {
    let lab = Lab::new();
    lab.program("host", &[], "");
    let bindings = USES.replace("wanted", "PyLong_FromLong");
    lab.library_of("libbindings.so", &[&bindings], &[], "");
    let link = |name: &str, source: &str, needed: &[&str]| {
        lab.library_of(name, &[source], needed, "-rpath @")
    };
    let opens =
        || run(lab.prepare(command(lab.root.join("host")).arg("./plugin.so"))).status == Some(0);
    link("plugin.so", OTHER, &["libbindings.so"]);
    assert!(!opens());
    let warning = lab
        .check("plugin.so")
        .warns("symbol-missing", "PyLong_FromLong");
    assert!(warning.contains("or without libbindings.so"), "{warning}");
    link("plugin.so", OTHER, &["libc.so.6"]);
    assert!(opens());
    lab.check("plugin.so").quiet();

    link(
        "fast.abi3.so",
        &OTHER.replace("other", "PyInit_fast"),
        &["libbindings.so"],
    );
    link(
        "helper.so",
        &bindings.replace("user", "helper"),
        &["libbindings.so"],
    );
    link("ops.so", OTHER, &["libbindings.so"]);
    write(lab.root.join("ops-1.0.dist-info/RECORD"), "ops.so,,\n");
    for made_for_python in ["fast.abi3.so", "helper.so", "ops.so"] {
        lab.check(made_for_python).quiet();
    }
}

#[test]
fn many_warnings_hide_no_error() {
    let lab = Lab::new();
    let mut names: Vec<String> = (0..30).map(|number| format!("lib{number}.so")).collect();
    names
        .iter()
        .for_each(|name| lab.library_of(name, &[USES], &[], ""));
    lab.library_of(
        "libops.so",
        &[&USES.replace("wanted", NUM_THREADS)],
        &[],
        "",
    );
    names.push("libops.so".to_owned());
    lab.library(
        "plugin.so",
        &names.iter().map(String::as_str).collect::<Vec<_>>(),
        "-rpath @",
    );
    lab.check("plugin.so").fails("symbol-missing", NUM_THREADS);
}

#[test]
#[ignore = "tier glibc"]
fn tier_glibc_so_it_is_with_other_releases() {
    oracle::again_on_each_release(module_path!());
}
