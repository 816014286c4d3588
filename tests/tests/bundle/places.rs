//! Output folders that cannot be moved or replaced, and folders that another user has written to.

use super::*;

impl Site {
    /// Runs a script in a mount namespace, with `one/app` and `two/app` as two releases.
    fn with_mounts(&self, script: &str) -> String {
        let can_mount = command("unshare").args(["-rm", "true"]).output();
        require(
            can_mount.is_ok_and(|ended| ended.status.success()),
            "a mount namespace",
        );
        for (number, folder) in [(1, "one"), (2, "two")] {
            fs::create_dir(self.at(folder)).unwrap();
            fs::rename(self.release(number), self.at(folder).join("app")).unwrap();
        }
        let functions = r#"bundle() { "$0" bundle "$@" >&2; }; release() { "$1" | sed -n 1p; }"#;
        let mut shell = command("unshare");
        shell.args(["-rm", "sh", "-ec", &format!("{functions}\n{script}")]);
        succeed(shell.arg(cli_path()).current_dir(self.at(""))).stdout
    }
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_a_lower_layer_of_an_image_gains_only_what_has_changed() {
    let printed = Site::new().with_mounts(
        "bundle one/app --lib-dir lib --out lower/dist; echo mine >lower/dist/mine; mkdir upper work merged
        mount -t overlay overlay -o userxattr,lowerdir=lower,upperdir=upper,workdir=work merged
        bundle two/app --lib-dir lib --out merged/dist; release merged/dist/app; ls -A upper/dist
        bundle one/app --out merged/dist; release merged/dist/app; cat merged/dist/mine; test ! -e merged/dist/lib",
    );
    assert_eq!(
        printed,
        format!("release 2\napp\n{MANIFEST}\nrelease 1\nmine\n")
    );
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_a_volume_in_a_read_only_parent_with_a_further_mount_inside() {
    let printed = Site::new().with_mounts(
        "mkdir -p parent/dist data; echo mine >data/mine
        mount --bind parent parent; mount -o remount,bind,ro parent; mount -t tmpfs none parent/dist
        mkdir parent/dist/lost+found; bundle one/app --out parent/dist
        mkdir parent/dist/data; mount --bind data parent/dist/data
        bundle two/app --out parent/dist; release parent/dist/app
        ! bundle one/app --lib-dir data --out parent/dist || exit; release parent/dist/app; ls -A parent/dist/data",
    );
    assert_eq!(printed, "release 2\nrelease 2\nmine\n");
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_a_full_disk_keeps_the_previous_bundle() {
    let printed = Site::new().with_mounts(
        "mkdir out; mount -t tmpfs -o size=1m none out; bundle one/app --out out/dist; truncate -s 2M two/app
        for out in out/dist out/new/parents/dist; do bundle two/app --out $out 2>&1 | grep -c 'No space left'; done
        release out/dist/app; ls -A out; ls -A out/dist | wc -l",
    );
    assert_eq!(printed, "1\n1\nrelease 1\ndist\n6\n");
}

#[test]
fn the_current_folder_can_be_the_bundle() {
    let site = Site::new();
    fs::create_dir(site.at("dist")).unwrap();
    for number in [1, 2] {
        succeed(bundle(&site.release(number), ".".as_ref()).current_dir(site.at("dist")));
    }
    stands_alone(&site.ship().join("app"));
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_a_run_as_root_leaves_the_folder_to_its_owner() {
    // The other user must be able to reach every file, the command line included.
    let site = Site::within(tempfile::tempdir_in("/tmp").unwrap());
    require(site.at("").metadata().unwrap().uid() == 0, "root");
    let program = site.at("torch-link-guard");
    fs::copy(cli_path(), &program).unwrap();
    site.set_mode("", 0o755);
    let bundle_as = |user: &str, number: u32| {
        write(site.at("data/deep/key"), number.to_string());
        site.set_mode("data/deep/key", 0o600);
        shared_library(
            &site.lib.join("libextra.so"),
            &format!("int v{number};"),
            &[],
        );
        let app = site.program(
            "app",
            &["-Wl,--no-as-needed,-lextra", &rpath(&site.lib)],
            "",
        );
        succeed(
            command("chown")
                .args(["-R", "65534:65534", "data"])
                .current_dir(site.at("")),
        );
        let mut bundle = command(tool("setpriv"));
        bundle
            .args(["--reuid", user, "--regid", user, "--clear-groups"])
            .args([&program, Path::new("bundle"), &app]);
        succeed(
            bundle
                .args(["--lib-dir=lib", "--include=data", "--out=home/dist"])
                .current_dir(site.at("")),
        );
    };
    fs::create_dir(site.at("home")).unwrap();
    std::os::unix::fs::chown(site.at("home"), Some(65534), Some(65534)).unwrap();
    for (number, user) in (1..).zip(["0", "65534", "0", "65534"]) {
        bundle_as(user, number);
        assert_eq!(site.text("home/dist/data/deep/key"), number.to_string());
    }
    assert_eq!(files::names_in(&site.at("home/dist/data/deep")), ["key"]);
}
