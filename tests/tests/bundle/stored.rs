//! Bundles that earlier releases wrote.

use super::*;

#[test]
fn over_a_manifest_without_digests_whatever_may_be_the_users_is_kept() {
    let site = Site::new();
    // That release copied such a library as it was, and this one patches it.
    shared_library(
        &site.lib.join("libtorch_cuda.so"),
        "",
        &[&runpath("$ORIGIN".as_ref()), "-ltorch_cpu"],
    );
    let tool = site.program("tool", &[&rpath(&site.lib)], "");
    succeed(site.bundle(&site.release(1)).arg(tool));
    fs::remove_file(site.at("dist/libtorch.so")).unwrap();
    fs::copy(
        site.lib.join("libtorch_cuda.so"),
        site.at("dist/libtorch_cuda.so"),
    )
    .unwrap();
    write(
        site.at("dist").join(MANIFEST),
        include_str!("stored/b51a059.json"),
    );
    let checked = succeed(cli("check").arg(site.at("dist"))).stdout;
    assert!(
        checked.matches(": ok").count() == 2 && checked.contains("no digests"),
        "{checked}"
    );

    tamper(&site.at("dist/libc10.so"));
    let before = contents_of(&site.at("dist"));
    succeed(&mut site.bundle(&site.release(2)));
    for (old, now) in [
        ("libc10.so", "libc10.so.yours"),
        ("app", "app.yours"),
        ("tool", "tool"),
    ] {
        assert!(fs::read(site.at("dist").join(now)).unwrap() == before[Path::new(old)]);
    }
    assert_eq!(files::expand(&site.at("dist"), "*.yours").len(), 2);
    site.check().quiet();
    stands_alone(&site.ship().join("app"));
}

/// The manifest of f3c4370 has no backend, folders or models.
#[test]
fn a_manifest_with_digests_and_no_folders_is_checked_and_replaced() {
    let site = Site::new();
    succeed(site.bundle(&site.release(1)).arg("--lib-dir=lib"));
    let now: serde_json::Value =
        serde_json::from_str(&site.text(&format!("dist/{MANIFEST}"))).unwrap();
    let mut old = serde_json::json!({"digests": now["digests"], "files": now["files"], "format": 1, "inputs": ["app"]});
    // This is what `xxhsum -H2` gives for an empty file.
    old["digests"]["model.pt"] = "xxh128:99aa06d3014798d86001c324468d497f".into();
    old["files"].as_array_mut().unwrap().push("model.pt".into());
    write(site.at("dist").join(MANIFEST), old.to_string());
    write(site.at("dist/model.pt"), "damaged");
    site.check().fails("bundle-file-changed", "model.pt");
    write(site.at("dist/model.pt"), "");
    site.check().quiet();
    succeed(&mut site.bundle(&site.release(2)));
    succeed(&mut bundle(&site.at("app"), &site.at("fresh")));
    assert!(contents_of(&site.at("dist")) == contents_of(&site.at("fresh")));
}
