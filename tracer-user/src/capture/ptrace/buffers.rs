//! What a process's pipes and sockets hold, asked of a brief copy of each descriptor.

use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::ioctl_fionread;
use rustix::net::{AddressFamily, sockopt};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::queue::Queue;
use crate::arch::PAGE;
use crate::event::{Doubt, Event, KernelEvent, SpaceId};
use crate::host::pace::Pace;

/// The room that `suggested_limit` leaves covers this many pipes and sockets of the usual size.
const MOST_UNSEEN: usize = 64;
/// Others can fill the buffers of a process that does not run.
const IDLE_PERIOD: Duration = Duration::from_secs(1);

/// Of one address space.
pub struct Buffers {
    pace: Pace,
    has_run: bool,
    had_any: bool,
}

impl Default for Buffers {
    fn default() -> Self {
        Self { pace: Pace::one_part_in(25), has_run: false, had_any: false }
    }
}

impl Buffers {
    /// `is_last` says that there may be no later chance.
    pub fn count_if_due(&mut self, space: SpaceId, pid: u32, has_run: bool, is_last: bool, events: &mut Queue) {
        self.has_run |= has_run;
        let period = if self.has_run || self.had_any { Duration::ZERO } else { IDLE_PERIOD };
        if !(self.pace.allows_every(period) || (is_last && self.has_run)) {
            return;
        }
        let (started, mut unseen, mut found) = (Instant::now(), 0, Vec::new());
        let process = Pid::from_raw(pid as i32).and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
        for entry in std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten() {
            let file = entry.path().metadata().ok().filter(|it| it.file_type().is_fifo() || it.file_type().is_socket());
            let Some((file, number)) = file.zip(entry.file_name().to_str().and_then(|name| name.parse().ok())) else {
                continue;
            };
            match process.as_ref().and_then(|process| pidfd_getfd(process, number, PidfdGetfdFlags::empty()).ok()) {
                Some(copy) if file.file_type().is_fifo() => found.push((file.ino(), in_pipe(&copy))),
                Some(copy) => found.push((file.ino(), in_socket(&copy))),
                None => unseen += usize::from(entry.path().exists()),
            }
        }
        found.retain(|&(_, bytes)| bytes > 0);
        if unseen > MOST_UNSEEN {
            events.send(Doubt::BuffersHidden.for_all());
        }
        if std::mem::replace(&mut self.had_any, !found.is_empty()) || self.had_any {
            events.send(Event::Kernel(KernelEvent::Buffers(space, found)));
        }
        self.has_run = false;
        self.pace.spent(started);
    }
}

fn in_pipe(pipe: &OwnedFd) -> u64 {
    ioctl_fionread(pipe).unwrap_or(0).next_multiple_of(PAGE)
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
    let mut watched = [PollFd::new(socket, PollFlags::empty())];
    let is_orphan = sockopt::socket_domain(socket) == Ok(AddressFamily::UNIX)
        && poll(&mut watched, Some(&Timespec::default())).is_ok()
        && watched[0].revents().contains(PollFlags::HUP);
    received + sent.max(queued) + if is_orphan { ioctl_fionread(socket).unwrap_or(0) } else { 0 }
}
