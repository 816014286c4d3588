//! `doctor --model`.

use crate::scene::{LFS_POINTER, Scene};

/// An uncompressed zip archive. PyTorch may write 0 as every checksum; any other value is wrong here.
fn zip(entries: &[(&str, &[u8])], checksum: u32) -> Vec<u8> {
    let (short, long) = (
        |n: usize| (n as u16).to_le_bytes(),
        |n: usize| (n as u32).to_le_bytes(),
    );
    let (mut body, mut directory) = (Vec::new(), Vec::new());
    for (name, data) in entries {
        let (name, size) = (format!("model/{name}"), long(data.len()));
        let fields = [
            &[20, 0, 0, 0, 0, 0, 0, 0, 33, 0][..],
            &checksum.to_le_bytes(),
            &size,
            &size,
            &short(name.len()),
            &[0; 2],
        ]
        .concat();
        directory.extend(
            [
                &b"PK\x01\x02\x14\0"[..],
                &fields,
                &[0; 10],
                &long(body.len()),
                name.as_bytes(),
            ]
            .concat(),
        );
        body.extend([&b"PK\x03\x04"[..], &fields, name.as_bytes(), data].concat());
    }
    let count = short(entries.len());
    let end = [
        &b"PK\x05\x06\0\0\0\0"[..],
        &count,
        &count,
        &long(directory.len()),
        &long(body.len()),
        &[0; 2],
    ]
    .concat();
    [body, directory, end].concat()
}

pub fn torchscript(format: &str, is_training: bool) -> Vec<u8> {
    let pickle = [
        &b"X\x08\0\0\0training"[..],
        &[if is_training { 0x88 } else { 0x89 }],
    ]
    .concat();
    zip(
        &[
            ("data.pkl", &pickle),
            ("constants.pkl", b"."),
            ("version", format.as_bytes()),
        ],
        0,
    )
}

#[test]
fn models() {
    let scene = Scene::new();
    scene.write(
        "torch/include/caffe2/serialize/versions.h",
        "constexpr uint64_t kMaxSupportedFileFormatVersion = 0xAL;",
    );
    for (name, contents) in [
        ("model-not-torchscript.git-lfs", LFS_POINTER.into()),
        ("model-not-torchscript.pickle", b"\x80\x02}.".to_vec()),
        (
            "model-not-torchscript.safetensors",
            b"\x02\0\0\0\0\0\0\0{}".to_vec(),
        ),
        (
            "model-not-torchscript.web-page",
            b"<!DOCTYPE html>".to_vec(),
        ),
        ("model-not-torchscript.unknown", b"weights".to_vec()),
        (
            "model-not-torchscript.export",
            zip(&[("archive_format", b"pt2")], 0),
        ),
        (
            "model-not-torchscript.state-dict",
            zip(&[("data.pkl", b".")], 0),
        ),
        (
            "model-not-torchscript.other-zip",
            zip(&[("README", b".")], 0),
        ),
        ("model-corrupt.empty", Vec::new()),
        (
            "model-corrupt.cut-short",
            torchscript("3", false)[..100].to_vec(),
        ),
        ("model-corrupt.checksum", zip(&[("data/0", b"weights")], 1)),
        ("model-too-new.format", torchscript("11", false)),
        ("model-in-training-mode.saved", torchscript("3", true)),
    ] {
        scene.write("model.pt", contents);
        scene.pin(name, "LIBTORCH=@/torch doctor --model model.pt");
    }
}
