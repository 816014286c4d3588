//! The guard with its default features switched off.

use torch_link_guard_tests::*;

#[test]
#[ignore = "tier tools"]
fn tier_tools_without_its_features_the_guard_links_and_verifies_and_refuses_the_rest() {
    let app = Workspace::new("link();", cuda_stand_in);
    let with_defaults = std::fs::read_to_string(app.root.join("app/Cargo.toml")).unwrap();
    for package in ["app", "bindings"] {
        let file = format!("{package}/Cargo.toml");
        let text = std::fs::read_to_string(app.root.join(&file)).unwrap();
        app.write(
            &file,
            &text.replace("guard = {", "guard = { default-features = false,"),
        );
    }
    succeed(&mut app.cargo("build"));
    assert!(
        mapped(&app.binary(), &[])
            .unwrap()
            .contains_key("libtorch_cuda.so")
    );

    let model = app.write("app/model.pt", "not a model");
    let with_model = || run(app.cargo("build").env("TORCH_LINK_GUARD_MODEL", &model));
    with_model().refused("invalid-setting", "`model` feature");
    run(app
        .cargo("build")
        .env("TORCH_LINK_GUARD_TRIAL", "libraries"))
    .refused("invalid-setting", "`trial` feature");

    app.make_unloadable();
    run(&mut app.cargo("build")).refused("library-not-found", "libgone.so");

    // With its features back, the guard reads the model.
    app.write("app/Cargo.toml", &with_defaults);
    with_model().refused("model-not-torchscript", "model.pt");
}
