//! Messages for files that the loader finds intact, and still rejects.

use std::path::{Path, PathBuf};

use thiserror::Error;
use torch_link_guard_loader::paths;
use torch_link_guard_loader::rejection::RejectReason;

use crate::remedy::fix::Fix;
use crate::remedy::installer::{Reinstall, reinstall_or};
use crate::remedy::script::Script;
use crate::report::code::Code;
use crate::report::evidence::{Chain, edit_mach_o};
use crate::report::problem::{Advice, Impact, Problem};

const MOST_REPEATS: usize = 16;

#[derive(Debug, Error)]
#[error("{} cannot be {}: {}", library.last(), if reject_reason.is_dlopen_only() { "opened with dlopen" } else { "loaded" }, reason(reject_reason))]
pub(crate) struct Unloadable {
    pub library: Chain,
    pub file: PathBuf,
    pub reject_reason: RejectReason,
    pub is_certain: bool,
    /// Whether the rejected file is the examined file itself.
    pub is_input: bool,
    /// How many times the repeated rpath entry occurs in the file.
    pub repeats: usize,
    pub starts_in_this_shell: bool,
    pub reinstall: Option<Reinstall>,
}

pub fn reason(reject_reason: &RejectReason) -> String {
    match reject_reason {
        RejectReason::ExecutableStack(_) => {
            "it asks for an executable stack, which glibc refuses from 2.41".to_owned()
        }
        RejectReason::ForbidsDlopen => "it was linked with -z nodlopen".to_owned(),
        RejectReason::StaticTls(total) => format!(
            "it and the files that come with it need {total} bytes of static thread-local storage, more than glibc keeps free"
        ),
        RejectReason::Misaligned => {
            "a segment's address is not aligned with its file offset, which can happen after `strip`".to_owned()
        }
        RejectReason::PackedRelocations => {
            "this glibc does not accept its packed relocations".to_owned()
        }
        RejectReason::CpuLevel(level) => {
            format!("it needs a CPU of level x86-64-v{level}, and this CPU is below that level")
        }
        RejectReason::NoExecMount(mount) => format!("{} is mounted with noexec", mount.display()),
        RejectReason::RepeatedRpath(folder) => format!(
            "it has the LC_RPATH {} more than once, which dyld refuses from macOS 15.4",
            folder.display()
        ),
        RejectReason::RepeatedNeed(library) => format!(
            "it names {} more than once, which dyld refuses from macOS 15.4",
            library.display()
        ),
    }
}

impl Unloadable {
    fn fix(&self) -> Fix {
        let name = self.library.last();
        match &self.reject_reason {
            RejectReason::ExecutableStack(Some(offset)) if Script::HOST == Script::Sh => Fix::run(
                "clear its executable-stack flag, which few libraries need",
                clear_stack_flag(&self.file, *offset),
            )
            .or(format!("link {name} with -Wl,-z,noexecstack")),
            RejectReason::ExecutableStack(_) => {
                format!("link {name} with -Wl,-z,noexecstack").into()
            }
            RejectReason::ForbidsDlopen => {
                format!("link {name} without -z nodlopen, or link the host program against it")
                    .into()
            }
            RejectReason::StaticTls(_) => {
                let preload = (self.starts_in_this_shell && !self.is_input)
                    .then(|| Script::HOST.append("LD_PRELOAD", &[&self.file]))
                    .flatten();
                Fix::run(
                    format!("have {name} loaded at start, through LD_PRELOAD"),
                    preload,
                )
                .or("compile it with -ftls-model=global-dynamic (jemalloc: --disable-initial-exec-tls)")
            }
            RejectReason::Misaligned => reinstall_or(
                &self.reinstall,
                "restore the file as it was before `strip`, which damages what patchelf has changed",
            ),
            RejectReason::PackedRelocations => {
                format!("link {name} without -z pack-relative-relocs and --pack-dyn-relocs").into()
            }
            RejectReason::CpuLevel(_) => {
                format!("run it on a newer CPU, or compile {name} with a lower -march").into()
            }
            RejectReason::NoExecMount(mount) => {
                let remount = Script::HOST.line([
                    "mount".as_ref(),
                    "-o".as_ref(),
                    "remount,exec".as_ref(),
                    mount.as_os_str(),
                ]);
                format!("move the files to another file system, or as root: {remount}").into()
            }
            RejectReason::RepeatedRpath(folder) => Fix::run(
                "delete the duplicate entries",
                edit_mach_o(
                    &self.file,
                    &["-delete_rpath".as_ref(), folder],
                    self.repeats.clamp(2, MOST_REPEATS) - 1,
                ),
            ),
            RejectReason::RepeatedNeed(_) => {
                format!("link {name} again, with that library named once").into()
            }
        }
    }
}

/// Returns the shell commands that clear the executable-stack flag. They work on a copy, because the file may be in
/// use, or a hard link into a package cache.
fn clear_stack_flag(file: &Path, offset: u64) -> [String; 3] {
    let copy = paths::with_suffix(file, ".torch-link-guard");
    let (file, copy) = (Script::Sh.quote(file), Script::Sh.quote(copy));
    [
        format!("cp -p {file} {copy} && chmod u+w {copy}"),
        format!(r"printf '\006' | dd of={copy} bs=1 seek={offset} conv=notrunc"),
        format!("mv -f {copy} {file}"),
    ]
}

impl Problem for Unloadable {
    fn advice(&self) -> Advice {
        Advice::fault(Code::LibraryUnloadable, self.fix())
            .lowered_if(!self.is_certain, Impact::Risk)
            .with("file", self.file.display())
            .with_any("needed by", (!self.is_input).then_some(&self.library))
            .following_if(self.library.passes_through_libtorch, Code::LibraryShadowed)
    }
}
