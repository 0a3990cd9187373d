//! What `/proc` shows of processes that are running.

mod maps;
mod proportions;
mod shared;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use procfs::process::{Process, Stat};
use rustc_hash::FxHashMap;

pub use self::maps::{Region, heap_end, locks, maps_inode, regions};
pub use self::proportions::{Proportions, summed_proportions};
pub use self::shared::{Kept, kept_shmem};
use super::clock::suspended_ns;
use crate::event::Program;

const LONGEST_EXEC: Duration = Duration::from_secs(2);

/// Splits a command line as the kernel stores it.
pub fn arguments(bytes: &[u8]) -> Arc<[String]> {
    let words = bytes.strip_suffix(&[0]).unwrap_or(bytes).split(|&letter| letter == 0);
    words.map(|word| String::from_utf8_lossy(word).into_owned()).collect()
}

/// Halfway through `exec`, a process has its new address space, but no arguments, code or break in it.
pub fn await_exec(pid: u32) {
    let deadline = Instant::now() + LONGEST_EXEC;
    while stat(pid).is_some_and(|stat| stat.vsize > 0 && stat.startcode == 0) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(1));
    }
}

pub fn stat(pid: u32) -> Option<Stat> {
    Process::new(pid as i32).and_then(|process| process.stat()).ok()
}

pub fn command(pid: u32) -> Arc<[String]> {
    let mut bytes = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    // A server that has rewritten its title pads it with zeros.
    let length = bytes.iter().rposition(|&letter| letter != 0).map_or(0, |last| last + 1);
    bytes.truncate(length.min(tracer_ebpf::record::MAX_COMMAND_BYTES as usize));
    arguments(&bytes)
}

/// What the thread's process is running.
pub fn program(thread: u32) -> Program {
    let (command, stat) = (command(thread), stat(thread));
    let executable = match std::fs::read_link(format!("/proc/{thread}/exe")) {
        Ok(path) => path.to_string_lossy().into(),
        Err(_) => command[0].as_str().into(),
    };
    Program { command, executable, program_break: stat.and_then(|stat| stat.start_brk).unwrap_or(0) }
}

pub fn threads(pid: u32) -> Vec<u32> {
    let entries = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// How many of its threads may be on a CPU. One that waits for a CPU has the same state.
pub fn running_threads(pid: u32) -> usize {
    let tasks = Process::new(pid as i32).and_then(|process| process.tasks()).into_iter().flatten().flatten();
    tasks.filter(|task| task.stat().is_ok_and(|stat| stat.state == 'R')).take(super::online_cpus() as usize).count()
}

/// A thread through which `/proc` shows the process's memory. A first thread that has exited shows none.
pub fn live_thread(pid: u32) -> u32 {
    let has_memory = |&thread: &u32| std::fs::read_link(format!("/proc/{thread}/exe")).is_ok();
    threads(pid).into_iter().find(has_memory).unwrap_or(pid)
}

/// A process and its descendants, parents first.
pub fn tree(root: u32) -> Result<Vec<u32>> {
    Ok([root].into_iter().chain(descendants(&[root])?.into_iter().map(|(pid, _)| pid)).collect())
}

/// Each descendant with its parent, parents first. tracer itself is left out, since it may be one of them.
pub fn descendants(roots: &[u32]) -> Result<Vec<(u32, u32)>> {
    let mut children = FxHashMap::<u32, Vec<u32>>::default();
    for stat in procfs::process::all_processes()?.filter_map(|process| process.ok()?.stat().ok()) {
        children.entry(stat.ppid as u32).or_default().push(stat.pid as u32);
    }
    let (mut found, mut parents) = (Vec::new(), roots.to_vec());
    while let Some(parent) = parents.pop() {
        for pid in children.remove(&parent).into_iter().flatten().filter(|&pid| pid != std::process::id()) {
            found.push((pid, parent));
            parents.push(pid);
        }
    }
    Ok(found)
}

/// Whether `pid` still names the process that had it at `time_ns` on the monotonic clock.
pub fn existed_at(pid: u32, time_ns: u64) -> bool {
    let since_boot_ns = time_ns + suspended_ns();
    stat(pid).is_some_and(|stat| stat.starttime <= since_boot_ns / (1_000_000_000 / procfs::ticks_per_second()) + 1)
}
