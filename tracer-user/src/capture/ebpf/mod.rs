//! The eBPF backend: totals from the kernel's tracepoints, explained by uprobes on the allocator.

mod btf;
mod decode;
mod hold;
mod layout;
mod links;
mod multi_link;
mod prober;
mod programs;
mod ring;
mod unwinder;

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use aya_log::EbpfLogger;
use tracer_ebpf::record::Free;
use tracer_ebpf::state::want;

use self::decode::{Decoder, counter_of};
use self::hold::Holder;
use self::prober::Kernel;
use self::programs::Programs;
use self::ring::Ring;
use self::unwinder::Unwinder;
use super::files::Files;
use super::sampler::Sampler;
use super::waiter::Supervisor;
use super::{Notes, Options, snapshot};
use crate::event::{Counter, Doubt, Event, PAGE, Scope, Sink};
use crate::metric::Quality;
use crate::model::Sharing;
use crate::symbols::{Library, StackTable};

/// Records to take before looking at signals and timers again.
const BATCH: usize = 1 << 14;

/// What the kernel side has counted apart from the events.
pub struct Tally {
    pub lost_events: u64,
    pub guessed_stacks: u64,
    pub highest_levels: Vec<(Counter, u64)>,
}

pub struct Ebpf {
    pub sharing: Sharing,
    kernel: Kernel,
    library: Arc<Library>,
    ring: Ring,
    decoder: Decoder,
    logger: Option<EbpfLogger<&'static dyn log::Log>>,
    notes: Notes,
}

/// Fails with the fix unless this process may load tracing programs.
pub fn check_privileges() -> Result<()> {
    const SYS_ADMIN: u64 = 1 << 21;
    const PERFMON_AND_BPF: u64 = 1 << 38 | 1 << 39;
    let effective = procfs::process::Process::myself()?.status()?.capeff;
    let ids = std::fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
    let in_user_namespace = ids.split_whitespace().nth(2).is_some_and(|count| count != u32::MAX.to_string());
    ensure!(
        !in_user_namespace && (effective & SYS_ADMIN != 0 || effective & PERFMON_AND_BPF == PERFMON_AND_BPF),
        "eBPF needs root: run tracer with sudo, or in a container that was started with --privileged"
    );
    Ok(())
}

impl Ebpf {
    pub fn load(options: &Options, library: Arc<Library>, notes: Notes) -> Result<Self> {
        check_privileges()?;
        let programs = Programs::load(options.ring_bytes(), options.stacks)?;
        let sharing = if programs.sees_charges()? { Sharing::Charged } else { Sharing::Sampled };
        if !programs.exact_levels {
            let reason = "before Linux 6.2 the kernel's counters lag by up to 64 pages a thread";
            notes.send(0, Event::Doubt { pid: None, doubt: Doubt::new(Scope::Resident, Quality::Approximate, reason) });
        }
        let kernel = Kernel::new(programs, options.heap, notes.clone())?;
        let (ring, rules, logger) = {
            let programs = &mut kernel.lock().programs;
            let logger =
                log::log_enabled!(log::Level::Debug).then(|| EbpfLogger::init(&mut programs.ebpf)).transpose()?;
            (Ring::new(programs.take_map("RING").try_into()?), programs.take_map("RULES").try_into()?, logger)
        };
        let sampler = (sharing == Sharing::Sampled).then(|| Sampler::start(notes.clone())).transpose()?;
        let decoder =
            Decoder::new(kernel.clone(), Unwinder::new(rules), Files::new(library.clone()), options.heap, sampler);
        Ok(Self { sharing, kernel, library, ring, decoder, logger, notes })
    }

    /// Follows tracer's child from its `exec` on.
    pub fn follow_launcher(&mut self, pid: u32) -> Result<()> {
        self.kernel.lock().programs.adopt(&[pid], want::LAUNCHER)
    }

    pub fn holder(&self) -> Box<dyn Supervisor> {
        Box::new(Holder::new(self.kernel.clone(), self.library.clone(), self.notes.clone()))
    }

    /// Follows a running process and its descendants, without stopping any.
    pub fn attach(&mut self, root: u32, sink: &mut impl Sink) -> Result<()> {
        // The root first, so that it is the first row. A process can fork between being listed and being adopted.
        let mut pids = vec![root];
        loop {
            self.kernel.lock().programs.adopt(&pids, want::RUNNING)?;
            while self.drain(sink) {}
            if !self.decoder.describe_found(sink) {
                break;
            }
            pids = snapshot::tree(root).context("cannot list the processes")?;
        }
        sink.accept(0, Event::Sharing(snapshot::sharing(&self.decoder.pids())));
        Ok(())
    }

    /// Readable when enough is waiting to be worth a wake-up.
    pub fn ring(&self) -> BorrowedFd<'_> {
        self.ring.as_fd()
    }

    /// Takes a batch of records, and returns whether more may be waiting.
    pub fn drain(&mut self, sink: &mut impl Sink) -> bool {
        self.logger.iter_mut().for_each(EbpfLogger::flush);
        self.ring.take(BATCH, |record| self.decoder.decode(record, sink))
    }

    /// Ends the trace, and takes what is left in the ring.
    pub fn stop(&mut self, ring_bytes: u32, sink: &mut impl Sink) -> Result<()> {
        {
            let mut kernel = self.kernel.lock();
            kernel.programs.adopt(&[], want::RUNNING)?;
            kernel.release_all();
            log::debug!("runs that the kernel skipped: {:?}", kernel.programs.skipped_runs());
        }
        // A process that lives on can fill the ring as fast as it is read.
        let most_records = (ring_bytes as usize + self.ring.spooled_bytes()) / size_of::<Free>();
        for _ in 0..most_records / BATCH + 2 {
            if !self.drain(sink) {
                break;
            }
        }
        self.decoder.check_losses(sink);
        Ok(())
    }

    pub fn tally(&self) -> Result<Tally> {
        let totals = self.kernel.lock().programs.totals()?;
        Ok(Tally {
            lost_events: totals.lost.iter().sum(),
            guessed_stacks: totals.guessed_stacks,
            highest_levels: (0..)
                .zip(totals.highest_pages)
                .map(|(member, pages)| (counter_of(member), pages * PAGE))
                .collect(),
        })
    }

    /// Lends the stacks to `work`, which may take long. While the trace is `live`, no event is lost meanwhile.
    pub fn with_stacks<T>(&mut self, live: bool, work: impl FnOnce(&mut StackTable) -> T) -> T {
        let table = &mut self.decoder.unwinder.table;
        if live { self.ring.spool_during(|| work(table)) } else { work(table) }
    }
}
