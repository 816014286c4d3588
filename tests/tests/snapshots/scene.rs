//! A folder of stand-ins, and the command line run in it with nothing of this shell's environment.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::Value;
use torch_link_guard_tests::*;

use crate::{portable, snapshot};

pub const BACKEND: &str = "int _ZN2at4cuda9warp_sizeEv(void) { return 32; }";
pub const LFS_POINTER: &str =
    "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 123456789\n";

/// In flags and command lines, `@` stands for the scene's folder.
pub struct Scene {
    pub root: PathBuf,
    _folder: tempfile::TempDir,
}

/// A CUDA libtorch with a driver beside it, so that the host's driver is never loaded.
pub fn libtorch(root: &Path) -> PathBuf {
    shared_library(&root.join("lib/libcuda.so.1"), "", &[]);
    cuda_stand_in(root)
}

/// A system that has only glibc and libgcc.
pub fn sysroot(root: &Path) -> PathBuf {
    for name in ["libc.so.6", "ld-linux-x86-64.so.2", "libgcc_s.so.1"] {
        let file = succeed(command("gcc").arg(format!("-print-file-name={name}"))).stdout;
        // Each distribution's loader searches one of these.
        for folder in ["lib64", "usr/lib"] {
            write(root.join(folder).join(name), fs::read(file.trim()).unwrap());
        }
    }
    root.to_owned()
}

pub fn script(path: &Path, body: &str) {
    write(path, format!("#!/bin/sh\n{body}\n"));
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

impl Scene {
    pub fn empty() -> Self {
        // Not `scratch()`: `doctor` reads the folders above, which would include the real home.
        let folder = tempfile::tempdir().unwrap();
        let scene = Self {
            root: folder.path().canonicalize().unwrap(),
            _folder: folder,
        };
        scene.nvidia_smi("echo '580.65.06, GPU-aa, NVIDIA A10, 8.6'");
        scene.compiler("echo '#define __cplusplus 202002L'");
        scene
    }

    /// With a stand-in for the current libtorch in `torch`.
    pub fn new() -> Self {
        let scene = Self::empty();
        scene.install("torch");
        scene
    }

    pub fn install(&self, folder: &str) {
        let root = libtorch(&self.at(folder));
        write(
            root.join("include/caffe2/core/macros.h"),
            format!(r#"{{"CUDA_VERSION", "{CUDA}"}}, {{"CUDNN_VERSION", "9.20.0"}},"#),
        );
        write(
            root.join("include/ATen/cuda/CUDAConfig.h"),
            "#define NVCC_FLAGS_EXTRA \"-gencode;arch=compute_70,code=sm_70;-gencode;arch=compute_80,code=[sm_80,compute_80]\"",
        );
    }

    pub fn at(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    pub fn write(&self, relative: &str, contents: impl AsRef<[u8]>) {
        write(self.at(relative), contents);
    }

    pub fn remove(&self, relative: &str) {
        let path = self.at(relative);
        fs::remove_file(&path)
            .or_else(|_| fs::remove_dir_all(&path))
            .unwrap();
    }

    pub fn copy(&self, from: &str, to: &str) {
        fs::create_dir_all(self.at(to).parent().unwrap()).unwrap();
        succeed(command("cp").args(["-r", from, to]).current_dir(&self.root));
    }

    pub fn nvidia_smi(&self, body: &str) {
        script(&self.at("bin/nvidia-smi"), body);
    }

    pub fn compiler(&self, body: &str) {
        // `cc` takes one that knows `-?` for Microsoft's.
        script(
            &self.at("bin/c++"),
            &format!("[ \"$1\" = '-?' ] && exit 1\n{body}"),
        );
    }

    /// Makes the scene a sysroot, for libraries that a host may have installed.
    pub fn add_glibc(&self) {
        sysroot(&self.root);
    }

    fn words(&self, line: &str) -> Vec<String> {
        let root = self.root.to_str().unwrap();
        line.split_whitespace()
            .map(|word| word.replace('@', root))
            .collect()
    }

    fn with_flags<T>(&self, flags: &str, make: impl FnOnce(&[&str]) -> T) -> T {
        make(
            &self
                .words(flags)
                .iter()
                .map(String::as_str)
                .collect::<Vec<_>>(),
        )
    }

    pub fn library(&self, relative: &str, source: &str, flags: &str) {
        self.with_flags(flags, |flags| {
            shared_library(&self.at(relative), source, flags)
        });
    }

    /// Replaces the backend in `torch` with one that needs the libraries in `flags`.
    pub fn backend(&self, flags: &str) {
        self.library(
            "torch/lib/libtorch_cuda.so",
            BACKEND,
            &format!("{ORIGIN} -ltorch_cpu {flags}"),
        );
    }

    /// Makes `app`, linked against the libtorch in `torch`.
    pub fn app(&self, flags: &str) {
        self.app_for("torch", flags);
    }

    pub fn app_for(&self, torch: &str, flags: &str) {
        self.with_flags(flags, |flags| {
            c_program(&self.at("app"), &self.at(torch), flags, "")
        });
    }

    /// An `app` that keeps the backend and has an RPATH to it.
    pub fn good_app(&self, flags: &str) {
        self.app(&format!(
            "{KEEP_CUDA} -Wl,--disable-new-dtags,-rpath,$ORIGIN/torch/lib {flags}"
        ));
    }

    /// Makes an `app` without libtorch.
    pub fn plain_app(&self, source: &str, flags: &str) {
        self.with_flags(flags, |flags| {
            compile("gcc", &self.at("app"), source, flags)
        });
    }

    /// `line` holds variables, and then the arguments.
    pub fn run(&self, line: &str) -> Ran {
        let words = self.words(line);
        let variables: Vec<_> = words
            .iter()
            .map_while(|word| word.split_once('='))
            .collect();
        let mut cli = command(cli_path());
        cli.env_clear()
            .env("HOME", self.at("home"))
            .env("PATH", self.at("bin"));
        run(cli
            .args(&words[variables.len()..])
            .envs(variables)
            .current_dir(&self.root))
    }

    pub fn transcript(&self, line: &str) -> String {
        let mut ran = self.run(line);
        if let Ok(mut document) = serde_json::from_str::<Value>(&ran.stdout) {
            assert_eq!(ran.stdout, format!("{document:#}\n"));
            portable::json(&mut document, &self.root);
            ran.stdout = format!("{document:#}\n");
        }
        let line = line.replace('@', "[TMP]");
        let stderr = if ran.stderr.is_empty() {
            ""
        } else {
            "--- stderr\n"
        };
        format!(
            "$ {line}\n{}{stderr}{}--- exit status {}\n",
            ran.stdout,
            ran.stderr,
            ran.status.unwrap()
        )
    }

    pub fn snapshot_text(&self, name: &str, text: &str) {
        snapshot(name, &portable::text(text, &[(&self.root, "[TMP]")]));
    }

    /// Pins all that one command prints.
    pub fn snapshot_output(&self, name: &str, line: &str) {
        self.snapshot_text(name, &self.transcript(line));
    }

    /// Pins the text of `check` or `doctor`, and the diagnostics of its JSON.
    pub fn snapshot(&self, name: &str, line: &str) {
        let ran = self.run(&format!("{line} --json"));
        let json: Value =
            serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{name}: {ran:?}"));
        let diagnostics = &json.pointer("/files/0").unwrap_or(&json)["diagnostics"];
        let (text, status) = (self.transcript(line), ran.status.unwrap());
        self.snapshot_text(
            name,
            &format!(
                "{text}\n--- diagnostics with --json\n{diagnostics:#}\n--- exit status {status}\n"
            ),
        );
    }
}
