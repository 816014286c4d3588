//! Copies the new files of a plan. No copy is a hard link to its source, because patching it would edit the install.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use torch_link_guard_loader::{files, paths};

use crate::access::{self, Mode};
use crate::bundle::patch::{self, Content, Role};
use crate::bundle::plan::{Member, Plan};
use crate::bundle::update::{Action, Update};
use crate::{interrupt, output, parallel};

/// How many bytes are copied before the progress bar is updated and signals are checked.
const CHUNK: u64 = 32 << 20;

/// Several files are written at once, so that the disk works while the next file is copied.
const THREADS: usize = 4;

/// Fills `staged` with the new files, and with links to the unchanged files that the verification needs.
pub fn stage_all(plan: &Plan, update: &Update, staged: &Path) -> anyhow::Result<()> {
    for folder in plan.folders().keys() {
        access::create_folders(&staged.join(folder), &mut Vec::new())?;
    }
    let mut new = Vec::new();
    for member in &plan.members {
        for link in member.links() {
            symlink(paths::name_of(&member.path).as_ref(), &staged.join(&link))
                .with_context(|| format!("cannot make the link {}", link.display()))?;
        }
        if !stage_without_copying(plan, update, member, staged) {
            new.push(member);
        }
    }
    new.sort_by_key(|member| Reverse(member.size));
    let style = ProgressStyle::with_template("{bar:30} {bytes}/{total_bytes} {wide_msg}")?;
    // The bar hides itself if stderr is not a terminal.
    let progress = ProgressBar::new(new.iter().map(|member| member.size).sum())
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);
    parallel::map(&new, THREADS, |member| {
        progress.set_message(output::shown(&member.path));
        let is_replaced = update.action(&member.path) == Some(&Action::Replace);
        let earlier = update.look_up(&member.path)?.filter(|_| is_replaced);
        let mode = update.mode_for(&member.path, member.mode, earlier.as_ref());
        copy_member(member, &staged.join(&member.path), mode, &progress)
            .with_context(|| format!("cannot copy {}", member.source.display()))
    })
    .map(drop)
}

/// Links the unchanged data and models into `staged` too. Returns whether there were any.
pub fn link_unchanged_data(plan: &Plan, update: &Update, staged: &Path) -> bool {
    let is_data = |member: &&Member| {
        matches!(member.role, Role::Data | Role::Model) && update.keeps(&member.path)
    };
    let link = |member: &&Member| {
        let (existing, name) = (update.folder.join(&member.path), staged.join(&member.path));
        symlink(&existing, &name)
            .or_else(|_| fs::hard_link(&existing, &name))
            .is_ok()
    };
    plan.members.iter().filter(is_data).filter(link).count() > 0
}

/// Makes an unchanged file available to the verification without copying it. Returns false if it must be copied.
fn stage_without_copying(plan: &Plan, update: &Update, member: &Member, staged: &Path) -> bool {
    let (existing, name) = (update.folder.join(&member.path), staged.join(&member.path));
    match member.role {
        _ if !update.keeps(&member.path) => false,
        Role::Data | Role::Model => true,
        // A program's `$ORIGIN` is the folder of its real file, so a link will not do.
        Role::Input => false,
        // A hard link is the second choice, because overlayfs copies a file in order to link it.
        _ if cfg!(unix)
            && patch::search_starts_at_link(plan.os)
            && symlink(&existing, &name).is_ok() =>
        {
            true
        }
        _ => !update.reuses_users_file(&member.path) && fs::hard_link(&existing, &name).is_ok(),
    }
}

fn symlink(target: &Path, path: &Path) -> io::Result<()> {
    #[cfg(unix)]
    std::os::unix::fs::symlink(target, path)?;
    #[cfg(windows)]
    std::os::windows::fs::symlink_file(target, path)?;
    access::inherit_owner(path);
    Ok(())
}

fn copy_member(
    member: &Member,
    path: &Path,
    mode: Option<Mode>,
    progress: &ProgressBar,
) -> anyhow::Result<()> {
    let source = files::open(&member.source)?;
    let (mut copy, is_cloned) = create_or_clone(path, &source)?;
    if is_cloned {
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
    access::inherit_owner(path);
    access::set_mode(path, mode)?;
    Ok(copy.sync_all()?)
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

/// Creates the copy, as a copy-on-write clone if possible. Returns the file, and whether it was cloned.
fn create_or_clone(path: &Path, source: &File) -> io::Result<(File, bool)> {
    #[cfg(target_os = "macos")]
    {
        use rustix::fs::{CWD, CloneFlags, fclonefileat};
        if fclonefileat(source, CWD, path, CloneFlags::NOOWNERCOPY).is_ok() {
            access::set_mode(path, Some(0o600))?;
            let copy = File::options().write(true).open(path)?;
            copy.set_modified(std::time::SystemTime::now())?;
            return Ok((copy, true));
        }
    }
    let copy = File::create_new(path)?;
    #[cfg(target_os = "linux")]
    let is_cloned = rustix::fs::ioctl_ficlone(&copy, source).is_ok();
    #[cfg(not(target_os = "linux"))]
    let (is_cloned, _) = (false, source);
    Ok((copy, is_cloned))
}
