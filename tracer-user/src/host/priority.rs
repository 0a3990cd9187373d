//! Which of tracer's threads run ahead of the target. Only one that drains the ring does: if it falls behind, events are lost.

use std::thread::JoinHandle;

use nix::sys::signal::{SigSet, SigmaskHow};
use rustix::process::{getpid, getpriority_process, setpriority_process};

/// Nine times an ordinary thread's share of a CPU. At -20, a kernel thread with nice 19, such as `khugepaged`, can wait 20 s
/// behind a busy collector, with the target's locks held.
const FAVOURED: i32 = -10;
/// The least lead over a command that has inherited a raised priority from tracer.
const STEPS_AHEAD: i32 = 5;

/// The calling thread has another priority until this is dropped. Without the right to raise it, nothing changes.
pub struct Priority {
    before: i32,
}

impl Priority {
    pub fn favoured() -> Self {
        // The kernel stops at -20.
        Self::set(FAVOURED.min(main_threads_nice() - STEPS_AHEAD))
    }

    /// That of the main thread, which is the one that commands inherit.
    pub fn ordinary() -> Self {
        Self::set(main_threads_nice())
    }

    fn set(nice: i32) -> Self {
        let before = getpriority_process(None).unwrap_or(0);
        let _ = setpriority_process(None, nice);
        Self { before }
    }
}

impl Drop for Priority {
    fn drop(&mut self) {
        let _ = setpriority_process(None, self.before);
    }
}

/// On Linux a process's id names its main thread, and none the calling one.
fn main_threads_nice() -> i32 {
    getpriority_process(Some(getpid())).unwrap_or(0)
}

/// Starts a thread that takes no signals, and that has the ordinary priority whichever thread starts it.
pub fn spawn_background(name: &str, work: impl FnOnce() + Send + 'static) -> std::io::Result<JoinHandle<()>> {
    let (mask, _priority) = (SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?, Priority::ordinary());
    let thread = std::thread::Builder::new().name(name.into()).spawn(work);
    mask.thread_set_mask()?;
    thread
}
