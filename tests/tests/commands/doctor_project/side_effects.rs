//! Reading a project leaves no trace.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::path::Path;

use super::*;

fn stamps(folder: &Path, all: &mut BTreeMap<PathBuf, Option<String>>) {
    all.insert(folder.to_owned(), files::stamp(folder));
    for name in files::names_in(folder) {
        stamps(&folder.join(name), all);
    }
}

#[test]
fn no_file_changes_and_no_server_is_asked() {
    let desk = Desk::new();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let address = server.local_addr().unwrap();
    desk.put("cargo-home/config.toml", &format!(
        "[source]\ncrates-io.replace-with = 'mock'\nmock.registry = 'sparse+http://{address}/'\n\
         [net]\nretry = 0\n[http]\ntimeout = 1\nproxy = ''"
    ));
    desk.repository(LINK);
    desk.app(&from_git("dependencies", "wrapper"));
    // One lock file is now out of date and the other absent, and both need the registry.
    desk.package(
        "app",
        "main.rs",
        &(from_git("dependencies", "wrapper") + &format!("tch = '{TCH}'")),
    );
    desk.package(
        "new",
        "main.rs",
        &format!("[dependencies]\ntch = '{TCH}'\nmodel.path = '../git/crates/model'"),
    );
    let state = || {
        let mut all = BTreeMap::new();
        stamps(&desk.path(""), &mut all);
        all
    };
    let before = state();
    for folder in ["app", "new"] {
        assert_eq!(desk.unguarded(folder), [folder]);
        answer(desk.doctor(folder).env("CARGO_HOME", desk.path("no-home")));
    }
    assert!(state() == before && server.accept().is_err());

    run(desk.prepare(command("cargo"), "new").arg("metadata"));
    assert!(state() != before && server.accept().is_ok());
}
