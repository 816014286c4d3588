//! Cargo under other programs: under a program that Cargo runs, and under `mold -run`.

use super::*;

#[test]
fn a_program_that_runs_cargo_does_not_cause_rebuilds_for_ever() {
    // gcc's route exports CCC_OVERRIDE_OPTIONS, and an unknown linker's exports PATH.
    for linker in ["cc", "own-linker"] {
        let app = project("link();");
        shell_script(
            app.path("bin/own-linker"),
            r#"[ "$1" = --version ] || exec gcc "$@""#,
        );
        let main = format!(
            "fn main() {{ bindings::threads(); std::process::Command::new(\"cargo\").args([\"build\", \"--offline\", \"--target={HOST}\"]).status().unwrap(); }}"
        );
        app.write("app/src/main.rs", &main);
        let builds = || {
            let mut cargo = app.cargo("run");
            cargo.env("PATH", first_on_path(&app.path("bin")));
            let printed = succeed(cargo.env("RUSTFLAGS", format!("-Clinker={linker}"))).stderr;
            assert_eq!(printed.matches("Finished").count(), 2, "{printed}");
            printed.matches(&format!("Compiling {} ", app.name)).count()
        };
        assert!(builds() > 0);
        assert_eq!(builds(), 0, "{linker}");
    }
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_mold_run_does_not_get_round_the_hook() {
    for driver in [tool("gcc"), tool("clang")] {
        let app = project("link();");
        let mut cargo = app.cargo("build");
        cargo.env("RUSTFLAGS", format!("-Clinker={}", driver.display()));
        run(&mut cargo).quiet();
        let under_mold = || {
            let mut mold = command(tool("mold"));
            mold.args(["-run", "cargo"])
                .args(cargo.get_args())
                .current_dir(app.root.join("app"));
            run(mold.envs(
                cargo
                    .get_envs()
                    .filter_map(|(name, value)| Some((name, value?))),
            ))
        };
        app.append("app/src/main.rs", "");
        under_mold().quiet();
        let comment = succeed(
            command("readelf")
                .args(["-p", ".comment"])
                .arg(app.binary()),
        )
        .stdout;
        assert!(comment.contains("mold"), "{comment}");
        app.make_unloadable();
        under_mold().refused("library-not-found", "libgone.so");
    }
}
