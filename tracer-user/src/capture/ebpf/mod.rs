//! The eBPF backend: totals from the kernel's tracepoints, explained by uprobes on the allocator.

mod adoption;
mod errands;
mod load;
mod mending;
mod probes;
mod records;
mod sys;
mod thrift;

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tracer_ebpf::record::Free;

use self::adoption::Watched;
#[cfg(fuzzing)]
pub use self::load::btf::KernelTypes;
use self::load::logging::KernelLog;
use self::load::programs::Programs;
use self::load::skips::Skips;
use self::probes::budget::Budget;
use self::probes::hold::Holder;
pub use self::probes::keeper::keep_links;
use self::probes::meter::Meter;
use self::probes::prober::Kernel;
use self::probes::rendezvous::Rendezvous;
use self::probes::returns::ReturnGuard;
use self::records::buffers::Buffers;
use self::records::losses::Losses;
use self::records::ring::Ring;
use self::records::stack_reader::StackReader;
use self::records::{Tracker, decode};
use super::backend::{Backend, Tally};
use super::files::Files;
use super::{Notes, Options};
use crate::arch::page_size;
use crate::binary::Library;
use crate::event::{Doubt, Sharing, Sink};
use crate::host::cgroup::members::Members;
use crate::host::pace::Pace;
use crate::host::priority::Priority;
use crate::host::rights;
use crate::launch::Waiting;
use crate::launch::waiter::{self, Supervisor, Watch};
use crate::profile::{self, Blame, Mode};
use crate::symbolize::Stacks;

/// Records to take before looking at signals and timers again.
const BATCH: usize = 1 << 14;
const SKIP_CHECK_PERIOD: Duration = Duration::from_millis(20);
/// A cost of the heap probes that is sure to be less is not worth measuring.
const NOTABLE_COST_NS: f64 = 1e8;

pub struct Ebpf {
    sharing: Sharing,
    kernel: Kernel,
    library: Arc<Library>,
    ring: Ring,
    tracker: Tracker,
    logger: Option<KernelLog>,
    notes: Notes,
    rendezvous: Rendezvous,
    watched: Option<Watched>,
    skips: Skips,
    skips_checked: Instant,
    mending: Pace,
    meter: Meter,
    budget: Option<Budget>,
    probe_cost_ns: Option<u64>,
    mode: Mode,
    blames_blocks: bool,
}

/// Tells `tracer doctor` which kind of link a trace gets.
pub fn check_multi_links() -> Result<()> {
    let programs = Programs::load(Mode::Run, &Options { heap: true, ..Options::TOTALS })?;
    ensure!(programs.multi.is_some(), "the kernel refuses uprobe-multi links, so probes are placed one by one");
    Ok(())
}

/// Tells `tracer doctor` whether each tracepoint that needs a twin gets one.
pub fn check_twins() -> Result<()> {
    let mut programs = Programs::load(Mode::Run, &Options::TOTALS)?;
    let failure = programs.hooked.twin_failure.take();
    Kernel::new(programs, false)?;
    failure.map_or(Ok(()), Err)
}

impl Ebpf {
    pub fn load(mode: Mode, options: &Options, library: Arc<Library>, notes: Notes) -> Result<Self> {
        let fix =
            "run tracer with sudo, with CAP_BPF and CAP_PERFMON, or in a container that was started with --privileged";
        ensure!(rights::may_load_ebpf(), "eBPF needs root: {fix}");
        let mut programs = Programs::load(mode, options)?;
        programs.hooked.twin_failure.iter().for_each(|error| log::debug!("{error:#}"));
        let (skips, errands) = (std::mem::take(&mut programs.hooked.skips), programs.errands.clone());
        let sharing = if programs.sees_charges()? { Sharing::Charged } else { Sharing::Inferred };
        if !programs.exact_levels {
            notes.send(0, Doubt::LaggingCounters.for_all());
        }
        let kernel = Kernel::new(programs, options.heap)?;
        let (ring, logger) = {
            let programs = &mut kernel.lock().programs;
            let logger = KernelLog::start(&mut programs.ebpf)?;
            (Ring::new(programs.take_map("RING").try_into()?, options.ring_bytes() as usize), logger)
        };
        let stacks = StackReader::new(errands.clone(), options.interpreter_frames);
        let tracker = Tracker::new(
            kernel.clone(),
            stacks,
            Losses::new(errands.clone()),
            Buffers::new(kernel.clone(), mode),
            Files::new(library.clone()),
            options.heap,
        );
        let (meter, budget) =
            (Meter::new(kernel.clone()), options.max_overhead.filter(|_| options.heap).map(Budget::new));
        Ok(Self {
            sharing,
            kernel,
            library,
            ring,
            tracker,
            logger,
            notes,
            rendezvous: Rendezvous::new(errands),
            watched: None,
            skips,
            skips_checked: Instant::now(),
            mending: Pace::one_part_in(20),
            meter,
            budget,
            probe_cost_ns: None,
            mode,
            blames_blocks: options.blame == Blame::Allocation,
        })
    }

    /// Takes a batch of records, and returns whether more may be waiting.
    fn take_batch(&mut self, sink: &mut impl Sink) -> bool {
        self.logger.iter_mut().for_each(KernelLog::flush);
        loop {
            let more = self.ring.take(BATCH, |record| {
                self.tracker.take(record, sink);
                self.tracker.found.undescribed.is_none()
            });
            let Some(space) = self.tracker.found.undescribed.take() else { return more };
            let _priority = Priority::ordinary();
            self.ring.spool_during(|| self.tracker.describe(space, sink));
        }
    }

