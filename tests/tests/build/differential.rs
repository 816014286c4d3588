//! Seeded combinations of crate type, linker, profile and layout, with and without the guard.
//! No build that works unguarded may be refused, and every guarded program must start.

use std::process::Command;

use fastrand::Rng;
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_tests::*;

const KINDS: &[&str] = &[
    "bin",
    "example",
    "test",
    "cdylib",
    "behind a dylib",
    "proc-macro test",
];
const LINKERS: &[&str] = &[
    "",
    "-Clink-arg=-fuse-ld=bfd",
    "-Clink-arg=-fuse-ld=gold",
    "-Clink-arg=-fuse-ld=mold",
    "-Clinker=clang",
    "-Clinker=clang -Clink-arg=-fuse-ld=lld",
    "-Clinker=WRAPPER",
];
const PROFILES: &[&str] = &[
    "",
    "-Copt-level=3 -Cstrip=symbols",
    "-Cpanic=abort -Ccodegen-units=1",
    "-Crelocation-model=static",
    "-Cprefer-dynamic",
    "-Crpath",
    "LTO",
];
const LAYOUTS: &[&str] = &["plain", "build-dir", "new layout", "from the root"];
const CALLS: &[(&str, &str)] = &[
    ("link();", ""),
    ("", "link_for_dependents();"),
    ("link();", "link_for_dependents();"),
];

#[derive(Debug)]
struct Case {
    kind: &'static str,
    linker: &'static str,
    profile: &'static str,
    layout: &'static str,
    /// In the app and in its library.
    calls: (&'static str, &'static str),
}

impl Case {
    fn workspace(&self) -> Workspace {
        let mut app = Workspace::new("", cuda_stand_in);
        if self.layout == "new layout" {
            app.target = platforms::lasting("new-layout");
        }
        let test = format!("#[test] {}", MAIN.replace("fn main", "fn maps"));
        match self.kind {
            "example" => drop(app.write(&format!("app/examples/{}_demo.rs", app.name), MAIN)),
            "test" => drop(app.write("app/src/lib.rs", &test)),
            "proc-macro test" => {
                app.manifest("app", "[lib]\nproc-macro = true");
                app.write("app/src/lib.rs", &test);
            }
            "cdylib" => {
                app.manifest("app", "[lib]\ncrate-type = [\"cdylib\"]");
                let export = MAIN.replace("fn main", "#[unsafe(no_mangle)] extern \"C\" fn maps");
                app.write("app/src/lib.rs", &export);
            }
            "behind a dylib" => {
                app.manifest("bindings", "[lib]\ncrate-type = [\"dylib\"]");
                app.write(
                    "bindings/src/lib.rs",
                    "pub fn threads() -> i32 { sys::threads() }",
                );
            }
            _ => {}
        }
        app
    }

    fn needs_cargo(&self) -> bool {
        self.profile == "-Cprefer-dynamic"
            || ["behind a dylib", "proc-macro test"].contains(&self.kind)
    }

    fn cargo(&self, app: &Workspace) -> Command {
        let verb = match self.kind {
            "test" | "proc-macro test" => "test",
            "cdylib" => "build",
            _ => "run",
        };
        let mut cargo = app.cargo(verb);
        let wrapper = shell_script(app.path("with-mold.sh"), "exec gcc \"$@\"");
        let linker = self.linker.replace("WRAPPER", wrapper.to_str().unwrap());
        let dynamic = if self.kind == "behind a dylib" {
            "-Cprefer-dynamic"
        } else {
            ""
        };
        cargo.env(
            "RUSTFLAGS",
            format!("{linker} {} {dynamic}", self.profile.replace("LTO", "")),
        );
        if self.profile == "LTO" {
            cargo.env("CARGO_PROFILE_DEV_LTO", "fat");
        }
        match self.layout {
            "build-dir" => cargo
                .env("CARGO_BUILD_BUILD_DIR", &app.target)
                .env("CARGO_TARGET_DIR", app.path("ar tifacts")),
            "new layout" => cargo
                .env("RUSTC_BOOTSTRAP", "1")
                .env("CARGO_UNSTABLE_BUILD_DIR_NEW_LAYOUT", "true"),
            "from the root" => cargo
                .current_dir(app.path(""))
                .arg("--manifest-path=workspace/app/Cargo.toml"),
            _ => &mut cargo,
        };
        if !self.needs_cargo() {
            cargo.env("CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER", "env -i");
        }
        match self.kind {
            "example" => cargo.arg(format!("--example={}_demo", app.name)),
            "cdylib" => cargo.arg("--lib"),
            _ if verb == "test" => cargo.args(["--lib", "--", "--nocapture"]),
            _ => &mut cargo,
        };
        cargo
    }

    /// Builds and runs it. Standard output is its memory map.
    fn run(&self, app: &Workspace) -> Ran {
        let ran = run(&mut self.cargo(app));
        if self.kind != "cdylib" || ran.status != Some(0) {
            return ran;
        }
        let target = if self.layout == "build-dir" {
            app.path("ar tifacts")
        } else {
            app.target.clone()
        };
        let host = compile(
            "gcc",
            &app.path("host"),
            "#include <dlfcn.h>\nint main(int n, char **a) { void *l = dlopen(a[1], RTLD_NOW); if (!l) return 1; ((void (*)(void))dlsym(l, \"maps\"))(); }",
            &["-ldl"],
        );
        run(command(host)
            .env_clear()
            .arg(target.join(format!("{HOST}/debug/lib{}.so", app.name))))
    }
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_the_guard_breaks_no_build_and_every_program_starts() {
    for name in ["clang", "ld.lld", "mold"] {
        tool(name);
    }
    let count = Environment::of_process()
        .get_untracked("DIFFERENTIAL_CASES")
        .map_or(42, |count| count.to_str().unwrap().parse().unwrap());
    let (mut compared, mut faults) = (0, Vec::new());
    for seed in 0..count {
        let mut rng = Rng::with_seed(seed as u64);
        let case = Case {
            // Six by seven, so that every pair comes up.
            kind: KINDS[seed % KINDS.len()],
            linker: LINKERS[seed % LINKERS.len()],
            profile: rng.choice(PROFILES).unwrap(),
            layout: rng.choice(LAYOUTS).unwrap(),
            calls: *rng.choice(CALLS).unwrap(),
        };
        // A test in `good_builds` empties the target folder of this layout.
        let _turn = (case.layout == "new layout").then(|| platforms::lock("new-layout"));
        let app = case.workspace();
        let by_hand = format!(
            "println!(\"cargo:rustc-link-arg={}\");",
            rpath(&app.libtorch.join("lib"))
        );
        app.script("app", &by_hand);
        app.script("bindings", "");
        if case.run(&app).status != Some(0) {
            continue;
        }
        compared += 1;
        app.script("app", case.calls.0);
        app.script("bindings", case.calls.1);
        let guarded = case.run(&app);
        if guarded.status != Some(0) || !guarded.stdout.contains("libtorch_cuda.so") {
            faults.push(format!("seed {seed}, {case:?}: {}", guarded.stderr));
        }
    }
    println!("{compared} of {count} combinations work unguarded");
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(
        compared * 4 >= count * 3,
        "only {compared} of {count} work unguarded"
    );
}
