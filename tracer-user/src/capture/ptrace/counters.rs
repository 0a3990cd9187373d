//! What `/proc/PID/status` says. Any user may read it, for any process.

use std::sync::LazyLock;

use procfs::KernelVersion;

use crate::event::Counter;
use crate::host::snapshot;

/// The text is kept as bytes, since a process can give itself a name that is not UTF-8.
pub struct Status(Vec<u8>);

impl Status {
    pub fn read(thread: u32) -> Option<Self> {
        std::fs::read(format!("/proc/{thread}/status")).ok().map(Self)
    }

    /// The first number on the line that starts with `name`.
    pub fn number(&self, name: &str) -> Option<u64> {
        let rest = self.0.split(|&letter| letter == b'\n').find_map(|line| line.strip_prefix(name.as_bytes()))?;
        str::from_utf8(rest).ok()?.split_whitespace().next()?.parse().ok()
    }
}

/// Before Linux 6.2, each thread keeps up to this much out of the counters.
const LAG_BYTES: u64 = 256 << 10;
static COUNTERS_LAG: LazyLock<bool> =
    LazyLock::new(|| KernelVersion::current().is_ok_and(|kernel| kernel < KernelVersion::new(6, 2, 0)));

/// Counts the anonymous pages one by one, which is slow, if the threads may be keeping a notable part of them.
fn caught_up(anon: u64, threads: u64, thread: u32) -> u64 {
    let is_notable = *COUNTERS_LAG && threads > 4 && threads * LAG_BYTES > anon / 32;
    if is_notable { anon.max(snapshot::summed_proportions([thread]).anon_bytes) } else { anon }
}

/// The kernel's counts for one address space, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counters {
    pub anon: u64,
    pub file: u64,
    pub shmem: u64,
    pub swap: u64,
    pub hugetlb: u64,
    pub page_tables: u64,
    pub mapped: u64,
    pub stack: u64,
    /// The kernel's own rough peak.
    pub highest_resident: u64,
}

impl Counters {
    /// `None` once the thread has given up its memory.
    pub fn read(thread: u32) -> Option<Self> {
        let status = Status::read(thread)?;
        let bytes = |name| status.number(name).map(|kibibytes| kibibytes << 10);
        Some(Self {
            anon: caught_up(bytes("RssAnon:")?, status.number("Threads:")?, thread),
            file: bytes("RssFile:")?,
            shmem: bytes("RssShmem:")?,
            swap: bytes("VmSwap:").unwrap_or(0),
            hugetlb: bytes("HugetlbPages:").unwrap_or(0),
            page_tables: bytes("VmPTE:").unwrap_or(0),
            mapped: bytes("VmSize:")?,
            stack: bytes("VmStk:").unwrap_or(0),
            highest_resident: bytes("VmHWM:").unwrap_or(0),
        })
    }

    pub fn levels(&self) -> [(Counter, u64); 5] {
        [
            (Counter::Anon, self.anon),
            (Counter::File, self.file),
            (Counter::Shmem, self.shmem),
            (Counter::Swap, self.swap),
            (Counter::Hugetlb, self.hugetlb),
        ]
    }

    pub fn resident(&self) -> u64 {
        self.anon + self.file + self.shmem
    }

    /// Its footprint, apart from shared memory.
    pub fn private(&self) -> u64 {
        self.anon + self.swap + self.hugetlb + self.page_tables
    }
}
