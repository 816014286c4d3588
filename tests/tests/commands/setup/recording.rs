//! The machine and the build that a project records, and the choice that it does not.

use torch_link_guard_tests::*;

use super::scene::*;

fn table(scene: &Scene) -> String {
    let manifest = scene.read("Cargo.toml");
    let (_, table) = manifest
        .split_once("metadata.torch-link-guard]\n")
        .unwrap_or_default();
    table.replace('\n', "; ")
}

/// A project on tch 0.26, with both of its CUDA builds at hand.
fn with_two_builds() -> Scene {
    let mut scene = Scene::new();
    scene.offer_tch("0.26.0");
    scene.write(
        "Cargo.toml",
        &manifest("app", "[dependencies]\ntch = '0.26'\n"),
    );
    for (name, cuda, kernels) in [
        ("wheel-2.13.0", "13.0", "75 80 86 90"),
        ("wheel-2.13.0+cu126", "12.6", "70 80 86 90"),
    ] {
        libtorch(
            &scene.plain(&format!("the cache/{name}/torch")),
            "2.13.0",
            cuda,
            kernels,
        );
        write(scene.plain(&format!("the cache/{name}.done")), "");
    }
    scene.has_gpus("NVIDIA A10, 8.6");
    scene
}

#[test]
fn the_recorded_build_holds_until_the_machine_or_tch_rules_it_out() {
    let scene = with_two_builds();
    scene.run("torch-link-guard setup --yes").ok();
    assert_eq!(table(&scene), "");
    scene
        .run(&format!("torch-link-guard setup --yes {OLD_GPU}"))
        .ok();
    let recorded = r#"gpu = ["V100"]; driver = "535.104"; libtorch = "2.13.0+cu126"; "#;
    assert_eq!(table(&scene), recorded);
    scene.run("rm -r .torch-link-guard").ok();
    assert_eq!(scene.choice(""), "0.26 2.13.0 12.6");
    // Neither another spelling nor a machine for one run is a change.
    scene.run("torch-link-guard setup --yes --gpu sm_70; TORCH_LINK_GUARD_GPU=A10 torch-link-guard setup --yes").ok();
    assert_eq!(table(&scene), recorded);

    scene
        .run("torch-link-guard setup --yes --gpu L4 --driver 580.65")
        .ok();
    assert_eq!(
        table(&scene),
        r#"gpu = ["L4"]; driver = "580.65"; libtorch = "2.13.0+cu126"; "#
    );
    assert_eq!(scene.choice("--gpu B200"), "0.26 2.13.0 13.0");
    // Both builds suit an L4, so only the record makes this one win over the link.
    scene.run("sed -i s/cu126/cu130/ Cargo.toml").ok();
    assert_eq!(scene.choice(""), "0.26 2.13.0 13.0");
    scene.offer_tch(&torch_sys());
    scene.run(&format!("sed -i s/0.26/{TCH}/ Cargo.toml")).ok();
    let plan = scene.run("torch-link-guard setup --dry-run").ok().stdout;
    assert!(
        plan.contains(&format!("set libtorch = \"{TORCH}+cu"))
            && plan.contains("libtorch 2.13.0+cu130)"),
        "{plan}"
    );
}

#[test]
fn a_choice_of_the_cpu_is_local_and_still_records_for_the_projects_machine() {
    let scene = with_two_builds();
    let answer = scene
        .ask(&format!("setup --yes --backend cpu {OLD_GPU}"))
        .quiet();
    assert!(
        answer.json["download"].is_null()
            && table(&scene).ends_with("libtorch = \"2.13.0+cu126\"; ")
    );
    scene
        .ask("doctor")
        .warns("backend-not-linked", "local.toml");
    assert_eq!(scene.ask("setup").json["changed"], false);
    scene.run(&format!("{COMMIT}; ! git grep -i cpu")).ok();
    let commands = scene.ask("doctor").json["diagnostics"][0]["commands"][0].take();
    scene.run(commands.as_str().unwrap()).ok();
    scene.ask("doctor").quiet();
    scene.run("git diff --exit-code").ok();
}

