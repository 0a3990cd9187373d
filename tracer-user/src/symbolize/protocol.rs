//! What tracer and its naming helper say to each other: JSON, after a length that may carry descriptors.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::host::line;
use crate::metric::size;

/// For all files together, as address space.
pub const MAX_MEMORY_BYTES: u64 = 2 << 30;
const MAX_MESSAGE_BYTES: u64 = 256 << 20;
/// Where gdb looks for debug files.
pub const DEBUG_FOLDER: &str = "/usr/lib/debug";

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

pub fn send(mut socket: &UnixStream, message: &impl Serialize, files: &[BorrowedFd]) -> Result<()> {
    let text = serde_json::to_vec(message)?;
    line::send(socket, text.len() as u64, files)?;
    Ok(socket.write_all(&text)?)
}

pub fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> Result<(T, Vec<File>)> {
    let (length, files) = line::receive(socket)?;
    ensure!(length <= MAX_MESSAGE_BYTES, "its names take more than {}", size(MAX_MESSAGE_BYTES));
    let mut text = vec![0; length as usize];
    socket.read_exact(&mut text)?;
    Ok((serde_json::from_slice(&text)?, files.into_iter().map(File::from).collect()))
}
