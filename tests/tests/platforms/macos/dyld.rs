//! How dyld finds libraries and binds symbols.

use super::*;

#[test]
#[ignore = "tier macos"]
fn tier_macos_rpaths_are_tried_from_the_requester_upwards() {
    let (mac, folder) = (Mac::find(), scratch());
    let at = |relative: &str| folder.path().join(relative);
    let [near, far, forced] = ["lib/own", "lib", "forced"]
        .map(|place| mac.link(&at(place).join("libinner.dylib"), VALUE, &[]));
    let source = "int value(void); int outer(void) { return value(); }";
    let outer = mac.link(
        &at("lib/libouter.dylib"),
        source,
        &["-linner", "-rpath", "@loader_path/own"],
    );
    let main = CALLS_VALUE.replace("value", "outer");
    let app = mac.link(
        &at("bin/app"),
        &main,
        &[
            text(&outer),
            "-rpath",
            "/nowhere",
            "-rpath",
            "@executable_path/../lib",
        ],
    );
    assert_loads(&mut check(&app), &near);
    assert_loads(check(&app).arg("--library-path").arg(at("forced")), &forced);
    fs::remove_file(near).unwrap();
    assert_loads(&mut check(&app), &far);
    // The tokens stand for the folder of the real file.
    std::os::unix::fs::symlink(&app, at("link")).unwrap();
    assert_loads(&mut check(&at("link")), &far);
    fs::remove_file(far).unwrap();
    answer(&mut check(&app)).fails("library-not-found", "@rpath/libinner.dylib");
}

#[test]
#[ignore = "tier macos"]
fn tier_macos_install_names_may_be_relative_to_the_loader_or_the_program() {
    let (mac, folder) = (Mac::find(), scratch());
    for (token, place) in [
        ("@loader_path", "lib/libinner.dylib"),
        ("@executable_path", "libinner.dylib"),
    ] {
        let inner = mac.link(
            &folder.path().join(place),
            VALUE,
            &["-install_name", &format!("{token}/libinner.dylib")],
        );
        let outer = folder.path().join("lib/libouter.dylib");
        mac.link(&outer, "", &[text(&inner), "-install_name", text(&outer)]);
        let app = mac.link(
            &folder.path().join("app"),
            "int main(void) {}",
            &[text(&outer)],
        );
        assert_loads(&mut check(&app), &inner);
    }
}

#[test]
#[ignore = "tier macos"]
fn tier_macos_a_universal_file_needs_the_programs_cpu() {
    let (mac, folder) = (Mac::find(), scratch());
    let at = |relative: &str| folder.path().join(relative);
    let [intel, arm] = ["x86_64", "arm64"]
        .map(|cpu| mac.link_for(cpu, &at(cpu).join("libpart.dylib"), VALUE, &[]));
    let search = ["-rpath", "@loader_path", "-rpath", "@loader_path/later"];
    let apps = [("x86_64", &intel), ("arm64", &arm)].map(|(cpu, part)| {
        mac.link_for(
            cpu,
            &at(&format!("app-{cpu}")),
            CALLS_VALUE,
            &[&[text(part)], &search[..]].concat(),
        )
    });
    fs::copy(&intel, at("libpart.dylib")).unwrap();
    answer(&mut check(&apps[1])).fails("library-invalid", "built for x86_64");
    let both = universal(&[&intel, &arm], &at("later/libpart.dylib"));
    assert_loads(&mut check(&apps[1]), &both);
    fs::remove_file(at("libpart.dylib")).unwrap();
    assert_loads(&mut check(&apps[0]), &both);
    assert_loads(
        &mut check(&universal(&[&apps[0], &apps[1]], &at("app"))),
        &both,
    );
}

#[test]
#[ignore = "tier macos"]
fn tier_macos_a_symbol_must_be_in_its_own_library_or_be_passed_on_by_it() {
    let (mac, folder) = (Mac::find(), scratch());
    let at = |relative: &str| folder.path().join(relative);
    mac.link(&at("libfront.dylib"), VALUE, &[]);
    let app = mac.link(
        &at("app"),
        CALLS_VALUE,
        &["-lfront", "-rpath", "@loader_path"],
    );
    let back = mac.link(&at("libback.dylib"), VALUE, &[]);
    mac.link(&at("libfront.dylib"), "", &["-lback"]);
    answer(&mut check(&app)).fails("symbol-missing", "value");
    mac.link(&at("libfront.dylib"), "", &["-reexport-lback"]);
    assert_loads(&mut check(&app), &back);
    // dyld goes by the export trie, which outlives the symbol table.
    succeed(
        command(mac.0.llvm("llvm-strip"))
            .arg("--strip-all")
            .arg(&back),
    );
    assert_loads(&mut check(&app), &back);
    mac.link(&back, "", &[]);
    answer(&mut check(&app)).fails("symbol-missing", "value");
}

#[test]
#[ignore = "tier macos"]
fn tier_macos_weak_libraries_and_symbols_may_be_absent() {
    let (mac, folder) = (Mac::find(), scratch());
    let other = "int other(void) { return 2; }";
    let part = mac.link(
        &folder.path().join("libpart.dylib"),
        &format!("{VALUE} {other}"),
        &[],
    );
    let of_library = mac.link(
        &folder.path().join("one"),
        CALLS_VALUE,
        &["-weak-lpart", "-rpath", "@loader_path"],
    );
    let source = "__attribute__((weak_import)) int value(void); int other(void); int main() { return value() + other(); }";
    let of_symbol = mac.link(
        &folder.path().join("other"),
        source,
        &["-lpart", "-rpath", "@loader_path"],
    );
    assert_loads(&mut check(&of_library), &part);
    mac.link(&part, other, &[]);
    answer(&mut check(&of_symbol)).passes();
    fs::remove_file(part).unwrap();
    answer(&mut check(&of_library)).passes();
    answer(&mut check(&of_symbol)).fails("library-not-found", "libpart.dylib");
}

#[test]
#[ignore = "tier macos"]
fn tier_macos_the_shared_cache_supplies_only_the_systems_libraries() {
    let (mac, folder) = (Mac::find(), scratch());
    for (name, rpath, is_supplied) in [
        (
            "/System/Library/Frameworks/Metal.framework/Versions/A/Metal",
            "/nowhere",
            true,
        ),
        ("/usr/lib/libc++.1.dylib", "/nowhere", true),
        ("@rpath/libc++.1.dylib", "/usr/lib", true),
        ("@rpath/libswiftCore.dylib", "/usr/lib/swift", true),
        ("@rpath/libc++.1.dylib", "/nowhere", false),
        ("@rpath/libtorch_cpu.dylib", "/usr/lib", false),
        (
            "/opt/homebrew/opt/libomp/lib/libomp.dylib",
            "/usr/lib",
            false,
        ),
    ] {
        let library = stub(&folder.path().join("library.tbd"), name, "_value");
        let found = answer(&mut check(&mac.link(
            &folder.path().join("app"),
            CALLS_VALUE,
            &[text(&library), "-rpath", rpath],
        )));
        assert_eq!(
            found.codes("error"),
            ["library-not-found"][..usize::from(!is_supplied)],
            "{name} with {rpath}"
        );
    }
}
