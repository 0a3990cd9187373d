//! Counting what the tree's pipes and sockets hold.
//!
//! The kernel fills and empties them from other tasks and from interrupts, so no event tells whose they are. A process's
//! descriptors are gone through whenever one of its threads has moved enough data, and when the collector asks.

use tracer_ebpf::record::{Buffer, FEW_DESCRIPTORS, class, kind};

use crate::base::kernel::{Visit, current, field, now, page_size, read, repeat, setting, unpreempted};
use crate::base::ring;
use crate::base::shared::unknown_zero;
use crate::tree::space;
use crate::tree::thread::{self, Thread};

/// A count is due after this much traffic, and [`CALL_BYTES`] more for each descriptor, which bounds its cost.
const TRAFFIC_BYTES: u64 = 256 << 10;
/// The least that a call counts for: a message of one byte takes most of that.
const CALL_BYTES: u64 = 1 << 10;
/// Of a larger table, a part stands for the whole.
const MOST_DESCRIPTORS: u64 = 1 << 14;

const FILE_KIND: u16 = 0o170_000;
const PIPE: u16 = 0o010_000;
const SOCKET: u16 = 0o140_000;
const AF_UNIX: u16 = 1;
const LISTENING: u8 = 10;

#[inline(always)]
fn table_of(task: u64) -> u64 {
    field!(field!(task, task_files), files_table)
}

#[inline(always)]
pub fn note_traffic(thread: &Thread, bytes: u64) {
    let traffic = thread.traffic.get() + bytes.max(CALL_BYTES);
    thread.traffic.set(traffic);
    let descriptors = || u64::from(field!(table_of(current()), table_size, u32)).min(MOST_DESCRIPTORS);
    if traffic >= TRAFFIC_BYTES && traffic >= TRAFFIC_BYTES + descriptors() * CALL_BYTES {
        thread.traffic.set(0);
        count(table_of(current()), thread.mm.get());
    }
}

/// The collector runs it for every task.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
pub extern "C" fn count_buffers(visit: &Visit) -> i32 {
    let task = visit.task;
    if task != 0 && field!(task, task_pid, u32) == field!(task, task_tgid, u32) && table_of(task) != 0 {
        unpreempted(|| {
            if let Some(thread) = thread::of(task).filter(|thread| thread.is_member()) {
                count(table_of(task), thread.mm.get());
            }
        });
    }
    0
}

struct Count {
    files: u64,
    stride: u64,
    space: u64,
    found: u64,
    descriptors: u64,
}

/// The table can be replaced or freed meanwhile. It is only read, so that costs a wrong sample at most.
#[inline(never)]
fn count(table: u64, mm: u64) {
    let Some(space) = space::of(mm) else { return };
    let size = u64::from(field!(table, table_size, u32));
    // An odd one, since descriptors often come in pairs.
    let stride = size.div_ceil(MOST_DESCRIPTORS) | 1;
    let (files, zero) = (field!(table, table_files), unknown_zero());
    let mut count = Count { files, stride, space: space.id().into(), found: zero, descriptors: zero };
    repeat((size / stride) as u32, count_descriptor, &mut count);
    let descriptors = if count.descriptors > FEW_DESCRIPTORS { count.descriptors } else { 0 };
    if space.had_buffers.replace(count.found | descriptors) | count.found | descriptors != 0 {
        send(space.id(), 0, descriptors);
    }
}

extern "C" fn count_descriptor(index: u64, count: &mut Count) -> u64 {
    let file: u64 = read(count.files + 8 * index * count.stride);
    if file == 0 {
        return 0;
    }
    let (private, kind) = (field!(file, file_private), field!(field!(file, file_inode), inode_mode, u16) & FILE_KIND);
    if kind != PIPE && kind != SOCKET {
        return 0;
    }
    let bytes = unknown_zero() | if kind == PIPE { in_pipe(private) } else { in_socket(field!(private, socket_sock)) };
    count.descriptors += count.stride;
    // A pipe's two ends are not read at one moment.
    if (1..1 << 31).contains(&bytes) {
        count.found |= bytes;
        send(count.space as u32, private, bytes * count.stride);
    }
    0
}

#[inline(always)]
fn in_pipe(pipe: u64) -> u64 {
    u64::from(field!(pipe, pipe_head, u32).wrapping_sub(field!(pipe, pipe_tail, u32))) * page_size()
}

#[inline(always)]
fn in_socket(sock: u64) -> u64 {
    let bytes = u64::from(sent(sock).max(field!(sock, sock_queued, u32))) + u64::from(field!(sock, sock_received, u32));
    if setting!(layout.unix_peer) == 0 || field!(sock, sock_family, u16) != AF_UNIX {
        bytes
    } else if field!(sock, sock_state, u8) == LISTENING {
        // The first connection that is not accepted yet stands for all.
        let first = field!(field!(sock, sock_first_waiting), packet_sock);
        u64::from(field!(sock, sock_waiting, u32)) * from_closed_peer(first)
    } else {
        bytes + from_closed_peer(sock)
    }
}

/// The count of what is on its way starts at 1.
#[inline(always)]
fn sent(sock: u64) -> u32 {
    field!(sock, sock_sent, u32).saturating_sub(1)
}

/// What waits in a Unix socket counts for its sender, which may have been closed.
#[inline(always)]
fn from_closed_peer(sock: u64) -> u64 {
    let peer = field!(sock, unix_peer);
    if peer != 0 && field!(peer, sock_socket) == 0 { sent(peer).into() } else { 0 }
}

#[inline(always)]
fn send(space: u32, id: u64, bytes: u64) {
    let (counter, time) = (field!(current(), task_pid, u32).into(), now());
    ring::send(class::LEVELS, kind::BUFFER, 0, space, |header| Buffer { header, counter, time, id, bytes });
}
