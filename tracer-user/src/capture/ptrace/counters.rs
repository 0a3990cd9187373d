//! What `/proc/PID/status` says. Any user may read it, for any process.

use std::sync::LazyLock;

use super::lag::Lag;
use crate::event::Counter;
use crate::host::snapshot::{self, Proportions};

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

static LAG: LazyLock<Lag> = LazyLock::new(|| {
    let lag = Lag::find(|| Some(Status::read(std::process::id())?.number("RssAnon:")? << 10));
    log::debug!("the lag of the counters in /proc: {lag:?}");
    lag
});
/// A lag matters from this size on, and from this part of a process's anonymous memory.
const NOTABLE_LAG_BYTES: u64 = 1 << 20;
const NOTABLE_LAG_PART: u64 = 64;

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
        let counted = Self {
            anon: bytes("RssAnon:")?,
            file: bytes("RssFile:")?,
            shmem: bytes("RssShmem:")?,
            swap: bytes("VmSwap:").unwrap_or(0),
            hugetlb: bytes("HugetlbPages:").unwrap_or(0),
            page_tables: bytes("VmPTE:").unwrap_or(0),
            mapped: bytes("VmSize:")?,
            stack: bytes("VmStk:").unwrap_or(0),
            highest_resident: bytes("VmHWM:").unwrap_or(0),
        };
        let lag = LAG.most_bytes(status.number("Threads:")?);
        let is_notable = lag > NOTABLE_LAG_BYTES.max(counted.anon / NOTABLE_LAG_PART);
        Some(if is_notable { counted.walked(thread) } else { counted })
    }

    /// Counts the pages one by one, which is slow. That does not tell shared memory from files, and a process can forbid it.
    fn walked(self, thread: u32) -> Self {
        let Proportions { resident_bytes, anon_bytes, .. } = snapshot::summed_proportions([thread]);
        let shmem = self.shmem.min(resident_bytes.saturating_sub(anon_bytes));
        let file = resident_bytes.saturating_sub(anon_bytes + shmem);
        if resident_bytes == 0 { self } else { Self { anon: anon_bytes, file, shmem, ..self } }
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
