//! Names for generated code, from the `/tmp/perf-PID.map` that a JIT writes on request.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use rangemap::RangeMap;

use super::module::{open_below, open_root};
use crate::profile::{Frame, FrameKind};

const MAX_BYTES: u64 = 256 << 20;
pub const GENERATED_CODE: &str = "[generated code]";

pub struct PerfMap {
    /// The process's root, which outlives it: the JVM writes its map on exit.
    root: File,
    /// As the process knows itself.
    pid: i32,
    owner: u32,
    /// In seconds since 1970. An older map is from another process with the same pid.
    started: u64,
    read_bytes: u64,
    names: RangeMap<u64, Arc<str>>,
}

impl PerfMap {
    pub fn of(pid: u32) -> Option<Self> {
        let process = procfs::process::Process::new(pid as i32).ok()?;
        let status = process.status().ok()?;
        Some(Self {
            root: open_root(pid).ok()?,
            pid: status.nspid.and_then(|pids| pids.last().copied()).unwrap_or(status.pid),
            owner: status.euid,
            started: procfs::boot_time_secs().ok()? + process.stat().ok()?.starttime / procfs::ticks_per_second(),
            read_bytes: 0,
            names: RangeMap::new(),
        })
    }

    /// Reads the map again if it has grown. Later lines win, since a JIT reuses addresses.
    pub(super) fn refresh(&mut self) -> Option<()> {
        let file = open_below(&self.root, format!("/tmp/perf-{}.map", self.pid).as_ref()).ok()?;
        let found = file.metadata().ok()?;
        if found.uid() != self.owner || (found.mtime() as u64) + 1 < self.started || found.len() == self.read_bytes {
            return None;
        }
        self.read_bytes = found.len();
        for line in BufReader::new(file.take(MAX_BYTES)).split(b'\n').map_while(Result::ok) {
            if let Some((span, name)) = parse(&String::from_utf8_lossy(&line)) {
                self.names.insert(span, name.into());
            }
        }
        Some(())
    }

    pub(super) fn frame(&self, address: u64) -> Option<Frame> {
        self.names.get(&address).map(|name| Frame::bare(FrameKind::Function, name.clone()))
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
}
