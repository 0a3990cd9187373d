//! What `/proc` shows of processes that are running.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use procfs::process::{MMPermissions, MMapPath, MemoryMap, Process};
use rustc_hash::FxHashMap;
use tracer_ebpf::record::HUGETLBFS_MAGIC;

use super::files::Description;
use crate::event::{Backing, NewMapping, Program, Purpose, SharingEvent};

/// Splits a command line as the kernel stores it.
pub fn arguments(bytes: &[u8]) -> Arc<[String]> {
    let words = bytes.strip_suffix(&[0]).unwrap_or(bytes).split(|&letter| letter == 0);
    words.map(|word| String::from_utf8_lossy(word).into_owned()).collect()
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
    let (command, stat) = (command(thread), Process::new(thread as i32).and_then(|process| process.stat()));
    let executable = match std::fs::read_link(format!("/proc/{thread}/exe")) {
        Ok(path) => path.to_string_lossy().into(),
        Err(_) => command[0].as_str().into(),
    };
    Program { command, executable, program_break: stat.ok().and_then(|stat| stat.start_brk).unwrap_or(0) }
}

pub fn threads(pid: u32) -> Vec<u32> {
    let entries = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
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
    let since_boot_ns = time_ns + super::clock_ns(nix::time::ClockId::CLOCK_BOOTTIME).saturating_sub(super::now_ns());
    let stat = Process::new(pid as i32).and_then(|process| process.stat());
    stat.is_ok_and(|stat| stat.starttime <= since_boot_ns / (1_000_000_000 / procfs::ticks_per_second()) + 1)
}

pub struct Region {
    /// With `file`, the backing is still to be filled in.
    pub mapping: NewMapping,
    pub file: Option<Description>,
    /// The file offset, if it is code.
    pub code_offset: Option<u64>,
}

impl Region {
    /// Whether its pages can count in the kernel's resident counters. Those of hugetlb and of devices do not.
    pub fn may_be_resident(&self) -> bool {
        let is_counted = |file: &Description| file.file_system != HUGETLBFS_MAGIC && file.device.is_none();
        self.mapping.accessible && self.mapping.backing != Backing::Kernel && self.file.as_ref().is_none_or(is_counted)
    }
}

/// The mappings of the thread's address space. A first thread that has exited shows none, so this takes any thread.
pub fn regions(pid: u32) -> Result<Vec<Region>> {
    let mut maps = Vec::new();
    for task in Process::new(pid as i32)?.tasks()?.flatten() {
        let text = std::fs::read(format!("/proc/{pid}/task/{}/maps", task.tid)).unwrap_or_default();
        maps =
            <procfs::process::MemoryMaps as procfs::FromRead>::from_read(String::from_utf8_lossy(&text).as_bytes())?.0;
        if !maps.is_empty() {
            break;
        }
    }
    Ok(maps.iter().filter_map(|map| region(pid, map)).collect())
}

/// The program break, rounded up to a page, once it has moved.
pub fn heap_end(thread: u32) -> Option<u64> {
    let maps = Process::new(thread as i32).and_then(|process| process.maps()).ok()?;
    maps.iter().filter(|map| map.pathname == MMapPath::Heap).map(|map| map.address.1).max()
}

/// Whether the thread has a file with this inode mapped.
pub fn maps_inode(thread: u32, inode: u64) -> bool {
    let (text, inode) = (std::fs::read(format!("/proc/{thread}/maps")).unwrap_or_default(), inode.to_string());
    String::from_utf8_lossy(&text).lines().any(|line| line.split_whitespace().nth(4) == Some(&inode))
}

fn region(pid: u32, map: &MemoryMap) -> Option<Region> {
    let span = map.address.0..map.address.1;
    let anonymous = if map.perms.contains(MMPermissions::SHARED) { Backing::SharedAnonymous } else { Backing::Private };
    let (backing, purpose) = match &map.pathname {
        MMapPath::Vsyscall => return None,
        MMapPath::Other(name) if name.starts_with("uprobes") => return None,
        MMapPath::Heap => (Backing::Private, Purpose::Allocator),
        MMapPath::Stack => (Backing::Private, Purpose::MainStack),
        MMapPath::Vsys(_) => (Backing::SharedAnonymous, Purpose::Segment(span.start.saturating_sub(map.offset))),
        MMapPath::Vdso | MMapPath::Vvar => (Backing::Kernel, Purpose::General),
        MMapPath::Other(name) if !name.starts_with("anon") => (Backing::Kernel, Purpose::General),
        _ => (anonymous, Purpose::General),
    };
    let file = match &map.pathname {
        MMapPath::Path(path) if !path.starts_with("/dev/zero (deleted)") => {
            // Only root may follow the first.
            let link = format!("/proc/{pid}/map_files/{:x}-{:x}", span.start, span.end);
            let handles = [link, format!("/proc/{pid}/root{}", path.display())].map(PathBuf::from);
            let found = handles.iter().find_map(|handle| Description::of(path, handle));
            Some(found.unwrap_or_else(|| Description::guess(path, map.inode)))
        }
        _ => None,
    };
    let accessible = map.perms.intersects(MMPermissions::READ | MMPermissions::WRITE | MMPermissions::EXECUTE);
    let mapping = NewMapping { span, backing, accessible, purpose, huge_page: None, stack: None };
    Some(Region { mapping, file, code_offset: map.perms.contains(MMPermissions::EXECUTE).then_some(map.offset) })
}

/// The kernel's proportional counts: a page that several address spaces map is divided among them.
#[derive(Default)]
pub struct Proportions {
    /// Undivided.
    pub anon_bytes: u64,
    pub own_anon_bytes: u64,
    pub own_shmem_bytes: u64,
}

fn proportions(thread: u32) -> Proportions {
    let text = std::fs::read_to_string(format!("/proc/{thread}/smaps_rollup")).unwrap_or_default();
    let bytes = |name| {
        let kibibytes =
            text.lines().find_map(|line| line.strip_prefix(name)?.strip_suffix("kB")?.trim().parse::<u64>().ok());
        kibibytes.unwrap_or(0) << 10
    };
    Proportions {
        anon_bytes: bytes("Anonymous:"),
        own_anon_bytes: bytes("Pss_Anon:"),
        own_shmem_bytes: bytes("Pss_Shmem:"),
    }
}

/// The sum over the address spaces of these threads, which are read in this order.
pub fn summed_proportions(threads: impl IntoIterator<Item = u32>) -> Proportions {
    threads.into_iter().map(proportions).fold(Proportions::default(), |sum, one| Proportions {
        anon_bytes: sum.anon_bytes + one.anon_bytes,
        own_anon_bytes: sum.own_anon_bytes + one.own_anon_bytes,
        own_shmem_bytes: sum.own_shmem_bytes + one.own_shmem_bytes,
    })
}

/// How the address spaces of these processes share their pages.
pub fn sharing(pids: &[u32]) -> SharingEvent {
    let sum = summed_proportions(pids.iter().copied());
    let duplicate_anon_bytes = sum.anon_bytes.saturating_sub(sum.own_anon_bytes);
    SharingEvent::Sampled { duplicate_anon_bytes, shmem_bytes: sum.own_shmem_bytes }
}
