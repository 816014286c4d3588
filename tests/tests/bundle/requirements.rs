//! What a bundle says that it needs of its machine.

use super::*;

#[test]
#[ignore = "tier main"]
fn a_dry_run_states_the_requirements_and_writes_nothing() {
    let folder = scratch();
    let torch = cuda_wheel();
    let app = c_program(
        &folder.path().join("app"),
        &torch,
        &[KEEP_CUDA, &rpath(&torch.join("lib"))],
        "",
    );
    let text =
        succeed(bundle(&app, &folder.path().join("a/dist")).args(["--dry-run", "--verbose"]))
            .stdout;
    assert_eq!(files::names_in(folder.path()), ["app"]);
    let value = |label: &str| {
        text.lines()
            .find_map(|line| line.strip_prefix(label))
            .expect(&text)
            .trim()
    };
    assert_eq!(value("minimum driver"), "580");
    assert_eq!(
        value("GPU architectures"),
        "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120"
    );
    assert!(
        text.contains("MiB  libtorch_cuda_linalg.so  on demand"),
        "{text}"
    );
}

#[test]
fn the_minimum_glibc_is_the_highest_that_any_file_needs() {
    let site = Site::new();
    let app = site.program("app", &[&rpath(&site.lib), "-lstdc++"], "");
    let text = succeed(&mut site.bundle(&app)).stdout;
    let versions = run(command("readelf")
        .arg("--version-info")
        .args(files::expand(&site.at("dist"), "*")))
    .stdout;
    let minors = versions
        .split("Name: GLIBC_2.")
        .skip(1)
        .map(|rest| rest.split(['.', ' ', '\n']).next().unwrap());
    let highest = minors
        .map(|minor| minor.parse::<u32>().unwrap())
        .max()
        .unwrap();
    assert!(
        text.contains(&format!("minimum glibc      2.{highest}\n")),
        "{text}"
    );
}

#[test]
#[ignore = "tier glibc"]
fn tier_glibc_the_file_that_sets_the_minimum_glibc_is_named_and_its_fix_works() {
    let site = Site::new();
    let flags = [
        "-L",
        site.lib.to_str().unwrap(),
        KEEP_CUDA,
        "-lstdc++",
        &runpath(&site.lib),
    ];
    let plug_in = shared_library(&site.at("libplugin.so"), "", &flags);
    let needs = |bundle: &mut Command| answer(bundle).passes().json["needs"]["glibc"].take();
    let before = needs(&mut site.bundle(&plug_in));
    assert!(
        before["set_by"]
            .as_array()
            .unwrap()
            .contains(&"libstdc++.so.6".into()),
        "{before}"
    );
    assert!(
        before["to_lower"]
            .as_str()
            .unwrap()
            .contains("--library-path")
    );
    let old_system = Glibc(28).root();
    let check_on_old_system = || {
        let mut check = cli("check");
        answer(check.arg("--sysroot").arg(&old_system).arg(site.at("dist")))
    };
    check_on_old_system().fails("symbol-version-missing", "GLIBC_2.3");
    let after = needs(
        site.bundle(&plug_in)
            .arg("--library-path")
            .arg(installed("gcc-10").join("lib")),
    );
    assert_eq!(after["version"], "2.17");
    check_on_old_system().passes();
}
