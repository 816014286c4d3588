//! pyenv picks a Python by the working folder, and each build script runs in its own.

use std::process::Command;

use torch_link_guard_tests::*;

/// Asks Python for libtorch and publishes the folder, as torch-sys does.
const FROM_PYTHON: &str = r#"println!("cargo:rerun-if-env-changed=LIBTORCH_USE_PYTORCH");
    let root = std::env::var("LIBTORCH").unwrap_or_else(|_| {
        let python = std::process::Command::new("python3").args(["-c", "import torch; print(torch.__path__[0], end='')"]).output();
        String::from_utf8(python.unwrap().stdout).unwrap()
    });
    println!("cargo:libtorch_lib={root}/lib");"#;

/// `app.libtorch` is the global Python's, and the app's folder selects another.
fn project() -> Workspace {
    let app = Workspace::new("link();", |site| cuda_stand_in(&site.join("torch")));
    let own = stand_in_libtorch(&app.path("own/torch"), &next_patch(), Some("cuda"));
    for torch in [&app.libtorch, &own] {
        write(torch.join("__init__.py"), "");
    }
    app.write("app/.python-version", app.path("own").to_str().unwrap());
    // The machine's own python3 may be a shim too.
    let python =
        succeed(command(tool("python3")).args(["-c", "import sys; print(sys.executable)"])).stdout;
    let site = format!(
        "$(cat .python-version 2>/dev/null || echo {})",
        app.path("libtorch").display()
    );
    shell_script(
        app.path("shims/python3"),
        &format!("PYTHONPATH={site} exec {} \"$@\"", python.trim()),
    );
    app.name_torch_sys(&torch_sys());
    let script = std::fs::read_to_string(app.root.join("sys/build.rs")).unwrap();
    let from_variable = "let Ok(root) = std::env::var(\"LIBTORCH\") else { return };";
    app.write("sys/build.rs", &script.replace(from_variable, FROM_PYTHON));
    // With a profile of its own, Cargo keeps this torch-sys apart from other tests' in the shared target folder.
    app.append(
        "Cargo.toml",
        "[profile.dev.package.torch-sys]\nopt-level = 1",
    );
    app
}

fn cargo(app: &Workspace) -> Command {
    let mut cargo = app.cargo("build");
    cargo
        .env_remove("LIBTORCH")
        .env("LIBTORCH_USE_PYTORCH", "1");
    cargo.env("LIBTORCH_BYPASS_VERSION_CHECK", "1");
    cargo.env("PATH", first_on_path(&app.path("shims")));
    cargo
}

#[test]
fn the_guard_asks_the_python_that_a_downloaded_torch_sys_asks() {
    let app = project();
    std::fs::rename(app.root.join("sys"), app.path("sys")).unwrap();
    let source = format!("git = {:?}", git_commit(&app.path("sys")));
    let manifest = std::fs::read_to_string(app.root.join("bindings/Cargo.toml")).unwrap();
    app.write(
        "bindings/Cargo.toml",
        &manifest.replace("path = \"../sys\"", &source),
    );
    succeed(
        command("cargo")
            .args(["fetch", "--target", HOST])
            .current_dir(&app.root),
    );
    run(&mut cargo(&app)).quiet();
    assert_loads_cuda(&app.binary(), &app.libtorch, &[]);
}

#[test]
fn two_pythons_are_refused_and_one_libtorch_fixes_it() {
    let app = project();
    succeed(cargo(&app).env("TORCH_LINK_GUARD_VERIFY", "off"));
    assert_loads_cuda(&app.binary(), &app.path("own/torch"), &[]);
    let refusal =
        run(&mut cargo(&app)).refused("libtorch-conflict", app.libtorch.to_str().unwrap());
    let own = app.path("own/torch");
    assert!(
        refusal
            .stderr
            .contains(&format!("LIBTORCH={}", own.display())),
        "{}",
        refusal.stderr
    );
    run(cargo(&app)
        .env_remove("LIBTORCH_USE_PYTORCH")
        .env("LIBTORCH", &own))
    .quiet();
    assert_loads_cuda(&app.binary(), &own, &[]);
}
