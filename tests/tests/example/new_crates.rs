//! Other crates on real tch. They share the example's build of torch-sys.

use super::*;

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_new_tch_crate_takes_the_guard_from_a_git_url() {
    let (wheel, folder) = (cuda_wheel(), scratch());
    let url = git_snapshot(&folder.path().join("guard"));
    let project = folder.path().join("newcomer");
    let manifest = format!(
        "[package]\nname = \"newcomer\"\nversion = \"0.1.0\"\nedition = \"2021\"\n[dependencies]\ntch = \"{TCH}\"\n"
    );
    write(
        project.join("Cargo.toml"),
        format!("{manifest}[build-dependencies]\ntorch-link-guard = {{ git = {url:?} }}\n"),
    );
    write(
        project.join("Cargo.lock"),
        std::fs::read(repository().join("Cargo.lock")).unwrap(),
    );
    write(
        project.join("src/main.rs"),
        "fn main() { print!(\"{}\", tch::utils::has_cudart()); }",
    );
    let binary = target().join("debug/newcomer");
    let build = |script: &str| {
        write(
            project.join("build.rs"),
            format!("fn main() {{ {script} }}"),
        );
        succeed(
            command("cargo")
                .arg("build")
                .env("LIBTORCH", &wheel)
                .env("CARGO_TARGET_DIR", target())
                .current_dir(&project),
        );
    };
    build("");
    assert_eq!(run(command(&binary).env_clear()).status, Some(127));
    assert_eq!(
        succeed(command(&binary).env("LD_LIBRARY_PATH", wheel.join("lib"))).stdout,
        "false"
    );
    build("torch_link_guard::link();");
    assert_eq!(succeed(command(&binary).env_clear()).stdout, "true");
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_library_that_wraps_tch_guards_a_program_without_a_build_script() {
    let (wheel, folder) = (cuda_wheel(), scratch());
    let (library, project) = (folder.path().join("wrapper"), folder.path().join("user"));
    let package = |name: &str| {
        format!("[package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = \"2021\"\n")
    };
    let guard = git_snapshot(&folder.path().join("guard"));
    write(
        library.join("Cargo.toml"),
        format!(
            "{}[dependencies]\ntch = \"{TCH}\"\n[build-dependencies]\ntorch-link-guard = {{ git = {guard:?} }}\n",
            package("wrapper")
        ),
    );
    write(
        library.join("src/lib.rs"),
        "pub fn work() -> (bool, f64) { (tch::utils::has_cudart(), tch::Tensor::from_slice(&[1.5, 2.0]).sum(None).double_value(&[])) }",
    );
    write(
        project.join("src/main.rs"),
        "fn main() { print!(\"{:?}\", wrapper::work()); }",
    );
    let build = |script: &str| {
        write(
            library.join("build.rs"),
            format!("fn main() {{ {script} }}"),
        );
        let url = git_commit(&library);
        write(
            project.join("Cargo.toml"),
            format!(
                "{}[dependencies]\nwrapper = {{ git = {url:?} }}\n",
                package("user")
            ),
        );
        std::fs::copy(repository().join("Cargo.lock"), project.join("Cargo.lock")).unwrap();
        let mut cargo = command("cargo");
        cargo
            .arg("build")
            .env("LIBTORCH", &wheel)
            .env("CARGO_TARGET_DIR", target());
        succeed(cargo.current_dir(&project));
    };
    let binary = target().join("debug/user");
    let with_path = |torch: &Path| {
        succeed(
            command(&binary)
                .env_clear()
                .env("LD_LIBRARY_PATH", torch.join("lib")),
        )
        .stdout
    };
    build("");
    assert_eq!(run(command(&binary).env_clear()).status, Some(127));
    assert_eq!(with_path(&wheel), "(false, 3.5)");
    build("torch_link_guard::link_for_dependents();");
    assert_eq!(succeed(command(&binary).env_clear()).stdout, "(true, 3.5)");
    assert_eq!(with_path(&installed("conda-cpu-2.14.1")), "(true, 3.5)");
    answer(cli("check").arg(&binary)).passes();
}
