//! `bundle` never loses a file: not the user's, not an input, and not the previous bundle.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;
use torch_link_guard_loader::files::names_in;
use torch_link_guard_tests::*;

const MANIFEST: &str = "torch-link-guard-bundle.json";
const WORK: &str = "out/dist/.torch-link-guard-update";

/// A libtorch and two programs in `in`, and an empty folder `out`.
struct Site(TempDir);

impl Site {
    fn new() -> Self {
        let site = Self(scratch());
        let torch = stand_in_libtorch(&site.at("in/torch"), TORCH, Some("cuda"));
        let first = c_program(
            &site.at("in/first"),
            &torch,
            &[KEEP_CUDA, &rpath(&torch.join("lib"))],
            "",
        );
        fs::copy(first, site.at("in/second")).unwrap();
        fs::create_dir(site.at("out")).unwrap();
        site
    }

    fn at(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn bundle(&self, input: &str, out: &str) -> Command {
        let mut bundle = cli("bundle");
        bundle
            .args([input, "--out", out])
            .current_dir(self.0.path());
        bundle
    }

    fn runs(&self, program: &str) -> bool {
        let mode = self
            .at(program)
            .metadata()
            .map_or(0, |own| own.permissions().mode());
        mode & 0o100 != 0 && mapped(&self.at(program), &[]).is_some()
    }

    /// Pads `in/second` with a hole, which takes no space until it is copied.
    fn inflate(&self, size: u64) {
        fs::File::options()
            .write(true)
            .open(self.at("in/second"))
            .unwrap()
            .set_len(size)
            .unwrap();
    }

    /// A run that would replace the bundle of `first`, frozen in the middle of its copy.
    fn frozen_run(&self) -> Child {
        succeed(&mut self.bundle("in/first", "out/dist"));
        self.inflate(1 << 29);
        let mut child = self
            .bundle("in/second", "out/dist")
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        while !self.at(WORK).join("new/second").exists() {
            assert!(child.try_wait().unwrap().is_none(), "it ended too soon");
            std::thread::sleep(Duration::from_millis(1));
        }
        signal(&child, "STOP");
        child
    }
}

fn signal(child: &Child, name: &str) {
    succeed(command("sh").args(["-c", "kill -s $0 $1", name, &child.id().to_string()]));
}

#[test]
fn replaces_an_empty_folder_or_its_own_bundle() {
    let site = Site::new();
    fs::create_dir(site.at("out/dist")).unwrap();
    fs::set_permissions(site.at("out/dist"), fs::Permissions::from_mode(0o700)).unwrap();
    succeed(&mut site.bundle("in/first", "out/dist"));
    succeed(&mut site.bundle("in/second", "out/dist/"));
    assert!(site.runs("out/dist/second") && !site.at("out/dist/first").exists());
    assert_eq!(
        site.at("out/dist").metadata().unwrap().permissions().mode() & 0o777,
        0o700
    );
    assert_eq!(names_in(&site.at("out")), ["dist"]);
}

#[test]
fn leaves_other_files_alone() {
    let site = Site::new();
    let mine = write(site.at("out/dist/first"), "mine");
    declines(&mut site.bundle("in/first", "out/dist"), "out/dist");
    declines(
        site.bundle("in/first", "out/dist").arg("--dry-run"),
        "out/dist",
    );
    for manifest in ["{", r#"{"format": 99, "files": ["first"]}"#] {
        write(site.at("out/dist").join(MANIFEST), manifest);
        declines(&mut site.bundle("in/first", "out/dist"), MANIFEST);
    }
    declines(
        &mut site.bundle("in/first", "out/dist/first"),
        "not a folder",
    );
    declines(
        &mut site.bundle("in/first", "out/dist/first/below"),
        "out/dist/first/below",
    );
    assert_eq!(fs::read(mine).unwrap(), b"mine");
}

#[test]
fn never_replaces_the_folder_of_an_input() {
    let site = Site::new();
    succeed(site.bundle("in/first", "out/dist").arg("in/second"));
    symlink("out/dist/first", site.at("link")).unwrap();
    declines(
        &mut site.bundle("out/dist/first", "out/dist"),
        "out/dist/first",
    );
    declines(&mut site.bundle("link", "out/dist"), "out/dist/first");
    assert!(site.runs("out/dist/first") && site.runs("out/dist/second"));
    succeed(&mut site.bundle("out/dist/first", "out/again"));
    assert!(site.runs("out/again/first"));
}

#[test]
fn follows_links_and_creates_parents() {
    let site = Site::new();
    symlink("out/a/b/dist", site.at("link")).unwrap();
    declines(&mut site.bundle("in/first", "link/"), "leads nowhere");
    succeed(&mut site.bundle("in/first", "out/a/b/dist"));
    succeed(&mut site.bundle("in/second", "link"));
    assert!(site.at("link").is_symlink() && site.runs("out/a/b/dist/second"));
}

#[test]
fn a_kill_keeps_the_previous_bundle_and_the_next_run_cleans_up() {
    let site = Site::new();
    let mut child = site.frozen_run();
    let rival = run(&mut site.bundle("in/first", "out/dist"));
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(
        rival.status == Some(2) && rival.stderr.contains("another run"),
        "{rival:?}"
    );
    assert!(site.at(WORK).join("new/second").exists());
    assert!(site.runs("out/dist/first") && !site.at("out/dist/second").exists());
    succeed(&mut site.bundle("in/first", "out/dist"));
    assert!(!site.at(WORK).exists() && !site.at("out/dist/second").exists());
}

#[test]
fn a_request_to_stop_leaves_nothing_behind() {
    for name in ["INT", "TERM"] {
        let site = Site::new();
        let child = site.frozen_run();
        signal(&child, name);
        signal(&child, "CONT");
        let ended = child.wait_with_output().unwrap();
        assert!(
            ended.status.code() == Some(2)
                && String::from_utf8_lossy(&ended.stderr).contains("interrupted")
        );
        assert!(!site.at(WORK).exists() && site.runs("out/dist/first"));
    }
}

#[test]
fn a_file_that_arrives_during_the_copy_is_kept() {
    let site = Site::new();
    let mut child = site.frozen_run();
    let model = write(site.at("out/dist/model.pt"), "weights");
    signal(&child, "CONT");
    assert_eq!(child.wait().unwrap().code(), Some(0));
    assert!(model.exists() && site.runs("out/dist/second"));
}

#[test]
fn a_file_that_takes_a_needed_name_during_the_copy_stops_the_update() {
    for name in ["out/dist/second", "out/dist/first"] {
        let site = Site::new();
        let child = site.frozen_run();
        let mine = write(site.at(name), "mine");
        signal(&child, "CONT");
        let ended = child.wait_with_output().unwrap();
        assert!(
            String::from_utf8_lossy(&ended.stderr).contains("changed meanwhile"),
            "{ended:?}"
        );
        assert!(fs::read(mine).unwrap() == b"mine" && !site.runs("out/dist/second"));
    }
}
