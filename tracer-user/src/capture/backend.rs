//! What the collector needs from a producer of events, and the choice of one.

use std::os::fd::BorrowedFd;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::ebpf::Ebpf;
use super::launch::Waiting;
use super::members::Members;
use super::ptrace::Ptrace;
use super::waiter::Watch;
use super::{Notes, Options, rights};
use crate::event::Counter;
use crate::model::{Model, Sharing};
use crate::profile::{self, Blame, Mode, ProbeCost};
use crate::symbols::{Library, StackTable};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum BackendChoice {
    /// eBPF where it is allowed, and ptrace elsewhere
    Auto,
    /// Exact figures and the heap; needs root
    Ebpf,
    /// Approximate figures and no heap; needs no privileges
    Ptrace,
}

/// Starts the backend that `options` ask for, and takes out of them what it cannot do.
pub fn open(
    mode: Mode,
    command: &[String],
    options: &mut Options,
    library: Arc<Library>,
    notes: Notes,
) -> Result<Box<dyn Backend>> {
    // glibc raises this threshold at the first large free. Tables that double then leave their old selves behind.
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes only integers, and the allocator's lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10)
    };
    if options.backend != BackendChoice::Ptrace {
        match Ebpf::load(mode, options, library.clone(), notes) {
            Ok(ebpf) => return Ok(Box::new(ebpf)),
            Err(error) if options.backend == BackendChoice::Ebpf => return Err(error),
            Err(_) if !rights::may_load_ebpf() => {
                log::warn!("eBPF needs root, so this trace uses ptrace; sudo would add exact peaks and the heap");
            }
            Err(error) => {
                let cause = error.root_cause().to_string();
                let cause = cause.lines().next().unwrap_or_default();
                log::warn!("eBPF does not work here ({cause}), so this trace uses ptrace; --backend ebpf shows why");
            }
        }
    }
    if options.heap && options.blame == Blame::Touch {
        log::warn!("--blame touch needs eBPF, so memory is shown under the call that mapped it");
    }
    (options.heap, options.blame) = (false, Blame::Allocation);
    Ok(Box::new(Ptrace::new(command, options, library)))
}

/// What a backend has counted apart from the events.
#[derive(Default)]
pub struct Tally {
    pub lost_events: u64,
    pub guessed_stacks: u64,
    pub highest_levels: Vec<(Counter, u64)>,
    pub probes: ProbeCost,
}

pub trait Backend {
    fn name(&self) -> profile::Backend;

    fn sharing(&self) -> Sharing;

    /// Follows tracer's child from its `exec` on.
    fn follow(&mut self, child: &mut Waiting, options: &Options) -> Result<Watch>;

    /// Follows a running process and its descendants.
    fn attach(&mut self, root: u32, model: &mut Model) -> Result<()>;

    /// Follows the processes that are in a cgroup, those that come later, and their descendants.
    fn attach_cgroup(&mut self, _members: &Members, _model: &mut Model) -> Result<()> {
        bail!("--cgroup needs eBPF, and so root; run tracer with sudo, or attach to one process with --pid")
    }

    /// Readable when enough is waiting to be worth a wake-up. Without one, the backend is drained on a timer alone.
    fn wakeups(&self) -> Option<BorrowedFd<'_>>;

    /// Takes a batch of events, and returns whether more may be waiting.
    fn drain(&mut self, model: &mut Model) -> bool;

    /// Reports the losses that no event has shown yet.
    fn report_losses(&mut self, _model: &mut Model) {}

    /// Ends the trace, and takes the last events.
    fn stop(&mut self, options: &Options, model: &mut Model) -> Result<()>;

    fn tally(&self) -> Result<Tally>;

    /// Lends the stacks to `work`, which may take long. While the trace is `live`, no event is lost meanwhile.
    fn with_stacks(&mut self, live: bool, work: &mut dyn FnMut(&mut StackTable));
}
