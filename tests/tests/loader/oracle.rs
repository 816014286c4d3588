//! Builds small layouts, runs them, and demands the same answer from `check`.
#![cfg(target_os = "linux")]

use std::collections::BTreeSet;
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_tests::*;

/// Prints the real path of each library in the process. Unlike the memory map, it needs no `/proc`.
const MAIN: &str = r#"#define _GNU_SOURCE
    #include <dlfcn.h>
    #include <link.h>
    #include <stdio.h>
    #include <stdlib.h>
    static int show(struct dl_phdr_info *object, size_t size, void *data) {
        char *path = realpath(object->dlpi_name, 0);
        return path && puts(path) < 0;
    }
    int main(int count, char **words) {
        if (count > 1 && !dlopen(words[1], RTLD_NOW)) return 1;
        return dl_iterate_phdr(show, 0);
    }"#;

/// Compiles each source once, since linking is much cheaper than compiling.
fn object(source: &str) -> PathBuf {
    let name = BuildHasherDefault::<DefaultHasher>::new().hash_one(source);
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name:x}.o"));
    if !path.exists() {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        fs::rename(
            compile(
                "gcc",
                &folder.path().join("new.o"),
                source,
                &["-c", "-fPIC"],
            ),
            &path,
        )
        .unwrap();
    }
    path
}

const RELEASE: &str = "ORACLE_GLIBC";

/// The glibc that programs are given in place of this machine's.
pub fn other_glibc() -> Option<Glibc> {
    Environment::of_process()
        .get_untracked(RELEASE)
        .map(|minor| Glibc(minor.to_str().unwrap().parse().unwrap()))
}

pub fn is_glibc_2_17() -> bool {
    other_glibc() == Some(Glibc(17))
}

/// Runs the ordinary tests of a module, given by its `module_path!()`, once for each other release.
pub fn again_on_each_release(module: &str) {
    let (_crate, module) = module.split_once("::").unwrap();
    let failures = Glibc::ALL.map(|Glibc(minor)| {
        let mut tests = command(std::env::current_exe().unwrap());
        tests.arg(format!("{module}::"));
        let ran = run(tests.env(RELEASE, minor.to_string()));
        assert!(!ran.stdout.contains("ok. 0 passed"), "{}", ran.stdout);
        (ran.status != Some(0)).then(|| format!("glibc 2.{minor}: {}", ran.stdout))
    });
    let failures: String = failures.into_iter().flatten().collect();
    assert!(failures.is_empty(), "{failures}");
}

