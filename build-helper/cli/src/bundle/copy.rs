//! Writes the files of a plan. None is a hard link to its source, since patching that would edit the install.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{iter, thread};

use anyhow::{Context, anyhow, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use torch_link_guard_core::{files, paths};

use super::patch::Content;
use super::plan::{Entry, Member, Plan};
use super::tree;
use super::update::Update;
use crate::interrupt;
use crate::output;

/// How much the kernel copies between two looks at the progress bar and at signals.
const CHUNK: u64 = 32 << 20;

/// What `update` finds unchanged is taken from the `old` bundle.
pub fn all(plan: &Plan, update: &Update, old: &Path, folder: &Path) -> anyhow::Result<()> {
    let style = ProgressStyle::with_template("{bar:30} {bytes}/{total_bytes} {wide_msg}")?;
    let new = plan
        .members
        .iter()
        .filter(|member| !update.keeps(&member.path));
    // It hides itself where stderr is no terminal.
    let progress = ProgressBar::new(new.map(|member| member.size).sum())
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);
    let write = |member: &Member| {
        progress.set_message(output::shown(&member.path));
        one(member, &folder.join(&member.path), &progress)
            .with_context(|| format!("cannot copy {}", member.source.display()))
    };
    let mut large = Vec::new();
    for (path, entry) in plan.entries() {
        let copy = folder.join(&path);
        match entry {
            _ if update.keeps(&path) => tree::share(&old.join(&path), &copy)?,
            Entry::Link(target) => fs::create_dir_all(paths::folder_of(&copy))
                .and_then(|()| tree::link(target, &copy))
                .with_context(|| format!("cannot make the link {}", path.display()))?,
            Entry::File(member) if member.size > CHUNK => large.push(member),
            Entry::File(member) => write(member)?,
        }
    }
    large.sort_by_key(|member| Reverse(member.size));
    two_at_a_time(&large, write)
}

/// A copy into the page cache is bound by the CPU. After an error no further one begins.
fn two_at_a_time(
    members: &[&Member],
    write: impl Fn(&Member) -> anyhow::Result<()> + Sync,
) -> anyhow::Result<()> {
    let next = AtomicUsize::new(0);
    let work = || {
        iter::from_fn(|| members.get(next.fetch_add(1, Ordering::Relaxed)))
            .try_for_each(|member| write(member))
            .inspect_err(|_| next.store(members.len(), Ordering::Relaxed))
    };
    thread::scope(|scope| {
        let other = thread::Builder::new().spawn_scoped(scope, work)?;
        work().and(other.join().map_err(|_| anyhow!("the copying failed"))?)
    })
}

fn one(member: &Member, path: &Path, progress: &ProgressBar) -> anyhow::Result<()> {
    let source = files::open(&member.source)?;
    fs::create_dir_all(paths::folder_of(path))?;
    let (mut copy, is_whole) = create(path, &source, member)?;
    if is_whole {
        progress.inc(member.size);
    } else {
        transfer(&source, 0..member.size, &mut copy, progress)?;
    }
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

/// Returns whether the new file shares all the source's blocks already. Only the right to execute
/// carries over: not a store's read-only bits, and never set-user-ID.
#[cfg(unix)]
fn create(path: &Path, source: &File, member: &Member) -> io::Result<(File, bool)> {
    use std::os::unix::fs::OpenOptionsExt;
    let mode = if member.is_executable == Some(true) {
        0o755
    } else {
        0o644
    };
    let mut options = File::options();
    options.write(true).mode(mode);
    #[cfg(target_os = "macos")]
    {
        use rustix::fs::{CWD, CloneFlags, fclonefileat};
        if fclonefileat(source, CWD, path, CloneFlags::NOOWNERCOPY).is_ok() {
            fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode))?;
            let copy = options.open(path)?;
            copy.set_modified(std::time::SystemTime::now())?;
            return Ok((copy, true));
        }
    }
    let copy = options.create_new(true).open(path)?;
    #[cfg(target_os = "linux")]
    if rustix::fs::ioctl_ficlone(&copy, source).is_ok() {
        return Ok((copy, true));
    }
    Ok((copy, false))
}

#[cfg(not(unix))]
fn create(path: &Path, _source: &File, _member: &Member) -> io::Result<(File, bool)> {
    Ok((File::create_new(path)?, false))
}