#[test]
fn a_project_can_be_for_the_cpu_and_then_names_no_gpu() {
    let scene = with_two_builds();
    scene
        .run("printf '[package.metadata.torch-link-guard]\nbackend = \"cpu\"\n' >>Cargo.toml")
        .ok();
    scene
        .run("torch-link-guard setup --yes; test ! -e .torch-link-guard/local.toml")
        .ok();
    scene.ask("doctor").quiet();
    let ran = scene.run(SET_UP);
    assert!(
        ran.status == Some(2) && ran.stderr.contains("remove one of the two"),
        "{ran:?}"
    );
}

#[test]
fn one_libtorch_serves_the_machine_of_every_member() {
    let scene = with_two_builds();
    scene.run("rm -r src").ok();
    scene.write(
        "Cargo.toml",
        "[workspace]\nresolver = '3'\nmembers = ['a', 'b']\n",
    );
    let member = |name: &str, table: &str| {
        let rest =
            format!("[dependencies]\ntch = '0.26'\n[package.metadata.torch-link-guard]\n{table}\n");
        scene.write(&format!("{name}/Cargo.toml"), &manifest(name, &rest));
        scene.write(&format!("{name}/src/main.rs"), "fn main() {}");
        // The script calls a guard that the manifest does not name yet.
        scene.write(
            &format!("{name}/build.rs"),
            "fn main() { torch_link_guard::link(); }",
        );
    };
    member("a", "backend = 'cpu'");
    member("b", "");
    assert!(scene.run(SET_UP).stderr.contains("gpu = []"));
    member("a", "backend = 'cpu'\ngpu = []");
    scene
        .run(&format!(
            "{SET_UP} --torch 2.13.0+cu130; grep -q build-dependencies b/Cargo.toml"
        ))
        .ok();
    scene.ask("doctor").quiet();
    member("b", "gpu = ['V100']");
    scene.ask("doctor").fails("gpu-arch-unsupported", "sm_70");
    scene.run("torch-link-guard setup --yes").ok();
    scene.ask("doctor").quiet();
    assert!(table(&scene).contains("2.13.0+cu126"));
}

/// These are the edits of f3c4370's `setup --backend cpu`.
#[test]
fn a_project_of_the_released_setup_is_brought_up_to_date() {
    for (flags, is_local) in [("", true), (NEW_GPU, false)] {
        let scene = Scene::with_install();
        let rest = format!(
            "[dependencies]\ntch = \"{TCH}\"\n\n[build-dependencies]\n\
             torch-link-guard = {{ path = \".torch-link-guard/guard/build-helper\", version = \"0.1.0\" }}\n"
        );
        scene.write("Cargo.toml", &manifest("app", &rest));
        scene.write(
            "build.rs",
            "fn main() {\n    torch_link_guard::link();\n}\n",
        );
        scene.write(".gitignore", "/.torch-link-guard\n");
        scene.write(
            ".cargo/config.toml",
            "[env]\nLIBTORCH = { value = \".torch-link-guard/libtorch\", relative = true, force = true }\n\
             TORCH_LINK_GUARD_BACKEND = \"cpu\"\n",
        );
        // A clone lacks the copy.
        if is_local {
            scene.write(
                ".torch-link-guard/guard/build-helper/Cargo.toml",
                &manifest("torch-link-guard", ""),
            );
            scene.write(".torch-link-guard/guard/build-helper/src/lib.rs", "");
        }
        scene.ask(&format!("setup --yes {flags}")).quiet();
        assert_eq!(scene.at(".torch-link-guard/local.toml").exists(), is_local);
        assert!(
            !scene.at(".torch-link-guard/guard").exists()
                && !scene.read(".cargo/config.toml").contains("cpu")
        );
        assert_eq!(scene.ask("setup").json["changed"], false);
        scene
            .run("rm -r .torch-link-guard; cargo tree --locked")
            .ok();
    }
}
