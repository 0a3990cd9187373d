//! What the kernel lets tracer itself do: its capabilities, and the namespaces that confine them.

use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;

use procfs::process::{Process, Status};
use rustix::thread::{CapabilitySet, capabilities};

/// The inode numbers of the machine's first namespaces, which are fixed.
const FIRST_PID_NAMESPACE: u64 = 0xefff_fffc;
const FIRST_USER_NAMESPACE: u64 = 0xefff_fffd;

pub fn own_status() -> Option<Status> {
    Process::myself().and_then(|myself| myself.status()).ok()
}

pub fn has(capability: CapabilitySet) -> bool {
    capabilities(None).is_ok_and(|own| own.effective.contains(capability))
}

/// For eBPF, a capability counts only in the machine's first user namespace.
pub fn may_load_ebpf() -> bool {
    !is_in_user_namespace() && (has(CapabilitySet::SYS_ADMIN) || has(CapabilitySet::BPF | CapabilitySet::PERFMON))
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

/// Whether a pid means the same in `/proc` as it does to tracer.
pub fn has_own_proc() -> bool {
    static IS_OWN: LazyLock<bool> =
        LazyLock::new(|| Process::myself().is_ok_and(|myself| myself.pid as u32 == std::process::id()));
    *IS_OWN
}

/// Without it, tracer would read other processes in place of the target.
pub fn need_own_proc() -> anyhow::Result<()> {
    let fix = "give unshare --mount-proc, or in a mount namespace of your own, run: mount -t proc proc /proc";
    anyhow::ensure!(has_own_proc(), "/proc is missing, or belongs to another pid namespace; {fix}");
    Ok(())
}

fn is_in_namespace(kind: &str, first: u64) -> bool {
    std::fs::metadata(format!("/proc/self/ns/{kind}")).is_ok_and(|namespace| namespace.ino() != first)
}
