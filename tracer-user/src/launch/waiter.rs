//! The thread that waits for the command, and for every thread that is under ptrace.

use std::os::unix::thread::JoinHandleExt;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::tracee::{Stop, Tracee};

/// Decides what happens at ptrace stops. The kernel ties tracees to one thread, so all its calls come from that one.
pub trait Supervisor: Send {
    fn seize(&mut self, root: u32) -> Result<()>;
    /// It must resume the tracee.
    fn stopped(&mut self, tracee: Tracee, stop: Stop);
    fn ended(&mut self, thread: u32);
}

/// What has happened to the command's first process.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    Stopped(i32),
    Continued,
    /// With the status from `wait`.
    Ended(i32),
}

/// Interrupts the waiter's `wait`. It is ignored by default, so catching it changes nothing else.
const WAKE_UP: Signal = Signal::SIGURG;

/// Waking a CPU takes longer than a stop does, so while stops come this close together the waiter does not sleep.
const BRISK: Duration = Duration::from_micros(100);

pub struct Watch {
    progress: UnboundedReceiver<Progress>,
    thread: JoinHandle<()>,
}

impl Watch {
    pub async fn recv(&mut self) -> Option<Progress> {
        self.progress.recv().await
    }

    /// Ends the thread before the root has ended, which lets go of every tracee.
    pub fn end(mut self) {
        extern "C" fn do_nothing(_: i32) {}
        self.progress.close();
        // SAFETY: the handler does nothing.
        let _ = unsafe {
            sigaction(WAKE_UP, &SigAction::new(SigHandler::Handler(do_nothing), SaFlags::empty(), SigSet::empty()))
        };
        // A signal that comes just before the thread waits is of no use, so it is repeated.
        while !self.thread.is_finished() {
            // SAFETY: the thread has not been joined, so its handle is valid.
            unsafe { libc::pthread_kill(self.thread.as_pthread_t(), WAKE_UP as i32) };
            std::thread::sleep(Duration::from_millis(1));
        }
        let _ = self.thread.join();
    }
}

/// Returns once the supervisor has seized the root, with whether it could. The thread ends when the root does, and
/// the kernel then lets go of whatever it still traces.
pub fn watch(root: u32, mut supervisor: Option<Box<dyn Supervisor>>) -> Result<(Watch, Result<()>)> {
    let (progress, receiver) = unbounded_channel();
    let (ready, seized) = std::sync::mpsc::channel();
    let work = move || {
        let outcome = supervisor.as_mut().map_or(Ok(()), |supervisor| supervisor.seize(root));
        supervisor = supervisor.filter(|_| outcome.is_ok());
        let _ = ready.send(outcome);
        let _ = SigSet::from(WAKE_UP).thread_unblock();
        let which = supervisor.is_none().then_some(root);
        let has_spare_cpu = which.is_none() && std::thread::available_parallelism().is_ok_and(|cpus| cpus.get() > 1);
        let (mut idle_since, mut is_brisk) = (Instant::now(), false);
        while !progress.is_closed() {
            let (thread, status) = match wait(which, is_brisk && idle_since.elapsed() < BRISK) {
                Ok(change) => change,
                Err(Errno::EINTR) => continue,
                Err(_) => break,
            };
            is_brisk = has_spare_cpu && idle_since.elapsed() < BRISK;
            let change = handle(supervisor.as_deref_mut(), thread, status).filter(|_| thread == root);
            if change.is_some_and(|change| progress.send(change).is_err() || matches!(change, Progress::Ended(_))) {
                break;
            }
            idle_since = Instant::now();
        }
    };
    let thread = std::thread::Builder::new().name("waiter".into()).spawn(work).context("cannot start a thread")?;
    Ok((Watch { progress: receiver, thread }, seized.recv()?))
}

/// A tracee's stop for a signal stays unreported to the kernel until the tracee is resumed. Otherwise the signal would
/// be dropped, should tracer die meanwhile.
fn wait(which: Option<u32>, polls: bool) -> nix::Result<(u32, i32)> {
    let mut status = 0;
    let mut take = |thread: u32, flags: i32| {
        // SAFETY: the status is a valid place to write.
        let taken = unsafe { libc::waitpid(thread as i32, &mut status, libc::__WALL | libc::WUNTRACED | flags) };
        Errno::result(taken).map(|taken| (taken as u32, status))
    };
    // Only one waiter learns that a process has continued, and for a tracee that must be its parent.
    if let Some(child) = which {
        return take(child, libc::WCONTINUED);
    }
    let flags = libc::__WALL | libc::WEXITED | libc::WSTOPPED | libc::WNOWAIT | if polls { libc::WNOHANG } else { 0 };
    // SAFETY: the details are plain integers, and `waitid` fills in those that are read.
    let (code, thread, signal) = unsafe {
        let mut details: libc::siginfo_t = std::mem::zeroed();
        Errno::result(libc::waitid(libc::P_ALL, 0, &mut details, flags))?;
        (details.si_code, details.si_pid() as u32, details.si_status())
    };
    if thread == 0 {
        // The tracee may be waiting for this very CPU.
        std::thread::yield_now();
        return Err(Errno::EINTR);
    }
    if code == libc::CLD_TRAPPED && signal >> 8 == 0 {
        return Ok((thread, libc::W_STOPCODE(signal)));
    }
    // The change is gone if the thread has been continued or killed since, or is a helper that has been reaped.
    take(thread, libc::WNOHANG).ok().filter(|&(taken, _)| taken != 0).ok_or(Errno::EINTR)
}

fn handle(supervisor: Option<&mut (dyn Supervisor + 'static)>, thread: u32, status: i32) -> Option<Progress> {
    if libc::WIFCONTINUED(status) {
        return Some(Progress::Continued);
    }
    if !libc::WIFSTOPPED(status) {
        supervisor.into_iter().for_each(|supervisor| supervisor.ended(thread));
        return Some(Progress::Ended(status));
    }
    let (tracee, stop) = (Tracee(thread), Tracee(thread).stop(status));
    // A child that is not traced reports its job-control stops as if they were signals.
    let is_traced = || !matches!(stop, Stop::Signal(_)) || tracee.signal_code().is_ok();
    let Some(supervisor) = supervisor.filter(|_| is_traced()) else {
        return Some(Progress::Stopped(libc::WSTOPSIG(status)));
    };
    supervisor.stopped(tracee, stop);
    match stop {
        Stop::Group(signal) => Some(Progress::Stopped(signal)),
        Stop::Trap => Some(Progress::Continued),
        _ => None,
    }
}