    /// Takes at least every record that has been sent so far. A busy target can fill the ring as fast as it is read.
    fn catch_up(&mut self, sink: &mut impl Sink) {
        self.kernel.lock().programs.errands.tick();
        for _ in 0..self.ring.most_unread_bytes() / size_of::<Free>() / BATCH + 2 {
            if !self.take_batch(sink) {
                break;
            }
        }
    }
}

impl Drop for Ebpf {
    fn drop(&mut self) {
        self.kernel.lock().restore_survivors();
    }
}

impl<S: Sink> Backend<S> for Ebpf {
    fn name(&self) -> profile::Backend {
        profile::Backend::Ebpf
    }

    fn sharing(&self) -> Sharing {
        self.sharing
    }

    fn follow(&mut self, child: &mut Waiting, options: &Options) -> Result<Watch> {
        self.kernel.lock().programs.errands.expect(child.pid())?;
        let returns = (options.heap && options.hold).then(|| self.kernel.lock().programs.load_iterator("read_returns"));
        let holder = returns.transpose()?.map(|program| {
            let (guard, caller) = (ReturnGuard::new(program), options.stacks.then(|| self.rendezvous.caller.clone()));
            Box::new(Holder::new(self.kernel.clone(), self.library.clone(), self.notes.clone(), guard, caller))
                as Box<dyn Supervisor>
        });
        // What was skipped before anything was followed is no loss.
        self.skips.forget();
        let (watch, held) = waiter::watch(child.pid(), holder)?;
        if let Err(error) = held {
            log::warn!("cannot hold the command with ptrace ({error}), so its first allocations may be missed");
        }
        Ok(watch)
    }

    fn attach(&mut self, root: u32, sink: &mut S) -> Result<()> {
        self.adopt_tree(root, sink)
    }

    fn attach_cgroup(&mut self, members: &Members, sink: &mut S) -> Result<()> {
        self.adopt_cgroup(members, sink)
    }

    fn wakeups(&self) -> Option<BorrowedFd<'_>> {
        Some(self.ring.as_fd())
    }

    fn drain(&mut self, sink: &mut S) -> bool {
        let mut more = self.take_batch(sink);
        if !more && self.tracker.levels.has_runs() {
            self.kernel.lock().programs.errands.tick();
            more = self.take_batch(sink);
        }
        if self.skips_checked.elapsed() >= SKIP_CHECK_PERIOD {
            self.skips_checked = Instant::now();
            self.bear_skips(sink);
        }
        if let Err(error) = self.keep_budget(sink) {
            log::warn!("--max-overhead cannot be kept, and the heap probes stay: {error:#}");
        }
        if let Err(error) = self.adopt_newcomers(sink) {
            sink.accept(0, Doubt::NotAdopted(format!("{error:#}").into()).for_all());
        }
        if !more {
            self.mend_if_due(sink);
            self.tracker.buffers.count_if_due(self.tracker.any_pid(), sink);
        }
        let tickets = self.rendezvous.take_tickets();
        if !tickets.is_empty() {
            self.catch_up(sink);
        }
        more
    }

    fn refresh(&mut self) {
        self.kernel.lock().programs.adopt(&[]).unwrap_or_else(|error| log::debug!("{error:#}"));
    }

    fn report_losses(&mut self, sink: &mut S) {
        self.tracker.losses.check(sink);
        let counts = self.kernel.lock().programs.errands.counts();
        if self.sharing != Sharing::Charged && counts.is_ok_and(|counts| counts.totals.files_not_followed > 0) {
            sink.accept(0, Doubt::TooManyFiles.for_all());
        }
        self.bear_skips(sink);
    }

    fn stop(&mut self, options: &Options, sink: &mut S) -> Result<()> {
        if self.tracker.heap {
            let cost_ns = self.meter.least_cost_ns(NOTABLE_COST_NS).inspect_err(|error| log::debug!("{error:#}"));
            self.probe_cost_ns = cost_ns.ok().flatten();
        }
        self.kernel.lock().release_all();
        self.catch_up(sink);
        let has_survivors = self.tracker.any_pid().is_some();
        self.kernel.lock().has_survivors = has_survivors;
        if has_survivors {
            self.kernel.lock().programs.adopt(&[])?;
            self.tracker.buffers.count_buffers();
            self.catch_up(sink);
        }
        self.tracker.buffers.count_inodes(self.tracker.any_pid(), sink);
        self.report_losses(sink);
        for own in options.own_functions.iter().filter(|own| !self.library.has_function(&own.name)) {
            sink.accept(0, Doubt::NoSuchFunction(own.name.as_str().into()).for_all());
        }
        Ok(())
    }

    fn tally(&self) -> Result<Tally> {
        let totals = self.kernel.lock().programs.errands.counts()?.totals;
        Ok(Tally {
            lost_events: totals.lost.iter().sum(),
            guessed_stacks: totals.guessed_stacks,
            probe_cost_ns: self.probe_cost_ns,
            highest_levels: (0..)
                .zip(totals.highest_pages)
                .map(|(member, pages)| (decode::counter(member), pages * page_size()))
                .collect(),
        })
    }

    fn stacks_after(&mut self, work: &mut dyn FnMut()) -> Stacks {
        self.ring.spool_during(|| {
            work();
            self.tracker.stacks.unwinder.table.copy()
        })
    }

    fn take_stacks(&mut self) -> Stacks {
        self.tracker.stacks.unwinder.table.take()
    }
}
