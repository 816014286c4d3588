//! Takes out of a text whatever differs between machines, runs or releases of tch.

use std::path::Path;

use serde_json::{Value, json};
use torch_link_guard_tests::{CUDA, TCH, TORCH, next_patch, repository};

/// `folders` become their placeholders, in the order given.
pub fn text(text: &str, folders: &[(&Path, &str)]) -> String {
    let mut text = text.to_owned();
    for (folder, placeholder) in [folders, &[(repository(), "[REPOSITORY]")]].concat() {
        text = text.replace(folder.to_str().unwrap(), placeholder);
    }
    for (release, placeholder) in [
        (TORCH, "[TORCH]"),
        (&next_patch(), "[NEXT PATCH]"),
        (TCH, "[TCH]"),
        (CUDA, "[CUDA]"),
    ] {
        text = text.replace(release, placeholder);
    }
    // These are searched only where a CUDA toolkit is installed.
    for source in [", nvcc on PATH", ", pkg-config", ", standard prefixes"] {
        text = text.replace(source, "");
    }
    let is_of_host = |line: &&str| line.starts_with("also seen") && line.contains(" in /");
    let lines = text.lines().filter(|line| !is_of_host(line));
    lines
        .map(|line| without_hashes(&line_of(line)) + "\n")
        .collect()
}

fn line_of(line: &str) -> String {
    if let Some(at) = line.find("── libc.so.6 [") {
        return format!("{}── libc.so.6 [HOST]", &line[..at]);
    }
    // The host's own installs come last among those at hand.
    if let Some(at) = line
        .find(", libtorch ")
        .filter(|&at| line[at..].contains(" in /"))
    {
        return line[..at].to_owned() + if line.ends_with('"') { "\"" } else { "" };
    }
    if let Some((start, _)) = line
        .split_once(", glibc ")
        .filter(|_| line.starts_with("system "))
    {
        return format!("{start}, [GLIBC]");
    }
    if let Some((start, _)) = line.split_once("xxh128:") {
        return format!("{start}[DIGEST]");
    }
    if line.starts_with("guard ") {
        return line.replace(env!("CARGO_PKG_VERSION"), "[VERSION]");
    }
    for (label, placeholder) in [
        ("minimum glibc", "[VERSION]"),
        ("  set by  ", "[FILES]"),
        ("  to lower it", "[ADVICE]"),
    ] {
        if let Some(value) = line.strip_prefix(label) {
            return line.replace(value.trim(), placeholder);
        }
    }
    // `bundle` puts a size at the start of a file's line, and in its totals.
    match line.split_once(" KiB") {
        Some((before, after)) => {
            let before = before.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
            line_of(&format!("{}[SIZE]{after}", before.trim_start()))
        }
        None => line.trim_end().to_owned(),
    }
}

/// Cargo ends names with a dash and 16 hexadecimal digits.
fn without_hashes(line: &str) -> String {
    let piece = |piece: &str| match piece.split_at_checked(16) {
        Some((hash, rest)) if hash.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
            format!("[HASH]{rest}")
        }
        _ => piece.to_owned(),
    };
    line.split('-').map(piece).collect::<Vec<_>>().join("-")
}

/// Leaves out of the JSON of `check` or `doctor` where the host keeps its own libraries.
pub fn json(document: &mut Value, own: &Path) {
    let is_of_host = |path: &Value| {
        path.as_str()
            .is_some_and(|path| !Path::new(path).starts_with(own))
    };
    if let Some(Value::Array(installs)) = document.get_mut("other_installs") {
        installs.retain(|install| !is_of_host(&install["root"]));
    }
    for library in items(document, "files").flat_map(|file| items(file, "libraries")) {
        if is_of_host(&library["path"]) {
            (library["path"], library["file"]) = (json!("[HOST]"), json!("[HOST]"));
        }
        if library["name"] == "libc.so.6" {
            library["found_by"] = json!("[HOST]");
        }
        if let Some(Value::Array(places)) = library.get_mut("searched") {
            for place in places
                .iter_mut()
                .filter(|place| is_of_host(&place["folder"]))
            {
                place["folder"] = json!("[HOST]");
            }
            places.dedup();
        }
    }
}

fn items<'a>(value: &'a mut Value, key: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    value
        .get_mut(key)
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
}
