//! The crates as users get them: packaged or from Git, and on the oldest supported Rust.

use std::path::{Path, PathBuf};

use torch_link_guard_loader::files::expand;
use torch_link_guard_tests::*;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The published crates. The first four are internal.
const CRATES: [&str; 6] = [
    "torch-link-guard-loader",
    "torch-link-guard-model",
    "torch-link-guard-runner",
    "torch-link-guard-core",
    "torch-link-guard",
    "torch-link-guard-cli",
];

/// These builds take a minute, so they get their own target folder instead of locking the shared one.
fn target() -> PathBuf {
    target_folder().join("tmp/packages")
}

fn install_and_check(app: &Workspace, source: &[&str]) {
    let mut install = command("cargo");
    install
        .args(["install", "--debug", "--root"])
        .arg(app.path("tools"))
        .args(source);
    succeed(
        install
            .env("CARGO_TARGET_DIR", target())
            .env("CARGO_PROFILE_DEV_DEBUG", "false")
            .current_dir(app.path("")),
    );
    let check = || {
        let mut check = command(app.path("tools/bin/torch-link-guard"));
        check.arg("check");
        check
    };
    assert_eq!(
        answer(check().arg(app.binary())).passes().json["backend"],
        "cuda"
    );
    let dropped = c_program(
        &app.path("dropped"),
        &app.libtorch,
        &["-ltorch_cpu", &rpath(&app.libtorch.join("lib"))],
        "",
    );
    answer(check().arg(dropped)).fails("backend-not-linked", "libtorch_cuda.so");
}

/// Runs `cargo new`, `setup` and `cargo run` with real tch. Returns the manifest.
fn set_up_a_newcomer(app: &Workspace) -> String {
    // The path is fixed, since torch-sys compiles again whenever the text of LIBTORCH changes.
    let project = cache().join("scratch/newcomer");
    let _ = std::fs::remove_dir_all(&project);
    succeed(command("cargo").arg("new").arg(&project));
    // The internal crates are in no registry yet.
    write(
        project.join(".cargo/config.toml"),
        std::fs::read(app.path(".cargo/config.toml")).unwrap(),
    );
    let in_project = |program: &Path, arguments: &[&str]| {
        let mut command = command(program);
        command
            .args(arguments)
            .current_dir(&project)
            .env("CARGO_TARGET_DIR", cache().join("target-newcomer"))
            .env("CARGO_PROFILE_DEV_DEBUG", "false");
        succeed(&mut command)
    };
    let setup = ["setup", "--yes", "--gpu", "RTX 3060", "--driver", "580.65"];
    in_project(&app.path("tools/bin/torch-link-guard"), &setup);
    in_project("cargo".as_ref(), &["run"]).quiet();
    write(
        project.join("src/main.rs"),
        "fn main() { print!(\"{}\", tch::utils::has_cudart()); }",
    );
    assert_eq!(
        in_project("cargo".as_ref(), &["run"]).quiet().stdout,
        "true"
    );
    let manifest = std::fs::read_to_string(project.join("Cargo.toml")).unwrap();
    std::fs::remove_dir_all(&project).unwrap();
    let program = cache().join("target-newcomer/debug/newcomer");
    assert_eq!(succeed(command(program).env_clear()).stdout, "true");
    manifest
}

