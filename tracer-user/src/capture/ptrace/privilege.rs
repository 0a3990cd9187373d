//! Where ptrace is refused, and where it would cost a program its privileges.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::NixPath;

use super::counters::Status;
use crate::capture::rights::{self, Capability};

/// Why a process could not be seized, with the fix where one is known.
pub fn refusal(error: &anyhow::Error) -> String {
    let cause = match rights::ptrace_scope() {
        0 => "it is traced already, belongs to another user, or is in a sandbox".to_owned(),
        scope => format!("kernel.yama.ptrace_scope is {scope}"),
    };
    format!("ptrace was refused for a process ({error}; perhaps {cause})")
}

/// Whether running `program` gives `pid` privileges, which the kernel withholds under an ordinary user's ptrace.
pub fn would_be_withheld(pid: u32, program: &Path, file: &Metadata) -> bool {
    let has = |bits| file.mode() & bits == bits;
    let (sets_user, sets_group) = (has(libc::S_ISUID), has(libc::S_ISGID | libc::S_IXGRP));
    let has_capabilities = program.with_nix_path(|path| {
        // SAFETY: both strings end with a zero, and with a size of 0 nothing is written.
        unsafe { libc::getxattr(path.as_ptr(), c"security.capability".as_ptr(), std::ptr::null_mut(), 0) > 0 }
    }) == Ok(true);
    if !sets_user && !sets_group && !has_capabilities {
        return false;
    }
    let Some(target) = Status::read(pid) else { return false };
    let differs = |name, id: u32| target.number(name) != Some(id.into());
    let gains =
        has_capabilities || (sets_user && differs("Uid:", file.uid())) || (sets_group && differs("Gid:", file.gid()));
    gains && !rights::has(Capability::SysPtrace)
}
