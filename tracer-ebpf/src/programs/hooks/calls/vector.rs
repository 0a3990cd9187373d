//! The pages that a read into a list of buffers has made resident without a fault.

use tracer_ebpf::arch::untagged;
use tracer_ebpf::record::{Call, call_flag, class, kind};

use crate::arch::UserRegisters;
use crate::base::kernel::{now, read_user_word, repeat};
use crate::base::ring;
use crate::tree::thread::Thread;

/// The kernel's own limit.
const MAX_BUFFERS: u64 = 1024;

struct List<'a> {
    thread: &'a Thread,
    start: u64,
    /// What has been read, and is in no record yet.
    bytes: u64,
    stack: u64,
}

/// Sends a record for each buffer that `bytes` reach. Each has all of the new pages, since any buffer may have them.
#[inline(always)]
pub fn send(thread: &Thread, user: &UserRegisters, bytes: u64, stack: u64) {
    let mut list = List { thread, start: user.syscall_argument::<1>(), bytes, stack };
    repeat(user.syscall_argument::<2>().min(MAX_BUFFERS) as u32, send_buffer, &mut list);
}

extern "C" fn send_buffer(index: u64, list: &mut List) -> u64 {
    let (thread, entry) = (list.thread, list.start + 16 * index);
    let (start, length) = (untagged(read_user_word(entry)), read_user_word(entry + 8).min(list.bytes));
    list.bytes -= length;
    ring::send(class::MAPPINGS, kind::CALL, call_flag::GOES_ON, thread.space.get(), |header| Call {
        header,
        time: now(),
        number: thread.populating_call.get() as u64,
        arguments: [0, start, 0, 0, 0, 0],
        result: length,
        file: 0,
        length: 0,
        file_pages: 0,
        stack: list.stack,
        populated_anon: thread.populated_anon.get(),
        populated_backed: thread.populated_backed.get(),
        populated_before: 0,
    });
    u64::from(list.bytes == 0)
}
