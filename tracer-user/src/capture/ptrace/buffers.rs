//! What the tree's pipes and sockets hold, asked of a brief copy of each descriptor.
//!
//! A pipe is only polled. Asking for its contents takes a lock that a waiting `splice` holds, which would hang the job.

use std::fs::DirEntry;
use std::io::ErrorKind;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{OFlags, fcntl_getfl};
use rustix::io::ioctl_fionread;
use rustix::net::{AddressFamily, sockopt};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use tracer_ebpf::record::FEW_DESCRIPTORS;

use super::counters::Status;
use super::queue::Queue;
use crate::arch::page_size;
use crate::event::{Doubt, Event, KernelEvent, SpaceId};
use crate::host::pace::Pace;

/// What a pipe and a socket hold when they are full, unless they have been resized.
const PIPE_PAGES: u64 = 16;
const SOCKET_BYTES: u64 = 208 << 10;
/// The most that any user may make a pipe hold.
const LARGE_PIPE_BYTES: u64 = 1 << 20;
/// The room that `suggested_limit` leaves.
const MOST_UNSEEN_BYTES: u64 = 12 << 20;
const MOST_HIDDEN_BYTES: u64 = MOST_UNSEEN_BYTES / 3;
/// In place of an inode, for the connections that are not accepted yet.
const WAITING: u64 = 0;
/// Others can fill the buffers of a process that does not run.
const IDLE_PERIOD: Duration = Duration::from_secs(1);

/// Of one address space.
pub struct Count {
    pace: Pace,
    pub has_run: bool,
    had_any: bool,
    /// By inode, what may be in those that could not be measured.
    unseen: Vec<(u64, u64)>,
    /// All that it has written, to any kind of descriptor.
    pub written_bytes: u64,
}

impl Default for Count {
    fn default() -> Self {
        Self { pace: Pace::one_part_in(25), has_run: false, had_any: false, unseen: Vec::new(), written_bytes: 0 }
    }
}

impl Count {
    /// `is_last` says that there may be no later chance.
    pub fn is_due(&self, is_last: bool) -> bool {
        let period = if self.has_run || self.had_any { Duration::ZERO } else { IDLE_PERIOD };
        self.pace.allows_every(period) || (is_last && self.has_run)
    }
}

#[derive(Default)]
pub struct Buffers {
    /// By inode, of the pipes that the tree has resized.
    sizes: FxHashMap<u64, u64>,
    /// The tree was running before, so any pipe may have been resized.
    pub is_late: bool,
}

impl Buffers {
    pub fn note_size(&mut self, pipe: &Path, bytes: u64) {
        self.sizes.extend(pipe.metadata().map(|found| (found.ino(), bytes)));
    }

    /// A copy that outlasted the process's `close` would leave it in an epoll set. `may_copy` says that each thread stops
    /// after any call, and waits until this returns.
    pub fn count(
        &self,
        count: &mut Count,
        space: SpaceId,
        [pid, thread]: [u32; 2],
        may_copy: bool,
        events: &mut Queue,
    ) {
        let (started, mut found, mut is_in_our_network_class) = (Instant::now(), Vec::new(), None);
        let process =
            Pid::from_raw(pid as i32).filter(|_| may_copy).and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
        let copy = |number| pidfd_getfd(process.as_ref()?, number, PidfdGetfdFlags::empty()).ok();
        count.unseen.clear();
        let listing = std::fs::read_dir(format!("/proc/{thread}/fd"));
        if listing.as_ref().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
            doubt_hidden(count, thread, may_copy, events);
        }
        let links = Vec::from_iter(listing.into_iter().flatten().flatten().filter_map(pipe_or_socket));
        for &(number, is_pipe, inode) in &links {
            let size = self.sizes.get(&inode).copied();
            let bytes = if is_pipe {
                copy(number).map(|pipe| in_pipe(&pipe, size))
            } else {
                let is_harmless = *is_in_our_network_class.get_or_insert_with(|| has_our_network_class(pid));
                let socket = is_harmless.then(|| copy(number)).flatten();
                if socket.as_ref().is_some_and(keeps_connections_waiting) {
                    count.unseen.push((WAITING, waiting_connections(thread) * SOCKET_BYTES));
                }
                socket.map(|socket| in_socket(&socket))
            };
            match bytes {
                None => count
                    .unseen
                    .push((inode, size.unwrap_or(if is_pipe { PIPE_PAGES * page_size() } else { SOCKET_BYTES }))),
                Some(0) => {}
                Some(bytes) => {
                    found.push((inode, bytes));
                    count
                        .unseen
                        .extend((is_pipe && self.is_late && size.is_none()).then_some((inode, LARGE_PIPE_BYTES)));
                }
            }
        }
        let descriptors = Some(links.len() as u64).filter(|&open| open > FEW_DESCRIPTORS);
        if std::mem::replace(&mut count.had_any, !found.is_empty() || descriptors.is_some()) || count.had_any {
            events.send(Event::Kernel(KernelEvent::Buffers(space, found)));
            events.send(Event::Kernel(KernelEvent::Descriptors(space, descriptors.unwrap_or(0))));
        }
        count.has_run = false;
        count.pace.spent(started);
    }
}

