//! What every file of results has in common: a limit on its size, and for JSON a format and a version.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::metric::size;

/// For a JSON report, and for a recording both packed and unpacked.
pub(super) const MAX_BYTES: u64 = 1 << 30;

pub(super) fn too_large(bytes: u64) -> String {
    format!("it holds {}, and the limit is {}; trace a smaller part of the job", size(bytes), size(MAX_BYTES))
}

/// An error names the file.
pub(super) fn read<T>(path: &Path, decode: impl FnOnce(File) -> Result<T>) -> Result<T> {
    let read = || {
        let file = File::open(path)?;
        let bytes = file.metadata()?.len();
        ensure!(bytes <= MAX_BYTES, too_large(bytes));
        decode(file)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// The text of a JSON object. Anything else is refused by its start, as `foreign`.
pub(super) fn read_json(mut input: impl Read, foreign: &'static str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.by_ref().take(4096).read_to_end(&mut bytes)?;
    ensure!(!bytes.is_empty(), "it is empty; the run that was to write it may have failed");
    let is_utf16 = bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff");
    ensure!(!is_utf16, "it is UTF-16 text; save it as UTF-8");
    let mut bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec();
    ensure!(bytes.trim_ascii_start().starts_with(b"{"), foreign);
    input.take(MAX_BYTES).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, too_large(bytes.len() as u64));
    Ok(bytes)
}

/// The format and the version, which a document of any version has.
pub(super) fn kind_of(json: &[u8]) -> Result<(serde_json::Value, u64)> {
    #[derive(Deserialize)]
    struct Kind {
        #[serde(default)]
        format: serde_json::Value,
        #[serde(default)]
        version: serde_json::Value,
    }
    let Kind { format, version } = serde_json::from_slice(json).context("it is not valid JSON")?;
    Ok((format, version.as_u64().unwrap_or(0)))
}
