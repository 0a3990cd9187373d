//! What the kernel lets tracer itself do: its capabilities, and the namespaces that confine them.

use std::os::unix::fs::MetadataExt;

use procfs::process::{Process, Status};

/// Each has the kernel's number for it.
#[derive(Clone, Copy)]
pub enum Capability {
    SysPtrace = 19,
    SysAdmin = 21,
    Perfmon = 38,
    Bpf = 39,
}

/// The inode numbers of the machine's first namespaces, which are fixed.
const FIRST_PID_NAMESPACE: u64 = 0xefff_fffc;
const FIRST_USER_NAMESPACE: u64 = 0xefff_fffd;

pub fn own_status() -> Option<Status> {
    Process::myself().and_then(|myself| myself.status()).ok()
}

pub fn has(capability: Capability) -> bool {
    own_status().is_some_and(|status| status.capeff >> capability as u32 & 1 != 0)
}

/// For eBPF, a capability counts only in the machine's first user namespace.
pub fn may_load_ebpf() -> bool {
    !is_in_user_namespace() && (has(Capability::SysAdmin) || (has(Capability::Bpf) && has(Capability::Perfmon)))
}

/// How far Yama restricts ptrace, from 0 for not at all to 3 for entirely.
pub fn ptrace_scope() -> u32 {
    let setting = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
    setting.ok().and_then(|scope| scope.trim().parse().ok()).unwrap_or(0)
}

pub fn is_in_user_namespace() -> bool {
    is_in_namespace("user", FIRST_USER_NAMESPACE)
}

pub fn is_in_pid_namespace() -> bool {
    is_in_namespace("pid", FIRST_PID_NAMESPACE)
}

fn is_in_namespace(kind: &str, first: u64) -> bool {
    std::fs::metadata(format!("/proc/self/ns/{kind}")).is_ok_and(|namespace| namespace.ino() != first)
}
