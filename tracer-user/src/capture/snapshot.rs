//! What `/proc` shows of processes that are running.

use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::sync::Arc;

use anyhow::Result;
use procfs::process::{MMPermissions, MMapPath, MemoryMap, Process};
use rustc_hash::FxHashMap;

use super::files::Description;
use crate::event::{Backing, NewMapping, Purpose, SharingEvent};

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

/// A process and its descendants, parents first. tracer itself is left out, since it may be one of them.
pub fn tree(root: u32) -> Result<Vec<u32>> {
    let mut children = FxHashMap::<u32, Vec<u32>>::default();
    for stat in procfs::process::all_processes()?.filter_map(|process| process.ok()?.stat().ok()) {
        children.entry(stat.ppid as u32).or_default().push(stat.pid as u32);
    }
    let mut found = vec![root];
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        found.extend(children.remove(parent).into_iter().flatten().filter(|&pid| pid != std::process::id()));
        next += 1;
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
            let link = format!("/proc/{pid}/map_files/{:x}-{:x}", span.start, span.end);
            let (metadata, system) = (std::fs::metadata(&link).ok(), nix::sys::statfs::statfs(link.as_str()).ok());
            let device = metadata.as_ref().filter(|found| found.file_type().is_char_device()).map(MetadataExt::rdev);
            Some(Description {
                path: path.to_str().and_then(|path| path.strip_suffix(" (deleted)")).map_or(path.clone(), Into::into),
                inode: metadata.map_or(map.inode, |found| found.ino()),
                file_system: system.map_or(0, |system| system.filesystem_type().0 as u32),
                block_size: system.map_or(0, |system| system.block_size() as u64),
                device: device.map(|device| (libc::major(device), libc::minor(device))),
            })
        }
        _ => None,
    };
    let accessible = map.perms.intersects(MMPermissions::READ | MMPermissions::WRITE | MMPermissions::EXECUTE);
    let mapping = NewMapping { span, backing, accessible, purpose, huge_page: None, stack: None };
    Some(Region { mapping, file, code_offset: map.perms.contains(MMPermissions::EXECUTE).then_some(map.offset) })
}

/// How the address spaces of these processes share their pages, from the kernel's proportional counts.
pub fn sharing(pids: &[u32]) -> SharingEvent {
    let (mut anon, mut own_anon, mut shmem_bytes) = (0, 0, 0);
    for pid in pids {
        let text = std::fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).unwrap_or_default();
        let bytes = |name| {
            let kibibytes =
                text.lines().find_map(|line| line.strip_prefix(name)?.strip_suffix("kB")?.trim().parse::<u64>().ok());
            kibibytes.unwrap_or(0) << 10
        };
        anon += bytes("Anonymous:");
        own_anon += bytes("Pss_Anon:");
        shmem_bytes += bytes("Pss_Shmem:");
    }
    SharingEvent::Sampled { duplicate_anon_bytes: anon.saturating_sub(own_anon), shmem_bytes }
}