pub fn doubt_unseen<'a>(counts: impl Iterator<Item = &'a Count>, events: &mut Queue) {
    let unseen = FxHashMap::from_iter(counts.flat_map(|count| count.unseen.iter().copied()));
    if unseen.values().sum::<u64>() > MOST_UNSEEN_BYTES {
        events.send(Doubt::BuffersHidden.for_all());
    }
}

/// A process that is not dumpable shows none of its files. All that it has written or locked may then be in memory.
fn doubt_hidden(count: &Count, thread: u32, sees_writes: bool, events: &mut Queue) {
    // A thread that has given up its memory is refused too.
    let Some(locked_kibibytes) = Status::read(thread).and_then(|status| status.number("VmLck:")) else { return };
    if count.written_bytes.saturating_add(locked_kibibytes << 10) > MOST_HIDDEN_BYTES {
        events.send(Doubt::FilesHidden { are_large: true }.for_all());
    } else if !sees_writes {
        events.send(Doubt::FilesHidden { are_large: false }.for_all());
    }
}

/// Its number, whether it is a pipe and not a socket, and its inode. Only the link is read: a file may be slow.
fn pipe_or_socket(entry: DirEntry) -> Option<(i32, bool, u64)> {
    let link = entry.path().read_link().ok()?;
    let (kind, inode) =
        link.to_str()?.strip_suffix(']')?.split_once(":[").filter(|(kind, _)| ["pipe", "socket"].contains(kind))?;
    Some((entry.file_name().to_str()?.parse().ok()?, kind == "pipe", inode.parse().ok()?))
}

/// What a TCP connection receives before it is accepted is not charged to the job.
fn keeps_connections_waiting(socket: &OwnedFd) -> bool {
    sockopt::socket_acceptconn(socket) == Ok(true)
        && sockopt::socket_domain(socket) == Ok(AddressFamily::UNIX)
        && state(socket).contains(PollFlags::IN)
}

/// On all Unix sockets of the thread's network namespace.
fn waiting_connections(thread: u32) -> u64 {
    const CONNECTING: &[u8] = b"02";
    let table = std::fs::read(format!("/proc/{thread}/net/unix")).unwrap_or_default();
    let states = table.split(|&letter| letter == b'\n').filter_map(|line| line.split(|&letter| letter == b' ').nth(5));
    states.filter(|&state| state == CONNECTING).count() as u64
}

/// The kernel moves a socket into the `net_cls` and `net_prio` cgroups of whoever copies it.
fn has_our_network_class(pid: u32) -> bool {
    let classes = |pid: u32| {
        let groups = std::fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap_or_default();
        Vec::from_iter(groups.lines().filter(|line| line.contains("net_")).map(String::from))
    };
    classes(pid) == classes(std::process::id())
}

fn state(descriptor: &OwnedFd) -> PollFlags {
    let mut watched = [PollFd::new(descriptor, PollFlags::IN | PollFlags::OUT)];
    poll(&mut watched, Some(&Timespec::default())).map_or(PollFlags::OUT, |_| watched[0].revents())
}

/// Its size, if it is full. A reader cannot tell that, so there any data counts in full once it may be much.
fn in_pipe(pipe: &OwnedFd, size: Option<u64>) -> u64 {
    let state = state(pipe);
    let is_full = if fcntl_getfl(pipe).is_ok_and(|flags| flags.contains(OFlags::WRONLY)) {
        !state.contains(PollFlags::OUT)
    } else {
        state.contains(PollFlags::IN) && (size.is_some() || state.contains(PollFlags::HUP))
    };
    if is_full { size.unwrap_or(PIPE_PAGES * page_size()) } else { 0 }
}

fn in_socket(socket: &OwnedFd) -> u64 {
    const SO_MEMINFO: i32 = 55;
    let mut counts = [0u32; 6];
    let mut length = size_of_val(&counts) as u32;
    // SAFETY: the kernel writes no more than the length that it is given.
    unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, SO_MEMINFO, counts.as_mut_ptr().cast(), &mut length)
    };
    let [received, _, sent, _, _, queued] = counts.map(u64::from);
    // What waits in a Unix socket counts for its sender, which may have been closed.
    let is_orphan = sockopt::socket_domain(socket) == Ok(AddressFamily::UNIX) && state(socket).contains(PollFlags::HUP);
    received + sent.max(queued) + if is_orphan { ioctl_fionread(socket).unwrap_or(0) } else { 0 }
}
