//! The known reasons for which a feature fails, each with its fix.

use std::path::Path;

use nix::errno::Errno;
use rustix::thread::CapabilitySet;

use super::Role;
use super::checkup::Obstacle;
use crate::arch::{FAULT_STARTS, FaultEvent};
use crate::host::kernel::is_before;
use crate::host::rights::{self, own_status};

const PRIVILEGED: &str = "Run tracer with sudo. In Docker, start the container with --privileged; in Kubernetes, set \
    securityContext.privileged to true.";
const UNCONFINED: &str = "In Docker, add --security-opt seccomp=unconfined; in Kubernetes, set seccompProfile.type to \
    Unconfined; in a systemd unit, allow the call in SystemCallFilter.";
const ALLOW_PERF: &str = "Add CAP_SYS_ADMIN, or run: sudo sysctl kernel.perf_event_paranoid=2";

fn those_that_apply<const N: usize>(candidates: [(bool, &str, &'static str); N]) -> Vec<Obstacle> {
    let applying = candidates.into_iter().filter(|&(applies, ..)| applies);
    applying.map(|(_, cause, fix)| Obstacle { cause: cause.to_owned(), fix: Some(fix) }).collect()
}

fn setting(path: &str) -> String {
    std::fs::read_to_string(path).unwrap_or_default()
}

/// The kernel answers a call whose arguments are all -1 with `usual`, so any other answer is a filter's.
fn is_filtered(call: libc::c_long, usual: Errno) -> bool {
    // SAFETY: -1 is no command and no process, so the kernel acts on nothing.
    let answer = || Errno::result(unsafe { libc::syscall(call, -1i64, -1i64, -1i64, -1i64) });
    own_status().is_some_and(|status| status.seccomp == Some(2)) && answer() != Err(usual)
}

/// Only Debian's kernels and their relatives have levels above 2.
fn is_perf_forbidden() -> bool {
    !rights::has(CapabilitySet::SYS_ADMIN)
        && setting("/proc/sys/kernel/perf_event_paranoid").trim().parse().is_ok_and(|level: i32| level > 2)
}

pub fn to_ebpf() -> Vec<Obstacle> {
    let in_user_namespace = rights::is_in_user_namespace();
    let may_load = rights::may_load_ebpf();
    let has_sysfs = Path::new("/sys/kernel").exists();
    let needs_perf = may_load && matches!(FAULT_STARTS, [FaultEvent::Counter(_), ..]);
    those_that_apply([
        (is_before(6, 1), "the kernel is older than 6.1", "Use Linux 6.1 or later."),
        (
            in_user_namespace,
            "tracer is in a user namespace, as in a rootless container, where no capability counts for eBPF",
            "Run tracer on the host and attach to the container's process, or start the container as root with \
             --privileged.",
        ),
        (!in_user_namespace && !may_load, "tracer has neither CAP_SYS_ADMIN nor CAP_BPF with CAP_PERFMON", PRIVILEGED),
        // Without the capabilities, a container's filter refuses the call, and granting them lifts that.
        (may_load && is_filtered(libc::SYS_bpf, Errno::E2BIG), "a seccomp filter refuses the bpf call", UNCONFINED),
        (
            needs_perf && is_filtered(libc::SYS_perf_event_open, Errno::EINVAL),
            "a seccomp filter refuses the perf_event_open call, and on this processor only perf reports page faults",
            UNCONFINED,
        ),
        (
            needs_perf && is_perf_forbidden(),
            "perf_event_paranoid above 2 forbids perf, and on this processor only perf reports page faults",
            ALLOW_PERF,
        ),
        (
            setting("/sys/kernel/security/lockdown").contains("[confidentiality]"),
            "the kernel is in lockdown for confidentiality, so no program may read its memory",
            "Boot with lockdown=integrity, which still enforces signed modules.",
        ),
        (!has_sysfs, "/sys is not mounted, and the kernel's BTF is there", "Run: mount -t sysfs sysfs /sys"),
        (
            has_sysfs && !Path::new("/sys/kernel/btf/vmlinux").exists(),
            "the kernel does not describe its types: /sys/kernel/btf/vmlinux is missing",
            "Use a kernel that was built with CONFIG_DEBUG_INFO_BTF=y, as those of the main distributions are.",
        ),
    ])
}

pub fn to_exact_counters() -> Vec<Obstacle> {
    those_that_apply([(
        is_before(6, 2),
        "each thread's latest pages are counted late, so resident figures are approximate",
        "Use Linux 6.2 or later.",
    )])
}

pub fn to_exact_sharing() -> Vec<Obstacle> {
    those_that_apply([
        (
            is_before(6, 13),
            "the kernel has no memcg tracepoint, so shared pages are inferred or sampled, and a tree's footprint is approximate",
            "Use Linux 6.13 or later.",
        ),
        (
            setting("/proc/cmdline")
                .split_whitespace()
                .any(|word| word.starts_with("cgroup_disable=") && word.contains("memory")),
            "the memory controller is switched off, and reports no pages",
            "Boot without cgroup_disable=memory.",
        ),
    ])
}

/// New processes are held with ptrace until their probes are live.
pub fn to_heap_probes(has_multi_links: bool) -> Vec<Obstacle> {
    let mut obstacles = those_that_apply([
        (
            !rights::has(CapabilitySet::SYS_ADMIN) && !has_multi_links,
            "this kernel places probes one by one, which takes CAP_SYS_ADMIN",
            PRIVILEGED,
        ),
        (
            !Path::new("/sys/bus/event_source/devices/uprobe").exists(),
            "the kernel has no uprobes",
            "Use a kernel that was built with CONFIG_UPROBE_EVENTS=y, or pass --no-heap.",
        ),
    ]);
    obstacles.extend(to_ptrace(Role::Child));
    obstacles
}

pub fn to_multi_links() -> Vec<Obstacle> {
    those_that_apply([(
        is_before(6, 10),
        "probes are placed one by one, which is slow in a tree of many processes",
        "Use Linux 6.10 or later, or pass --no-heap for such a tree.",
    )])
}

pub fn to_twins() -> Vec<Obstacle> {
    let is_admin = rights::has(CapabilitySet::SYS_ADMIN);
    those_that_apply([
        (
            !is_admin && !Path::new("/sys/kernel/tracing/events").exists(),
            "this kernel skips programs on a busy CPU, and the way around that needs tracefs; figures can be incomplete",
            "Run tracer with sudo, or mount the host's /sys/kernel/tracing, for which read-only is enough.",
        ),
        (
            is_perf_forbidden(),
            "this kernel skips programs on a busy CPU, and perf_event_paranoid above 2 forbids the way around that; \
             figures can be incomplete",
            ALLOW_PERF,
        ),
    ])
}

pub fn to_ptrace(role: Role) -> Vec<Obstacle> {
    let scope = rights::ptrace_scope();
    let is_ordinary = !rights::has(CapabilitySet::SYS_PTRACE);
    those_that_apply([
        (
            scope == 1 && is_ordinary && role == Role::Orphan,
            "Yama's ptrace_scope is 1, which allows ptrace only of one's own descendants",
            "Run tracer with sudo, or run: sudo sysctl kernel.yama.ptrace_scope=0",
        ),
        (
            scope == 2 && is_ordinary,
            "Yama's ptrace_scope is 2, which allows ptrace only with CAP_SYS_PTRACE",
            "Run tracer with sudo, or run: sudo sysctl kernel.yama.ptrace_scope=0",
        ),
        (
            scope == 3,
            "Yama's ptrace_scope is 3, which allows no ptrace until the next boot",
            "Set kernel.yama.ptrace_scope lower in /etc/sysctl.d, and reboot.",
        ),
        (is_filtered(libc::SYS_ptrace, Errno::ESRCH), "a seccomp filter refuses the ptrace call", UNCONFINED),
        (
            own_status().is_some_and(|status| status.tracerpid != 0),
            "tracer is itself being traced, and a process can have only one tracer",
            "Run it outside the debugger or strace.",
        ),
    ])
}

pub fn to_host_processes() -> Option<Obstacle> {
    let obstacles = those_that_apply([
        (
            !rights::has_own_proc(),
            "/proc is missing, or belongs to another pid namespace",
            "Give unshare --mount-proc, or run: mount -t proc proc /proc",
        ),
        (
            rights::is_in_pid_namespace(),
            "tracer is in a pid namespace, so it can attach only to processes in there",
            "In Docker, add --pid=host; in Kubernetes, set hostPID to true, or shareProcessNamespace for one pod.",
        ),
    ]);
    obstacles.into_iter().next()
}