/// A folder to build in and run from. In every flag and value, `@` stands for it.
pub struct Lab {
    pub root: PathBuf,
    variables: Vec<(&'static str, String)>,
    _folder: TempDir,
}

impl Lab {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            root: folder.path().canonicalize().unwrap(),
            variables: Vec::new(),
            _folder: folder,
        }
    }

    /// A free path whose folder exists.
    pub fn place(&self, path: &str) -> PathBuf {
        let path = write(self.root.join(path), "");
        fs::remove_file(&path).unwrap();
        path
    }

    fn expand(&self, text: &str) -> String {
        text.replace('@', self.root.to_str().unwrap())
    }

    pub fn set(&mut self, name: &'static str, value: &str) {
        self.variables.retain(|(other, _)| *other != name);
        self.variables.push((name, self.expand(value)));
    }

    pub fn symlink(&self, path: &str, target: &str) {
        std::os::unix::fs::symlink(self.expand(target), self.place(path)).unwrap();
    }

    pub fn edit(&self, path: &str, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = fs::read(self.root.join(path)).unwrap();
        change(&mut bytes);
        fs::write(self.root.join(path), bytes).unwrap();
    }

    /// Linker arguments that put exactly these names in `DT_NEEDED`, followed by `flags`.
    fn arguments(&self, needs: &[&str], flags: &str) -> Vec<String> {
        let stub = |need: &&str| {
            let name = self.expand(need);
            let stub = format!(
                "stubs/{:x}",
                BuildHasherDefault::<DefaultHasher>::new().hash_one(&name)
            );
            if !self.root.join(&stub).exists() {
                succeed(
                    command("ld")
                        .args(["-shared", "-soname", &name, "-o"])
                        .arg(self.place(&stub))
                        .arg(object("")),
                );
            }
            stub
        };
        let first = [
            "--no-as-needed",
            "--disable-new-dtags",
            "--allow-shlib-undefined",
        ]
        .map(String::from);
        let flags = flags.split_whitespace().map(|flag| self.expand(flag));
        first
            .into_iter()
            .chain(needs.iter().map(stub))
            .chain(flags)
            .collect()
    }

    /// A library without a SONAME. `flags` go to `ld`; `-rpath` makes a `DT_RPATH` unless they say otherwise.
    pub fn library(&self, path: &str, needs: &[&str], flags: &str) {
        self.library_of(path, &[""], needs, flags);
    }

    pub fn library_of(&self, path: &str, sources: &[&str], needs: &[&str], flags: &str) {
        let mut ld = command("ld");
        ld.args(["-shared", "-o"])
            .arg(self.place(path))
            .args(sources.iter().map(|source| object(source)));
        succeed(
            ld.args(self.arguments(needs, flags))
                .current_dir(&self.root),
        );
    }

    pub fn program(&self, path: &str, needs: &[&str], flags: &str) {
        self.program_of(path, &[], needs, flags);
    }

    /// `extra` goes to gcc.
    pub fn program_of(&self, path: &str, extra: &[&str], needs: &[&str], flags: &str) {
        let mut gcc = command("gcc");
        gcc.arg("-o")
            .arg(self.place(path))
            .arg(object(MAIN))
            .args(extra);
        let mut by_path = Vec::new();
        if let Some(glibc) = other_glibc().filter(|_| !flags.contains("--dynamic-linker")) {
            // What is linked for the oldest runs on all. Named by path, the libraries need no search.
            gcc.args(Glibc(17).link_flags());
            gcc.arg(format!("-Wl,-dynamic-linker,{}", glibc.loader().display()));
            by_path.extend(["libc.so.6", "libdl.so.2"].map(|name| glibc.library(name)));
        }
        let by_path = by_path.iter().map(|path| path.to_str().unwrap());
        let needs: Vec<&str> = needs.iter().copied().chain(by_path).collect();
        for argument in self.arguments(&needs, flags) {
            gcc.args(["-Xlinker", &argument]);
        }
        succeed(gcc.arg("-ldl").current_dir(&self.root));
    }

    pub fn prepare<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command
            .current_dir(&self.root)
            .env("LD_BIND_NOW", "1")
            .envs(self.variables.iter().cloned())
    }

    pub fn check(&self, path: &str) -> Answer {
        answer(self.prepare(cli("check").args(["--backend", "auto", path])))
    }

    /// Compares the verdict and the files. The result is those files, or the answer that refuses.
    #[track_caller]
    pub fn compare(&self, path: &str) -> Result<BTreeSet<PathBuf>, Answer> {
        agree(
            run(self.prepare(&mut command(self.root.join(path)))),
            self.check(path),
            Path::new("/"),
        )
    }

    /// Asserts that both load the program, with exactly these of the lab's files.
    #[track_caller]
    pub fn loads(&self, path: &str, expected: &[&str]) {
        let files = self
            .compare(path)
            .unwrap_or_else(|answer| panic!("neither loads it: {:#}", answer.json));
        let own: BTreeSet<&Path> = files
            .iter()
            .filter_map(|file| file.strip_prefix(&self.root).ok())
            .collect();
        assert_eq!(own, expected.iter().map(Path::new).collect());
    }

    #[track_caller]
    pub fn stops(&self, path: &str, code: &str, naming: &str) {
        self.compare(path)
            .expect_err("both load it")
            .fails(code, naming);
    }
}

/// `root` is the folder that the program saw as `/`.
#[track_caller]
pub fn agree(ran: Ran, answer: Answer, root: &Path) -> Result<BTreeSet<PathBuf>, Answer> {
    assert_eq!(
        ran.status == Some(0),
        answer.status == 0,
        "the loader: {ran:?}\ncheck: {:#}",
        answer.json
    );
    if answer.status != 0 {
        return Err(answer);
    }
    let real: BTreeSet<PathBuf> = ran
        .stdout
        .lines()
        .map(|line| root.join(&line[1..]))
        .collect();
    let libraries = answer.json["libraries"].as_array().unwrap().iter();
    let listed: BTreeSet<PathBuf> = libraries
        .map(|library| library["file"].as_str().unwrap().into())
        .collect();
    assert_eq!(real, listed, "the loader's files, then check's");
    assert!(answer.codes("warning").is_empty(), "{:#}", answer.json);
    Ok(real)
}
