//! `setup` leaves a project working, or leaves it alone.

use std::os::unix::fs::MetadataExt;

use torch_link_guard_tests::*;

use super::scene::*;

fn with_tch(name: &str, rest: &str) -> String {
    manifest(name, &format!("{rest}[dependencies]\ntch = '{TCH}'\n"))
}

#[test]
fn edits_that_cargo_refuses_are_undone_and_the_manuals_step_helps() {
    let scene = Scene::with_install();
    scene.run("mkdir app; mv Cargo.toml src app").ok();
    scene.write(
        "Cargo.toml",
        "[workspace]\nresolver = '3'\nmembers = ['*']\n",
    );
    let before = scene.contents();
    scene.ask("setup --yes").fails("setup-undone", "Cargo says");
    assert_eq!(scene.contents(), before);
    scene
        .run("echo 'exclude = [\".cargo\", \".torch-link-guard\"]' >>Cargo.toml")
        .ok();
    scene.ask("setup --yes").quiet();
    scene.run("cargo tree --locked").ok();

    let scene = Scene::with_install();
    scene.write("Cargo.toml", &with_tch("app", ""));
    scene.write(
        ".cargo/config.toml",
        "[source.crates-io]\nreplace-with = 'own'\n[source.own]\ndirectory = 'vendor'\n",
    );
    scene.run("mkdir vendor; cargo generate-lockfile").ok();
    let before = scene.contents();
    scene.ask("setup --yes").fails("setup-undone", "vendor");
    assert_eq!(scene.contents(), before);
}

#[test]
fn an_edit_with_a_side_effect_is_undone() {
    // The new entry would take the place of another package that goes by this name.
    let scene = Scene::with_install();
    scene.write("other/Cargo.toml", &manifest("other", ""));
    scene.write("other/src/lib.rs", "");
    scene.write(
        "Cargo.toml",
        &manifest(
            "app",
            "[dependencies]\ntch = { package = 'other', path = 'other' }\n",
        ),
    );
    let before = scene.contents();
    scene
        .ask("setup --yes")
        .fails("setup-undone", "the dependencies of app");
    assert_eq!(scene.contents(), before);
}

#[test]
fn a_script_that_is_shared_or_may_call_the_guard_already_is_left() {
    let trigger = "fn main() { println!(\"cargo:rerun-if-changed=build.rs\"); }";
    for (app, other, script, naming) in [
        (
            "",
            "build = '../app/build.rs'\n",
            trigger.to_owned(),
            "other packages",
        ),
        (
            "[build-dependencies]\nother.path = '../other'\n",
            "",
            trigger.to_owned(),
            "already",
        ),
        ("", "", format!("mod gpu; {trigger}"), "already"),
    ] {
        let scene = Scene::with_install();
        scene.run("mkdir app; mv src app").ok();
        scene.write(
            "Cargo.toml",
            "[workspace]\nresolver = '3'\nmembers = ['app', 'other']\n",
        );
        scene.write("app/Cargo.toml", &with_tch("app", app));
        scene.write("app/build.rs", &script);
        scene.write("other/Cargo.toml", &manifest("other", other));
        scene.write("other/src/lib.rs", "");
        scene.ask("setup --yes").warns("guard-not-called", naming);
        assert_eq!(scene.read("app/build.rs"), script);
    }
}

#[test]
fn a_tch_for_tests_stays_one() {
    let scene = Scene::with_install();
    let before = manifest("app", &format!("[dev-dependencies]\ntch = '{TCH}'\n"));
    scene.write("Cargo.toml", &before);
    scene
        .ask("setup --yes")
        .warns("guard-not-called", "[dependencies]");
    assert!(scene.read("Cargo.toml") == before && scene.at(".torch-link-guard/libtorch").exists());
}

#[test]
fn a_folder_that_no_rpath_can_name_is_not_chosen() {
    let mut scene = Scene::new();
    let (install, cache) = (
        libtorch(&scene.plain("a:b/torch"), TORCH, CUDA, "86"),
        scene.plain("c:d"),
    );
    scene.set("LIBTORCH", install);
    scene.ask("doctor").fails("invalid-setting", "a:b");
    assert!(scene.ask("setup --dry-run").passes().json["root"].is_null());
    scene.set("TORCH_LINK_GUARD_CACHE", cache);
    scene.ask("setup --yes").fails("invalid-setting", "c:d");
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_root_takes_over_none_of_the_projects_files() {
    let scene = Scene::with_install();
    require(scene.root.metadata().unwrap().uid() == 0, "root");
    scene
        .run(&format!("chown -R 65534 .; {SET_UP}; test -e build.rs"))
        .ok();
    assert_eq!(scene.run("find . -user 0").ok().stdout, "");
}
