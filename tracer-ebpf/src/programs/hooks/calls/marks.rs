//! The marks of phases.

use tracer_ebpf::call::Call;
use tracer_ebpf::mark::PREFIX;
use tracer_ebpf::record::{Mark, class, kind};

use crate::arch::UserRegisters;
use crate::base::calls::call;
use crate::base::failure::Failure;
use crate::base::kernel::{current_process, now, read_user_string, read_user_word};
use crate::base::totals::lose;
use crate::base::{ring, scratch};
use crate::tree::thread::Thread;

#[inline(always)]
fn agrees_at<const OFFSET: usize>(path: u64) -> bool {
    let word = const { u64::from_ne_bytes(*PREFIX.as_bytes().split_at(OFFSET).1.first_chunk().unwrap()) };
    read_user_word(path + OFFSET as u64) == word
}

/// For a call that has failed. The kernel has just read its path, so those pages are present.
#[inline(never)]
pub fn send_if_mark(thread: &Thread, user: &UserRegisters) {
    let Call::Access { name } = call(user.syscall() as u32) else { return };
    let (first, second) = (user.syscall_argument::<0>(), user.syscall_argument::<1>());
    let path = if name == 0 { first } else { second };
    if !(agrees_at::<0>(path) && agrees_at::<8>(path) && agrees_at::<{ PREFIX.len() - 8 }>(path)) {
        return;
    }
    let is_sent = scratch::with(|scratch| {
        let (mark, header) = (&mut scratch.mark, ring::header(kind::MARK, 0, thread.space.get()));
        mark.head = Mark { header, time: now(), process: current_process().into() };
        let length = read_user_string(&mut mark.tail, path + PREFIX.len() as u64);
        length <= 0 || mark.send(length as u64 - 1, ring::filled(1))
    });
    if is_sent != Some(true) {
        lose(class::LEVELS, Failure::MarkNotSent);
    }
}
