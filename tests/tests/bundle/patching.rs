//! The edits that make a file look beside itself.

use super::*;

/// Also makes sure that the section headers still describe the file.
#[track_caller]
fn dynamic_section(file: &Path) -> String {
    let ran = succeed(
        command("readelf")
            .args(["--dynamic", "--segments", "--dyn-syms", "--wide"])
            .arg(file),
    );
    assert_eq!(ran.stderr, "");
    ran.stdout
}

fn size(file: &Path) -> u64 {
    file.metadata().unwrap().len()
}

#[test]
fn an_absolute_search_path_is_replaced_in_place() {
    for search_path in [rpath, runpath] {
        let site = Site::new();
        let app = site.program("app", &[&search_path(&site.lib)], "");
        succeed(&mut site.bundle(&app));
        let bundled = site.ship().join("app");
        assert!(mapped(&app, &[]).is_none());
        assert!(stands_alone(&bundled).contains_key("libtorch_cuda.so"));
        let dynamic = dynamic_section(&bundled);
        assert!(
            dynamic.contains("rpath: [$ORIGIN]") && !dynamic.contains("RUNPATH"),
            "{dynamic}"
        );
        assert_eq!(size(&bundled), size(&app));
    }
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_a_program_without_room_for_a_search_path_gets_a_new_segment() {
    let site = Site::new();
    let linkers = ["bfd", "gold", "lld", "mold"].into_iter();
    tool("ld.lld");
    tool("ld.mold");
    let variants =
        linkers.flat_map(|linker| ["-pie", "-no-pie", "-Wl,-rpath,/x"].map(|flag| (linker, flag)));
    // Zeroed data lies past the end of the file, where the new segment must not land.
    let body = "static volatile char zeros[1 << 20]; for (int i = 0; i < 1 << 20; i++) if (zeros[i]++) return 2;";
    let apps: Vec<PathBuf> = variants
        .enumerate()
        .map(|(index, (linker, flag))| {
            site.program(
                &format!("app{index}"),
                &[&format!("-fuse-ld={linker}"), flag],
                body,
            )
        })
        .collect();
    run(&mut site.bundle(&apps[0])).refused("library-not-found", "libtorch_cuda.so");
    succeed(
        site.bundle(&apps[0])
            .args(&apps[1..])
            .arg("--library-path")
            .arg(&site.lib),
    );
    let shipped = site.ship();
    for app in apps {
        let bundled = shipped.join(app.file_name().unwrap());
        stands_alone(&bundled);
        assert!(dynamic_section(&bundled).contains("rpath: [$ORIGIN]"));
        succeed(command("strip").arg(&bundled));
        stands_alone(&bundled);
    }
}

#[test]
fn a_symbol_that_shares_the_tail_of_the_search_path_survives() {
    // The first tail lies beyond the new text, and the second within it.
    for search_path in ["/a/long/way/to/answer", "/answer"] {
        let site = Site::new();
        shared_library(
            &site.lib.join("libextra.so"),
            "int answer(void) { return 42; }",
            &[],
        );
        let flags = ["-fuse-ld=bfd", "-lextra", &rpath(search_path.as_ref())];
        let app = site.program(
            "app",
            &flags,
            "int answer(void); if (answer() != 42) return 2;",
        );
        let strings = succeed(command("readelf").args(["-p", ".dynstr"]).arg(&app)).stdout;
        assert_eq!(
            strings.matches("answer").count(),
            1,
            "the linker did not merge them"
        );
        succeed(site.bundle(&app).arg("--library-path").arg(&site.lib));
        stands_alone(&site.ship().join("app"));
    }
}

#[test]
fn a_library_needed_by_its_path_is_found_by_name() {
    let site = Site::new();
    let versions = format!(
        "-Wl,--version-script={}",
        write(site.at("versions"), "V1 { global: answer; };").display()
    );
    let flags = ["-shared", "-fPIC", &versions];
    let library = compile(
        "gcc",
        &site.at("install/libplain.so"),
        "int answer(void) { return 42; }",
        &flags,
    );
    let flags = [library.to_str().unwrap(), &rpath(&site.lib)];
    let app = site.program(
        "app",
        &flags,
        "int answer(void); if (answer() != 42) return 2;",
    );
    assert!(dynamic_section(&app).contains(&format!("[{}]", library.display())));
    succeed(&mut site.bundle(&app));
    assert!(stands_alone(&site.ship().join("app")).contains_key("libplain.so"));
    let bytes = String::from_utf8_lossy(&fs::read(site.at("else where/app")).unwrap()).into_owned();
    assert!(!bytes.contains("/install"));
}

#[test]
fn a_library_with_two_names_is_loaded_once_and_never_from_its_old_place() {
    let site = Site::new();
    let extra = site.at("install/extra");
    compile("gcc", &extra.join("libone.so"), "int one;", &["-shared"]);
    symlink("libone.so", extra.join("libuno.so")).unwrap();
    shared_library(&extra.join("libuser.so"), "", &["-luno", &runpath(&extra)]);
    let app = site.program(
        "app",
        &[
            "-L",
            extra.to_str().unwrap(),
            "-lone",
            "-luser",
            &rpath(&site.lib),
            &rpath(&extra),
        ],
        "",
    );
    succeed(&mut site.bundle(&app));
    assert!(dynamic_section(&site.at("dist/libuser.so")).contains("rpath: [$ORIGIN]"));
    let shipped = site.ship();
    assert_eq!(
        fs::read_link(shipped.join("libuno.so")).unwrap(),
        Path::new("libone.so")
    );
    assert!(!stands_alone(&shipped.join("app")).contains_key("libuno.so"));
}

#[test]
fn the_bundles_libraries_win_over_the_library_path() {
    // Like cuDNN, the opener has a RUNPATH, needs one part and opens another.
    for search_path in ["$ORIGIN", "$ORIGIN:$ORIGIN/../../cublas/lib", "$ORIGIN:"] {
        let site = Site::new();
        for folder in [&site.lib, &site.at("other")] {
            for part in ["libneeded.so", "libtorch_cuda_linalg.so"] {
                shared_library(&folder.join(part), "", &[]);
            }
        }
        let opener = "void *dlopen(const char *, int); int solve(void) { return !dlopen(\"libtorch_cuda_linalg.so\", 2); }";
        let flags = [&runpath(search_path.as_ref()), "-ltorch_cpu", "-lneeded"];
        shared_library(&site.lib.join("libtorch_cuda.so"), opener, &flags);
        let app = site.program(
            "app",
            &[&rpath(&site.lib)],
            "int solve(void); if (solve()) return 2;",
        );
        let from_other = |program: &Path| {
            let loaded =
                mapped(program, &[("LD_LIBRARY_PATH", site.at("other").as_ref())]).unwrap();
            loaded
                .values()
                .filter(|path| path.starts_with(site.at("other")))
                .count()
        };
        succeed(&mut site.bundle(&app));
        assert_eq!([from_other(&app), from_other(&site.at("dist/app"))], [2, 0]);
    }
}
