//! Keeping the kernel's return probes from harming a held thread that takes a signal.
//!
//! Such a probe replaces a return address by that of a trampoline, in a page that a fork does not get. Two things go
//! wrong when a signal interrupts the call:
//!
//! - The signal comes while the thread leaves the trampoline, and the handler forks. The child returns into nothing.
//! - The handler runs on a signal stack above the call's frame, and hits a return probe itself. The kernel takes the
//!   first call for abandoned and forgets its return address, and later kills the thread with SIGILL.
//!
//! A return address that a call has pushed is put back. One that starts in a register can be anywhere by then, and be
//! signed. So the thread is left to reach the trampoline, and is sent on from there in place of that signal.

use std::os::fd::{AsFd, OwnedFd};

use rustc_hash::FxHashMap;
use tracer_ebpf::arch::RETURN_ADDRESS_BYTES;
use tracer_ebpf::state::{Return, Returns};

use crate::capture::ebpf::sys::Visitor;
use crate::event::{Address, Span};
use crate::launch::tracee::Tracee;

/// A thread whose handler runs above calls that have yet to return.
#[derive(Clone)]
struct Exposed {
    signal_stack: Span,
    below: Vec<Return>,
    trampoline: Address,
}

/// A return that the kernel has forgotten, and that still leads to the trampoline.
#[derive(Clone, Copy)]
struct Stranded {
    call: Return,
    trampoline: Address,
}

pub struct ReturnGuard {
    /// The program `read_returns`.
    program: OwnedFd,
    exposed: FxHashMap<u32, Exposed>,
    stranded: FxHashMap<u32, Vec<Stranded>>,
}

impl ReturnGuard {
    pub fn new(program: OwnedFd) -> Self {
        Self { program, exposed: FxHashMap::default(), stranded: FxHashMap::default() }
    }

    fn read(&self, tracee: Tracee) -> Option<Returns> {
        Visitor::new(self.program.as_fd(), tracee.0).and_then(|visitor| visitor.read()).ok()
    }

    /// Returns whether the signal only says that a stranded return has come, and has been dealt with. A fork with no
    /// pending return has no trampoline, and gets SIGSEGV.
    pub fn rescue(&mut self, tracee: Tracee, signal: i32) -> bool {
        let stranded = self.stranded.get_mut(&tracee.0).filter(|_| matches!(signal, libc::SIGILL | libc::SIGSEGV));
        let Some((stranded, user)) = stranded.and_then(|it| Some((it, tracee.registers().ok()?))) else { return false };
        let arrived = stranded.extract_if(.., |it| (it.trampoline, it.call.slot) == (user.ip(), user.sp())).next();
        arrived.is_some_and(|it| tracee.set_registers(user.with_ip(it.call.address)).is_ok())
    }

    pub fn before_signal(&mut self, tracee: Tracee, signal: i32) {
        let Some((returns, user)) = self.read(tracee).zip(tracee.registers().ok()) else { return };
        // With these two the kernel says that the trampoline's call has failed.
        if !matches!(signal, libc::SIGILL | libc::SIGSYS)
            && let Some(left) = user.leave_trampoline(returns.trampoline, |address| tracee.word(address))
        {
            let _ = tracee.set_registers(left);
        }
        // An earlier signal that was ignored has run no handler, and so no system call has ended its entry.
        if self.exposed.get(&tracee.0).is_some_and(|exposed| !exposed.signal_stack.contains(&user.sp())) {
            self.exposed.remove(&tracee.0);
        }
        let signal_stack = returns.signal_stack..returns.signal_stack.saturating_add(returns.signal_stack_bytes);
        let below = Vec::from_iter(returns.pending.into_iter().filter(|it| (1..signal_stack.start).contains(&it.slot)));
        if !signal_stack.is_empty() && !below.is_empty() {
            self.exposed.entry(tracee.0).or_insert(Exposed { signal_stack, below, trampoline: returns.trampoline });
        }
    }

    /// Whether the thread is to stop at its system calls. The last of a handler's comes before the interrupted code goes on.
    pub fn watches(&self, thread: u32) -> bool {
        self.exposed.contains_key(&thread)
    }

    /// Whether the thread could die if it were let go now.
    pub fn needs_hold(&self, thread: u32) -> bool {
        self.watches(thread) || self.stranded.get(&thread).is_some_and(|stranded| !stranded.is_empty())
    }

    /// Deals with the return addresses that the kernel has forgotten, and returns whether there were any.
    pub fn at_call(&mut self, tracee: Tracee) -> bool {
        let Some((mut exposed, now)) = self.exposed.remove(&tracee.0).and_then(|it| Some((it, self.read(tracee)?)))
        else {
            return false;
        };
        let is_in_handler = tracee.registers().is_ok_and(|user| exposed.signal_stack.contains(&user.sp()));
        let mut mended = false;
        for lost in exposed.below.extract_if(.., |before| now.pending.iter().all(|known| known.slot != before.slot)) {
            if RETURN_ADDRESS_BYTES != 0 {
                // A call that has ended since has left something else there, or a word that nothing uses.
                mended |=
                    tracee.word(lost.slot) == Some(now.trampoline) && tracee.set_word(lost.slot, lost.address).is_ok();
            } else if is_in_handler {
                // A handler that has jumped out leaves its entry for good, and a tail call has two.
                let stranded = self.stranded.entry(tracee.0).or_default();
                stranded.retain(|earlier| earlier.call.slot != lost.slot);
                stranded.push(Stranded { call: lost, trampoline: exposed.trampoline });
                mended = true;
            }
        }
        if !exposed.below.is_empty() && is_in_handler {
            self.exposed.insert(tracee.0, exposed);
        }
        mended
    }

    /// A child that a handler has forked is in that handler too.
    pub fn fork(&mut self, creator: u32, child: u32) {
        if let Some(exposed) = self.exposed.get(&creator).cloned() {
            self.exposed.insert(child, exposed);
        }
        if let Some(stranded) = self.stranded.get(&creator).cloned() {
            self.stranded.insert(child, stranded);
        }
    }

    /// Likewise for one whose creator is only known to be one of some threads. It runs on that one's signal stack.
    pub fn early_fork(&mut self, may_be_creator: impl Fn(u32) -> bool, child: Tracee) {
        let is_its = |exposed: &Exposed| child.registers().is_ok_and(|user| exposed.signal_stack.contains(&user.sp()));
        if let Some((&creator, _)) =
            self.exposed.iter().find(|&(&thread, exposed)| may_be_creator(thread) && is_its(exposed))
        {
            self.fork(creator, child.0);
        }
        // Another thread's returns are on another stack, and so never come.
        let theirs = self.stranded.iter().filter(|&(&thread, _)| may_be_creator(thread));
        let stranded = Vec::from_iter(theirs.flat_map(|(_, stranded)| stranded).copied());
        self.stranded.insert(child.0, stranded);
    }

    pub fn forget(&mut self, thread: u32) {
        self.exposed.remove(&thread);
        self.stranded.remove(&thread);
    }
}