#[test]
fn the_list_of_crates_is_complete() {
    let manifests = expand(&repository().join("build-helper"), "*/Cargo.toml");
    for manifest in manifests {
        let folder = manifest.parent().unwrap().file_name().unwrap();
        let name = format!("torch-link-guard-{}", folder.display());
        assert!(CRATES.contains(&name.as_str()), "{name}");
    }
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_the_packaged_crates_work_outside_the_checkout() {
    tool("tar");
    cuda_wheel();
    let app = Workspace::new("link();", cuda_stand_in);
    let mut package = command("cargo");
    package
        .args(["package", "--allow-dirty", "--no-verify"])
        .args(CRATES.map(|name| format!("--package={name}")));
    succeed(
        package
            .env("CARGO_TARGET_DIR", app.path("packaged"))
            .current_dir(repository()),
    );
    let folders = CRATES.map(|name| {
        succeed(
            command("tar")
                .arg("xf")
                .arg(app.path(&format!("packaged/package/{name}-{VERSION}.crate")))
                .current_dir(app.path("")),
        );
        let folder = app.path(&format!("{name}-{VERSION}"));
        let read = |file: &str| std::fs::read_to_string(folder.join(file)).unwrap();
        assert!(read("LICENSE").starts_with("MIT"), "{name}");
        assert_eq!(
            read("README.md").lines().next(),
            Some(&*format!("# {name}"))
        );
        for key in [
            "description",
            "license",
            "readme",
            "keywords",
            "categories",
            "rust-version",
        ] {
            assert!(
                read("Cargo.toml").contains(&format!("\n{key} = ")),
                "{name} has no {key}"
            );
        }
        folder
    });
    let [internal @ .., guard, cli] = &folders;
    let patches: String = std::iter::zip(CRATES, internal)
        .map(|(name, folder)| format!("{name} = {{ path = {folder:?} }}\n"))
        .collect();
    write(
        app.path(".cargo/config.toml"),
        format!("[patch.crates-io]\n{patches}"),
    );
    // A dependent could hide a feature that an internal crate forgets to ask for, so each is checked alone.
    for folder in internal {
        succeed(
            command("cargo")
                .arg("check")
                .env("CARGO_TARGET_DIR", target())
                .current_dir(folder),
        );
    }
    for package in ["app/Cargo.toml", "bindings/Cargo.toml"] {
        let manifest = std::fs::read_to_string(app.root.join(package)).unwrap();
        app.write(
            package,
            &manifest.replace(
                repository().join("build-helper").to_str().unwrap(),
                guard.to_str().unwrap(),
            ),
        );
    }
    assert!(
        succeed(&mut app.cargo("build"))
            .stderr
            .contains(guard.to_str().unwrap())
    );
    assert!(
        mapped(&app.binary(), &[])
            .unwrap()
            .contains_key("libtorch_cuda.so")
    );
    install_and_check(&app, &["--path", cli.to_str().unwrap()]);
    assert!(set_up_a_newcomer(&app).contains(&format!("path = {guard:?}")));
    write(app.path(".cargo/config.toml"), "");
    let url = git_snapshot(&app.path("git"));
    install_and_check(&app, &["--force", "--git", &url, "torch-link-guard-cli"]);
    assert!(set_up_a_newcomer(&app).contains(&format!("git = {url:?}")));
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_the_oldest_supported_rust_builds_and_guards() {
    let toolchain = installed(&format!("rust-{}", env!("CARGO_PKG_RUST_VERSION")));
    tool("mold");
    let mut app = Workspace::new("", cuda_stand_in);
    app.target = target_folder().join("tmp/oldest-rust");
    let path = first_on_path(&toolchain.join("bin"));
    let with_oldest = |cargo: &mut std::process::Command| {
        let linker = "CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER";
        run(cargo
            .env("PATH", &path)
            .env("RUSTC", toolchain.join("bin/rustc"))
            .env(linker, "cc")
            .env("RUSTFLAGS", "-Clink-arg=-fuse-ld=mold"))
    };
    let (folder, main) = (
        app.libtorch.join("lib"),
        MAIN.replace(
            "main() {",
            "main() { include!(env!(\"TORCH_LINK_GUARD_STARTUP\")).unwrap();",
        ),
    );
    // From a library crate, only the anchor keeps the backend.
    app.script("bindings", "link();");
    with_oldest(&mut app.cargo("build")).ok();
    assert!(
        mapped(&app.binary(), &[("LD_LIBRARY_PATH", folder.as_os_str())])
            .unwrap()
            .contains_key("libtorch_cuda.so")
    );
    app.script("app", "verify();");
    with_oldest(&mut app.cargo("build")).refused("library-not-found", "libtorch_cpu.so");
    app.script("app", "link();");
    app.write("app/src/main.rs", &main);
    with_oldest(&mut app.cargo("build")).ok();
    assert!(mapped(&app.binary(), &[]).is_some());
    with_oldest(
        command("cargo")
            .args([
                "check",
                "--locked",
                "-p",
                "torch-link-guard-cli",
                "--target-dir",
            ])
            .arg(&app.target)
            .current_dir(repository()),
    )
    .ok();
}
