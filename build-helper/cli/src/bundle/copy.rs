//! Writes the files of a plan. Each is a real copy: patching a hard link would edit the install.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use torch_link_guard_core::files;

use super::patch::Content;
use super::plan::{Member, Plan};
use crate::interrupt;
use crate::output;

/// How much the kernel copies between two looks at the progress bar and at signals.
const CHUNK: u64 = 32 << 20;

pub fn all(plan: &Plan, folder: &Path) -> anyhow::Result<()> {
    let style = ProgressStyle::with_template("{bar:30} {bytes}/{total_bytes} {wide_msg}")?;
    // It hides itself where stderr is no terminal.
    let progress = ProgressBar::new(plan.size())
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);
    for member in &plan.members {
        progress.set_message(output::shown(member.name.as_ref()));
        one(member, folder, &progress)
            .with_context(|| format!("cannot copy {}", member.source.display()))?;
    }
    Ok(())
}

fn one(member: &Member, folder: &Path, progress: &ProgressBar) -> anyhow::Result<()> {
    let source = files::open(&member.source)?;
    let mut copy = create(&folder.join(&member.name), &member.source)?;
    transfer(&source, 0..member.size, &mut copy, progress)?;
    for (offset, content) in &member.patch.edits {
        copy.seek(SeekFrom::Start(*offset))?;
        match content {
            Content::Bytes(bytes) => copy.write_all(bytes)?,
            Content::Original(range) => {
                transfer(&source, range.clone(), &mut copy, &ProgressBar::hidden())?
            }
        }
    }
    ensure!(
        files::stamp(&member.source) == member.stamp,
        "it changed meanwhile"
    );
    for alias in &member.aliases {
        link(&member.name, &folder.join(alias))
            .with_context(|| format!("cannot link {} to it", alias.display()))?;
    }
    Ok(())
}

fn transfer(
    mut source: &File,
    range: Range<u64>,
    copy: &mut File,
    progress: &ProgressBar,
) -> anyhow::Result<()> {
    source.seek(SeekFrom::Start(range.start))?;
    let mut left = range.end - range.start;
    while left > 0 {
        interrupt::check()?;
        // Between two files this is `copy_file_range`, so the data never enters this process.
        let count = io::copy(&mut source.take(left.min(CHUNK)), copy)?;
        ensure!(count > 0, "it changed meanwhile");
        progress.inc(count);
        left -= count;
    }
    Ok(())
}

/// Only the right to execute carries over: not a store's read-only bits, and never set-user-ID.
#[cfg(unix)]
fn create(path: &Path, source: &Path) -> io::Result<File> {
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
    let is_program = source.metadata()?.mode() & 0o111 != 0;
    File::options()
        .write(true)
        .create_new(true)
        .mode(if is_program { 0o755 } else { 0o644 })
        .open(path)
}

#[cfg(not(unix))]
fn create(path: &Path, _source: &Path) -> io::Result<File> {
    File::create_new(path)
}

fn link(target: &OsStr, path: &Path) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, path);
    #[cfg(windows)]
    return std::os::windows::fs::symlink_file(target, path);
}
