//! What tracer and its naming helper say to each other.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::binary::elf::hex;

/// For all files together, as address space.
pub const MAX_MEMORY_BYTES: u64 = 2 << 30;
/// Where gdb looks for debug files.
pub const DEBUG_FOLDER: &str = "/usr/lib/debug";
/// How many files can answer one [`Reply::Open`].
pub const MAX_CANDIDATES: usize = 2;

/// The path by which the helper asks for the debug file of a build.
pub fn by_build_id(id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = id.split_first()?;
    Some(format!("{DEBUG_FOLDER}/.build-id/{first:02x}/{}.debug", hex(rest)).into())
}

/// The id in such a path, in hexadecimal.
pub fn build_id_in(path: &Path) -> Option<String> {
    let id = path.to_str()?.strip_prefix(DEBUG_FOLDER)?.strip_prefix("/.build-id/")?.strip_suffix(".debug")?;
    Some(id.replace('/', "")).filter(|id| id.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

/// It comes with its file. The helper reads that once for each `key`.
#[derive(Serialize, Deserialize)]
pub struct Question {
    pub key: u32,
    pub kind: Kind,
    /// For a binary, ELF addresses.
    pub addresses: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
pub enum Kind {
    Binary {
        path: Arc<str>,
        is_glibc: bool,
        with_dwarf: bool,
    },
    /// It is read again whenever it has another length.
    PerfMap,
}

/// One function at an address.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Described {
    pub name: Option<Arc<str>>,
    pub source: Option<(Arc<str>, u32)>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Part {
    Symbols,
    Dwarf,
    /// What `.dwo` and `.dwp` files hold.
    SplitDwarf,
    /// Of a perf map.
    Rest,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    /// The helper can open nothing. It gets the files that this path can mean, in a message that is otherwise empty.
    Open(Vec<u8>),
    /// With the error.
    LeftOut(Part, String),
    /// For each address, its function and then those that are inlined there. This ends the answer.
    Found(Vec<Vec<Described>>),
}
