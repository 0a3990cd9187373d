//! The process that closes tracer's links.
//!
//! A thread that is being killed cannot take a probe out of a target's code, and the kernel then leaks the probe. So
//! tracer never closes a link last: the keeper has a copy of each, and closes it on request or once tracer is gone.
//! That also spares tracer the wait for the kernel's grace periods.

use std::collections::HashMap;
use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Condvar, Mutex};
use std::thread::Scope;

use anyhow::Result;
use nix::sys::signal::SigSet;

use crate::host::{helper, line};

/// Closing a link waits for a grace period, and many threads wait for the same one. Beyond this many, tracer waits.
const MAX_CLOSERS: usize = 128;
/// A message is a link's number: with the link to keep it, and without to close it. This one comes with a pipe, which is
/// closed once no link is being closed.
const WAIT: u64 = 0;
/// This one comes with a link to a tracepoint, which stays until the end. Those are closed one at a time: each close
/// keeps perf locked for a grace period, and the next trace would wait for all that had queued.
const UNTIL_THE_END: u64 = u64::MAX;

/// tracer's own copy keeps the probes in place should the keeper be killed.
pub struct Link {
    number: u64,
    copy: OwnedFd,
}

/// tracer's side. If the keeper is gone, tracer is left to close its links itself.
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

    pub fn keep(&mut self, link: OwnedFd) -> Link {
        self.links_made += 1;
        self.send(self.links_made, &[link.as_fd()]);
        Link { number: self.links_made, copy: link }
    }

    /// Returns tracer's own copy, which is to be dropped before this.
    pub fn keep_until_the_end(&self, link: OwnedFd) -> OwnedFd {
        self.send(UNTIL_THE_END, &[link.as_fd()]);
        link
    }

    /// Starts to close it.
    pub fn close(&self, Link { number, copy }: Link) {
        drop(copy);
        self.send(number, &[]);
    }

    /// Returns a function that waits until every link is closed that was to be by now.
    pub fn closing(&self) -> impl FnOnce() + use<> {
        let pipe = std::io::pipe().ok().map(|(reader, writer)| {
            self.send(WAIT, &[writer.as_fd()]);
            reader
        });
        || drop(pipe.map(|mut pipe| pipe.read_exact(&mut [0])))
    }

    fn send(&self, number: u64, descriptors: &[BorrowedFd]) {
        self.line.iter().for_each(|socket| _ = line::send(socket, number, descriptors));
    }
}

/// The keeper's side. It returns when tracer is gone and every link is closed.
pub fn keep_links() -> Result<()> {
    SigSet::all().thread_block()?;
    helper::enter(c"link-keeper")?;
    let (socket, closers) = (std::io::stdin(), Closers::default());
    std::thread::scope(|scope| {
        let (mut links, mut last) = (HashMap::new(), Vec::new());
        while let Ok((number, mut descriptors)) = line::receive(&socket) {
            match (number, descriptors.pop()) {
                (WAIT, _pipe) => closers.wait_for_fewer_than(1),
                (UNTIL_THE_END, link) => last.push(link),
                (number, Some(link)) => drop(links.insert(number, link)),
                (number, None) => links.remove(&number).into_iter().for_each(|link| closers.close(scope, link)),
            }
        }
        links.into_values().for_each(|link| closers.close(scope, link));
    });
    Ok(())
}

#[derive(Default)]
struct Closers {
    at_work: Mutex<usize>,
    one_done: Condvar,
}

impl Closers {
    fn close<'a>(&'a self, scope: &'a Scope<'a, '_>, link: OwnedFd) {
        self.wait_for_fewer_than(MAX_CLOSERS);
        self.count(1);
        let close = move || {
            drop(link);
            self.count(-1);
        };
        // With no thread to be had, the link is closed here, as the closure is dropped.
        if std::thread::Builder::new().stack_size(64 << 10).spawn_scoped(scope, close).is_err() {
            self.count(-1);
        }
    }

    fn count(&self, change: isize) {
        let mut at_work = self.at_work.lock().expect("no thread panics with the lock");
        *at_work = at_work.strict_add_signed(change);
        self.one_done.notify_all();
    }

    fn wait_for_fewer_than(&self, limit: usize) {
        let at_work = self.at_work.lock().expect("no thread panics with the lock");
        drop(self.one_done.wait_while(at_work, |at_work| *at_work >= limit));
    }
}
