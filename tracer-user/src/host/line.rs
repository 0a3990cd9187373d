//! Messages between tracer and a helper: a number, and the descriptors that go with it.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};

/// For two descriptors.
const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(2));

pub fn send(line: impl AsFd, number: u64, descriptors: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
    let mut control = SendAncillaryBuffer::new(&mut space);
    assert!(control.push(SendAncillaryMessage::ScmRights(descriptors)), "a message has room for its descriptors");
    retry_on_intr(|| sendmsg(&line, &[IoSlice::new(&number.to_ne_bytes())], &mut control, SendFlags::NOSIGNAL))?;
    Ok(())
}

/// It fails once the other side is gone.
pub fn receive(line: impl AsFd) -> io::Result<(u64, Vec<OwnedFd>)> {
    let (mut number, mut space) = ([0; 8], [MaybeUninit::uninit(); CONTROL_BYTES]);
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::CMSG_CLOEXEC;
    if retry_on_intr(|| recvmsg(&line, &mut [IoSliceMut::new(&mut number)], &mut control, flags))?.bytes < number.len()
    {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let descriptors = control.drain().filter_map(|message| match message {
        RecvAncillaryMessage::ScmRights(descriptors) => Some(descriptors),
        _ => None,
    });
    Ok((u64::from_ne_bytes(number), descriptors.flatten().collect()))
}
