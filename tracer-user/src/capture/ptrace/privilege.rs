//! Where ptrace is refused, and where it would cost a program its privileges.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::thread::CapabilitySet;

use super::counters::Status;
use crate::event::Untraced;
use crate::host::rights;

pub fn refusal(error: &anyhow::Error) -> Untraced {
    Untraced::Refused { error: error.to_string().into(), ptrace_scope: rights::ptrace_scope() }
}

/// Whether running `program` gives `pid` privileges, which the kernel withholds under an ordinary user's ptrace.
pub fn would_be_withheld(pid: u32, program: &Path, file: &Metadata) -> bool {
    let has = |bits| file.mode() & bits == bits;
    let (sets_user, sets_group) = (has(libc::S_ISUID), has(libc::S_ISGID | libc::S_IXGRP));
    let has_capabilities =
        rustix::fs::getxattr(program, "security.capability", &mut [0u8; 0]).is_ok_and(|size| size > 0);
    if !sets_user && !sets_group && !has_capabilities {
        return false;
    }
    let Some(target) = Status::read(pid) else { return false };
    let differs = |name, id: u32| target.number(name) != Some(id.into());
    let gains =
        has_capabilities || (sets_user && differs("Uid:", file.uid())) || (sets_group && differs("Gid:", file.gid()));
    gains && !rights::has(CapabilitySet::SYS_PTRACE)
}
