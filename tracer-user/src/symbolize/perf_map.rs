//! Names for generated code, from the `/tmp/perf-PID.map` that a JIT writes on request.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use anyhow::{Result, ensure};
use rangemap::RangeMap;

use crate::binary::limits::{Claim, clipped, note_unread};
use crate::host::root::Root;
use crate::metric::size;
use crate::profile::{Frame, FrameKind};

const MAX_BYTES: u64 = 256 << 20;
const MAX_LINE_BYTES: u64 = 64 << 10;
/// What an entry takes beside its name.
const ENTRY_BYTES: u64 = 128;
pub const GENERATED_CODE: &str = "[generated code]";

pub struct PerfMap {
    /// The process's root, which outlives it: the JVM writes its map on exit.
    root: Arc<Root>,
    /// As the process knows itself.
    pid: i32,
    owner: u32,
    /// In seconds since 1970. An older map is from another process with the same pid.
    started: i64,
    read_bytes: u64,
    entries: Entries,
}

impl PerfMap {
    pub fn of(pid: u32) -> Option<Self> {
        let process = procfs::process::Process::new(pid as i32).ok()?;
        let status = process.status().ok()?;
        let started = procfs::boot_time_secs().ok()? + process.stat().ok()?.starttime / procfs::ticks_per_second();
        Some(Self {
            root: Root::of(pid).ok()?,
            pid: status.nspid.and_then(|pids| pids.last().copied()).unwrap_or(status.pid),
            owner: status.euid,
            started: started as i64,
            read_bytes: 0,
            entries: Entries::default(),
        })
    }

    /// Reads the map again if its length has changed.
    pub(super) fn refresh(&mut self) -> Option<()> {
        let path = format!("/tmp/perf-{}.map", self.pid);
        let file = self.root.open(path.as_ref()).ok()?;
        let found = file.metadata().ok()?;
        if found.uid() != self.owner || found.mtime() < self.started - 1 || found.len() == self.read_bytes {
            return None;
        }
        (self.read_bytes, self.entries) = (found.len(), Entries::default());
        self.entries.read(file).inspect_err(|cause| note_unread("rest", &path, cause)).ok()
    }

    pub(super) fn frame(&self, address: u64) -> Option<Frame> {
        self.entries.names.get(&address).map(|name| Frame::bare(FrameKind::Function, name.clone()))
    }
}

#[derive(Default)]
pub(super) struct Entries {
    names: RangeMap<u64, Arc<str>>,
    claim: Claim,
}

impl Entries {
    /// Later lines win, since a JIT reuses addresses. After an error, the lines before it stay.
    pub fn read(&mut self, map: impl Read) -> Result<()> {
        let (mut map, mut line, mut total) = (BufReader::new(map), Vec::new(), 0);
        loop {
            line.clear();
            let length = map.by_ref().take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut line)? as u64;
            if length == 0 {
                return Ok(());
            }
            total += length;
            ensure!(length <= MAX_LINE_BYTES, "a line is longer than {}", size(MAX_LINE_BYTES));
            ensure!(total <= MAX_BYTES, "it is larger than {}", size(MAX_BYTES));
            if let Some((span, name)) = parse(&String::from_utf8_lossy(&line)) {
                self.claim.grow(ENTRY_BYTES + name.len() as u64)?;
                self.names.insert(span, clipped(name).into());
            }
        }
    }
}

/// `START SIZE NAME`, with the numbers in hexadecimal.
fn parse(line: &str) -> Option<(std::ops::Range<u64>, &str)> {
    let mut fields = line.trim().splitn(3, ' ');
    let mut number = || u64::from_str_radix(fields.next()?.trim_start_matches("0x"), 16).ok();
    let (start, size) = (number()?, number().filter(|&size| size > 0)?);
    Some((start..start.checked_add(size)?, fields.next()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_of_node_and_the_jvm_are_read_and_others_skipped() {
        assert_eq!(parse("1000 2a JS:*load /a b.js:1:2"), Some((0x1000..0x102a, "JS:*load /a b.js:1:2")));
        assert_eq!(parse("0x00001000 0x00000010 void Main.load()\r"), Some((0x1000..0x1010, "void Main.load()")));
        assert_eq!(["", "1000 0 empty", "ffffffffffffffff 2 wraps", "10 10"].map(parse), [None, None, None, None]);
    }

    #[test]
    fn an_endless_line_ends_the_map_and_keeps_the_lines_before_it() {
        let mut entries = Entries::default();
        let map = b"1000 10 old\n1000 8 new\n2000 10 ".chain(std::io::repeat(0));
        assert_eq!(entries.read(map).unwrap_err().to_string(), "a line is longer than 64.0 KiB");
        let name = |address| entries.names.get(&address).map(|name| &**name);
        assert_eq!([0x1000, 0x1008, 0x2000].map(name), [Some("new"), Some("old"), None]);
    }
}
