//! Where ptrace is refused, and where it would cost a program its privileges.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::thread::CapabilitySet;

use super::counters::Status;
use crate::host::rights;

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
