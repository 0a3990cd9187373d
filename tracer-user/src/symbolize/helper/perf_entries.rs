//! The lines of a perf map.

use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use anyhow::{Result, ensure};
use rangemap::RangeMap;

use crate::binary::limits::clipped;
use crate::metric::size;

const MAX_BYTES: u64 = 256 << 20;
const MAX_LINE_BYTES: u64 = 64 << 10;

#[derive(Default)]
pub struct Entries {
    pub names: RangeMap<u64, Arc<str>>,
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
