//! Models, and the files and folders of `--include`.

use std::os::unix::ffi::OsStrExt;

use super::*;

impl Site {
    fn bundle_with(&self, arguments: &str) -> Command {
        let mut bundle = self.bundle(&self.at("app"));
        bundle
            .args(arguments.split_whitespace())
            .current_dir(self.at(""));
        bundle
    }
}

#[test]
fn included_files_and_folders_are_shipped_and_updated() {
    let site = Site::new();
    site.program(
        "app",
        &[&rpath(&site.lib)],
        r#"if (!fopen("vocab.txt", "r")) return 2;"#,
    );
    let starts = || run(command("./app").current_dir(site.at("dist"))).status == Some(0);
    succeed(&mut site.bundle_with(""));
    assert!(!starts());
    // Hugging Face's cache has links in place of files.
    write(site.at("blobs/1"), "words");
    symlink("blobs/1", site.at("vocab.txt")).unwrap();
    write(site.at("assets/deep/old.json"), "[]");
    symlink("../blobs", site.at("assets/linked")).unwrap();
    fs::create_dir(site.at("assets/empty")).unwrap();
    let all = "--include vocab.txt --include assets/ --include ./assets --include vocab.txt";
    succeed(&mut site.bundle_with(all));
    assert!(
        starts()
            && site.at("dist/assets/empty").is_dir()
            && !site.at("dist/assets/linked").is_symlink()
    );
    assert_eq!(
        ["dist/vocab.txt", "dist/assets/linked/1"].map(|path| site.text(path)),
        ["words"; 2]
    );

    write(site.at("blobs/1"), "other");
    fs::rename(site.at("assets/deep"), site.at("assets/new")).unwrap();
    write(site.at("dist/assets/mine"), "mine");
    succeed(&mut site.bundle_with(all));
    assert_eq!(site.text("dist/vocab.txt"), "other");
    assert_eq!(
        files::names_in(&site.at("dist/assets")),
        ["empty", "linked", "mine", "new"]
    );
    site.check().quiet();
    succeed(&mut site.bundle_with(""));
    assert!(!starts() && files::names_in(&site.at("dist/assets")) == ["mine"]);
}

#[test]
fn files_and_folders_keep_their_modes() {
    let site = Site::new();
    site.release(1);
    write(site.at("model.pt"), returning("x"));
    write(site.at("keys/key"), "secret");
    let names = ["app", "model.pt", "keys", "keys/key"];
    for modes in [
        [0o755, 0o644, 0o755, 0o666],
        [0o750, 0o600, 0o700, 0o400],
        [0o555, 0o640, 0o750, 0o644],
    ] {
        names
            .into_iter()
            .zip(modes)
            .for_each(|(name, mode)| site.set_mode(name, mode));
        succeed(&mut site.bundle_with("--model model.pt --include keys"));
        assert_eq!(names.map(|name| site.mode(&format!("dist/{name}"))), modes);
    }
}

#[test]
fn an_update_opens_nothing_that_was_private() {
    let site = Site::new();
    site.release(1);
    write(site.at("data/words"), "1");
    let modes = || ["dist/data", "dist/data/words"].map(|path| site.mode(path));
    succeed(&mut site.bundle_with("--include data"));
    site.set_mode("dist/data", 0o700);
    site.set_mode("dist/data/words", 0o600);
    write(site.at("data/words"), "2");
    succeed(&mut site.bundle_with("--include data"));
    assert!(modes() == [0o700, 0o600] && site.text("dist/data/words") == "2");
    site.set_mode("data/words", 0o664);
    succeed(&mut site.bundle_with("--include data"));
    assert_eq!(modes(), [0o700, 0o600]);

    write(site.at("keys/key"), "secret");
    site.set_mode("keys", 0o700);
    fs::create_dir(site.at("dist/keys")).unwrap();
    site.set_mode("dist/keys", 0o755);
    declines(&mut site.bundle_with("--include keys"), "the mode 700");
    site.set_mode("dist/keys", 0o700);
    succeed(&mut site.bundle_with("--include keys"));
    write(site.at("other/keys/more"), "");
    declines(
        &mut site.bundle_with("--include keys --include other/keys"),
        "two different folders",
    );
}

#[test]
fn a_file_or_folder_that_the_user_put_there_first_stays_theirs() {
    for model in ["model.pt", "dist/model.pt"] {
        let site = Site::new();
        site.release(1);
        succeed(&mut site.bundle_with(""));
        for path in ["model.pt", "dist/model.pt"] {
            write(site.at(path), returning("x"));
        }
        write(site.at("data/words"), "");
        fs::create_dir(site.at("dist/data")).unwrap();
        site.set_mode("dist/data", 0o700);
        for _ in 0..2 {
            succeed(&mut site.bundle_with(&format!("--model {model} --include data")));
        }
        fs::rename(site.at("dist/model.pt"), site.at("away")).unwrap();
        site.check().fails("bundle-file-missing", "model.pt");
        fs::rename(site.at("away"), site.at("dist/model.pt")).unwrap();
        succeed(&mut site.bundle_with(""));
        assert!(site.at("dist/model.pt").exists() && site.mode("dist/data") == 0o700);
    }
}

#[test]
fn a_model_in_an_included_folder_is_shipped_once_and_still_checked() {
    let site = Site::new();
    site.release(1);
    write(site.at("bert/model.pt"), returning("x"));
    let arguments = "--model bert/model.pt --include bert";
    succeed(&mut site.bundle_with(arguments));
    assert!(site.at("dist/bert/model.pt").exists() && !site.at("dist/model.pt").exists());
    write(site.at("dist/bert/model.pt"), "PK");
    site.check_finds("model-corrupt", "bert/model.pt");
}

#[test]
fn data_that_is_named_as_a_model_is_pointed_to_include() {
    let site = Site::new();
    site.release(1);
    write(site.at("bert/vocab.txt"), "words");
    write(site.at("bert/model.safetensors"), b"\x02\0\0\0\0\0\0\0{}");
    for path in ["bert/vocab.txt", "bert/model.safetensors", "bert"] {
        let ran = run(&mut site.bundle_with(&format!("--model {path}")));
        assert!(
            ran.status != Some(0) && (ran.stdout + &ran.stderr).contains("--include"),
            "{path}"
        );
        succeed(&mut site.bundle_with(&format!("--include {path}")));
    }
}

#[test]
fn what_cannot_be_included_is_named_and_nothing_is_written() {
    let site = Site::new();
    site.release(1);
    for folder in ["loop", "dangling", "pipe"] {
        fs::create_dir(site.at(folder)).unwrap();
    }
    symlink(".", site.at("loop/again")).unwrap();
    symlink("nowhere", site.at("dangling/link")).unwrap();
    succeed(command("mkfifo").arg(site.at("pipe/fifo")));
    write(
        site.at("latin")
            .join(std::ffi::OsStr::from_bytes(b"caf\xe9")),
        "",
    );
    for name in ["app", MANIFEST, WORK] {
        write(site.at("other").join(name), "");
    }
    for (path, reason) in [
        ("absent", "cannot read absent"),
        ("loop", "loop of links"),
        ("dangling", "dangling/link"),
        ("pipe", "not a regular file"),
        ("latin", "not UTF-8"),
        (".", "holds the bundle itself"),
        ("other/app", "both be named app"),
        (&format!("other/{MANIFEST}"), MANIFEST),
        (&format!("other/{WORK}"), WORK),
    ] {
        declines(&mut site.bundle_with(&format!("--include {path}")), reason);
        assert!(!site.at("dist").exists());
    }
}
