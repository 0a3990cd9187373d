//! The process that makes and closes tracer's links.
//!
//! A thread that is being killed cannot change a target's code, and the kernel then leaks the probes that it was placing
//! or removing. So the keeper makes each link, and closes it last: on request, or once tracer is gone. That also spares
//! tracer the wait for the kernel's grace periods.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use anyhow::Result;
use nix::sys::signal::SigSet;
use serde::{Deserialize, Serialize};

use super::closers::Closers;
use super::links::Order;
use crate::host::{helper, line};

#[derive(Serialize, Deserialize)]
enum Request<O> {
    /// It comes with the program and the file. The reply is a [`Made`].
    Make(u64, O),
    Close(u64),
    /// It comes with a pipe, which is closed once no link is being closed.
    Wait,
    /// It comes with a link to a tracepoint. Those are closed one at a time: each close keeps perf locked for a grace
    /// period, and the next trace would wait for all that had queued.
    KeepUntilTheEnd,
}

/// It comes with a copy of the link, or holds an error's number.
type Made = Result<(), i32>;

pub struct Link {
    number: u64,
    /// tracer's own copy keeps the probes in place should the keeper be killed.
    copy: Option<OwnedFd>,
}

/// tracer's side. If the keeper is gone, tracer is left to make and close its links itself.
pub struct Keeper {
    /// `None` for a trace that makes no such links.
    line: Option<UnixStream>,
    links_made: u64,
}

impl Keeper {
    pub fn new(is_needed: bool) -> Result<Self> {
        Ok(Self {
            line: is_needed.then(|| helper::start("link-keeper")).transpose()?.map(|helper| helper.line),
            links_made: 0,
        })
    }

    pub fn make(&mut self, order: &Order, program: BorrowedFd, file: &File) -> io::Result<Link> {
        self.links_made += 1;
        let asked = self.send(Request::Make(self.links_made, order), &[program, file.as_fd()]);
        let copy = match asked.and_then(|socket| line::receive::<Made>(socket).ok()) {
            Some((made, mut copy)) => {
                made.map(|()| copy.pop().map(Into::into)).map_err(io::Error::from_raw_os_error)?
            }
            None => Some(order.make(program, file)?),
        };
        Ok(Link { number: self.links_made, copy })
    }

    /// Returns tracer's own copy, which is to be dropped before this.
    pub fn keep_until_the_end(&self, link: OwnedFd) -> OwnedFd {
        self.send(Request::KeepUntilTheEnd, &[link.as_fd()]);
        link
    }

    /// Starts to close it.
    pub fn close(&self, Link { number, copy }: Link) {
        drop(copy);
        self.send(Request::Close(number), &[]);
    }

    /// Returns a function that waits until every link is closed that was to be by now.
    pub fn closing(&self) -> impl FnOnce() + use<> {
        let pipe = io::pipe().ok().map(|(reader, writer)| {
            self.send(Request::Wait, &[writer.as_fd()]);
            reader
        });
        || drop(pipe.map(|mut pipe| pipe.read_exact(&mut [0])))
    }

    /// Returns the line, if the request has gone out.
    fn send(&self, request: Request<&Order>, descriptors: &[BorrowedFd]) -> Option<&UnixStream> {
        self.line.as_ref().filter(|socket| line::send(socket, &request, descriptors).is_ok())
    }
}

/// The keeper's side. It returns when tracer is gone and every link is closed.
pub fn keep_links() -> Result<()> {
    SigSet::all().thread_block()?;
    let (socket, closers) = (helper::enter(c"link-keeper")?, Closers::default());
    std::thread::scope(|scope| {
        let (mut links, mut last) = (HashMap::new(), Vec::new());
        while let Ok((request, files)) = line::receive(&socket) {
            match request {
                Request::Make(number, order) => links.extend(make(&order, &files, &socket).map(|link| (number, link))),
                Request::Close(number) => links.remove(&number).into_iter().for_each(|link| closers.close(scope, link)),
                Request::Wait => closers.wait_for_all(),
                Request::KeepUntilTheEnd => last.extend(files),
            }
        }
        links.into_values().for_each(|link| closers.close(scope, link));
    });
    Ok(())
}

fn make(order: &Order, files: &[File], socket: &UnixStream) -> Option<OwnedFd> {
    let link = match files {
        [program, file] => order.make(program.as_fd(), file).map_err(|error| error.raw_os_error().unwrap_or(libc::EIO)),
        _ => Err(libc::EMFILE),
    };
    let made: Made = link.as_ref().map(drop).map_err(|&error| error);
    // A tracer that is gone shows at the next request.
    let _ = line::send(socket, &made, link.as_ref().ok().map(AsFd::as_fd).as_slice());
    link.ok()
}
