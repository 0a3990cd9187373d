//! Messages between tracer and a helper: JSON, after a length that may carry descriptors.

use std::fs::File;
use std::io::{IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;

use anyhow::{Result, ensure};
use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::metric::size;

/// For two descriptors.
const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(2));
const MAX_MESSAGE_BYTES: u64 = 256 << 20;

pub fn send(mut line: &UnixStream, message: &impl Serialize, descriptors: &[BorrowedFd]) -> Result<()> {
    let text = serde_json::to_vec(message)?;
    let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
    let mut control = SendAncillaryBuffer::new(&mut space);
    assert!(control.push(SendAncillaryMessage::ScmRights(descriptors)), "a message has room for its descriptors");
    let length = (text.len() as u64).to_ne_bytes();
    let parts = [IoSlice::new(&length), IoSlice::new(&text)];
    let sent = retry_on_intr(|| sendmsg(line, &parts, &mut control, SendFlags::NOSIGNAL))?;
    Ok(line.write_all(&text[sent - length.len()..])?)
}

/// It fails once the other side is gone. Descriptors that this process has no room for are left out.
pub fn receive<T: DeserializeOwned>(mut line: &UnixStream) -> Result<(T, Vec<File>)> {
    let (mut length, mut space) = ([0; 8], [MaybeUninit::uninit(); CONTROL_BYTES]);
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::CMSG_CLOEXEC;
    let received = retry_on_intr(|| recvmsg(line, &mut [IoSliceMut::new(&mut length)], &mut control, flags))?;
    line.read_exact(&mut length[received.bytes..])?;
    let length = u64::from_ne_bytes(length);
    ensure!(length <= MAX_MESSAGE_BYTES, "the answer takes more than {}", size(MAX_MESSAGE_BYTES));
    let mut text = vec![0; length as usize];
    line.read_exact(&mut text)?;
    let descriptors = control.drain().filter_map(|message| match message {
        RecvAncillaryMessage::ScmRights(descriptors) => Some(descriptors),
        _ => None,
    });
    Ok((serde_json::from_slice(&text)?, descriptors.flatten().map(File::from).collect()))
}
