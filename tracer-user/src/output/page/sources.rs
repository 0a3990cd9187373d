//! The source files of own code, for `--embed-source`.

use std::io::{self, Read};

use anyhow::{Result, ensure};

use crate::host::caller::Caller;
use crate::host::file::open_regular;
use crate::metric::size;
use crate::output::text::printable;

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_BYTES: u64 = 16 << 20;

/// Without a caller, it reads nothing.
#[derive(Default)]
pub struct Sources<'a> {
    caller: Option<&'a Caller>,
    bytes: u64,
    /// Each with its cause.
    left_out: Vec<String>,
}

impl<'a> Sources<'a> {
    pub fn read_as(caller: Option<&'a Caller>) -> Self {
        Self { caller, ..Self::default() }
    }

    /// The target has chosen the path, and it may be none, as Python's `<string>`.
    pub(super) fn lines(&mut self, path: &str) -> Option<Vec<String>> {
        let caller = self.caller.filter(|_| !path.starts_with('<'))?;
        match caller.with_file_rights(|| self.read(path).map_err(io::Error::other)) {
            Ok(text) => Some(text.lines().map(|line| printable(&line.replace('\t', "    "))).collect()),
            Err(cause) => {
                self.left_out.push(format!("{path} ({cause})"));
                None
            }
        }
    }

    fn read(&mut self, path: &str) -> Result<String> {
        let found = std::fs::metadata(path)?;
        ensure!(found.is_file() && found.len() > 0, "it is empty, or no regular file");
        let mut bytes = Vec::new();
        let length = open_regular(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64;
        ensure!(length <= MAX_FILE_BYTES, "it is over {}", size(MAX_FILE_BYTES));
        ensure!(self.bytes + length <= MAX_BYTES, "the page has {} of source already", size(MAX_BYTES));
        ensure!(!bytes.contains(&0), "it is not text");
        self.bytes += length;
        Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
    }

    pub(super) fn warning(&self) -> Option<String> {
        let more =
            if self.left_out.len() > 1 { format!(" and {} more", self.left_out.len() - 1) } else { String::new() };
        Some(printable(&format!("Left out of the embedded source: {}{more}.", self.left_out.first()?)))
    }
}
