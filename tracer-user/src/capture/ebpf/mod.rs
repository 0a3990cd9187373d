//! The eBPF backend: totals from the kernel's tracepoints, explained by uprobes on the allocator.

mod btf;
mod copied;
mod decode;
mod hold;
mod layout;
mod links;
mod multi_link;
mod prober;
mod programs;
mod python;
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
use self::python::Interpreters;
use self::ring::Ring;
use self::unwinder::Unwinder;
use super::backend::{Backend, Tally};
use super::files::Files;
use super::launch::Waiting;
use super::sampler::Sampler;
use super::waiter::{self, Supervisor, Watch};
use super::{Notes, Options, snapshot};
use crate::event::{Doubt, Event, PAGE, Scope, Sink};
use crate::metric::Quality;
use crate::model::{Model, Sharing};
use crate::profile;
use crate::symbols::{Library, StackTable};

/// Records to take before looking at signals and timers again.
const BATCH: usize = 1 << 14;

pub struct Ebpf {
    sharing: Sharing,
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
        let (ring, rules, interpreters, logger) = {
            let programs = &mut kernel.lock().programs;
            let logger =
                log::log_enabled!(log::Level::Debug).then(|| EbpfLogger::init(&mut programs.ebpf)).transpose()?;
            (
                Ring::new(programs.take_map("RING").try_into()?),
                programs.take_map("RULES").try_into()?,
                programs.take_map("INTERPRETERS").try_into()?,
                logger,
            )
        };
        let sampler = (sharing == Sharing::Sampled).then(Sampler::start).transpose()?;
        let decoder = Decoder::new(
            kernel.clone(),
            Unwinder::new(rules),
            Interpreters::new(interpreters, options.interpreter_frames),
            Files::new(library.clone()),
            options.heap,
            sampler,
        );
        Ok(Self { sharing, kernel, library, ring, decoder, logger, notes })
    }
}

impl Backend for Ebpf {
    fn name(&self) -> profile::Backend {
        profile::Backend::Ebpf
    }

    fn sharing(&self) -> Sharing {
        self.sharing
    }

    fn follow(&mut self, child: &mut Waiting, options: &Options) -> Result<Watch> {
        self.kernel.lock().programs.adopt(&[child.pid()], want::LAUNCHER)?;
        let holder = || Box::new(Holder::new(self.kernel.clone(), self.library.clone(), self.notes.clone()));
        let holder = (options.heap && options.hold).then(|| holder() as Box<dyn Supervisor>);
        let (watch, held) = waiter::watch(child.pid(), holder)?;
        if let Err(error) = held {
            log::warn!("cannot hold the command with ptrace ({error}), so its first allocations may be missed");
        }
        Ok(watch)
    }

    /// It stops no process.
    fn attach(&mut self, root: u32, sink: &mut Model) -> Result<()> {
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

    fn wakeups(&self) -> Option<BorrowedFd<'_>> {
        Some(self.ring.as_fd())
    }

    fn drain(&mut self, sink: &mut Model) -> bool {
        self.logger.iter_mut().for_each(EbpfLogger::flush);
        let more = self.ring.take(BATCH, |record| self.decoder.decode(record, sink));
        if !more && let Some(sample) = self.decoder.sampler.as_ref().and_then(Sampler::take) {
            sink.accept(0, Event::Sharing(sample));
        }
        more
    }

    fn stop(&mut self, options: &Options, sink: &mut Model) -> Result<()> {
        {
            let mut kernel = self.kernel.lock();
            kernel.programs.adopt(&[], want::RUNNING)?;
            kernel.release_all();
            if kernel.programs.may_have_missed_events() {
                let reason = "the kernel skipped a tracepoint program, perhaps for another process";
                sink.accept(
                    0,
                    Event::Doubt { pid: None, doubt: Doubt::new(Scope::Everything, Quality::Approximate, reason) },
                );
            }
        }
        // A process that lives on can fill the ring as fast as it is read.
        let most_records = (options.ring_bytes() as usize + self.ring.spooled_bytes()) / size_of::<Free>();
        for _ in 0..most_records / BATCH + 2 {
            if !self.drain(sink) {
                break;
            }
        }
        self.decoder.check_losses(sink);
        for own in options.own_functions.iter().filter(|own| !self.library.has_function(&own.name)) {
            let reason = format!("no program or library has the function {}; `nm` lists those that one has", own.name);
            sink.accept(0, Event::Doubt { pid: None, doubt: Doubt::new(Scope::Heap, Quality::Incomplete, reason) });
        }
        Ok(())
    }

    fn tally(&self) -> Result<Tally> {
        let totals = self.kernel.lock().programs.totals()?;
        Ok(Tally {
            lost_events: totals.lost.iter().sum(),
            guessed_stacks: totals.guessed_stacks,
            probes: Default::default(),
            highest_levels: (0..)
                .zip(totals.highest_pages)
                .map(|(member, pages)| (counter_of(member), pages * PAGE))
                .collect(),
        })
    }

    fn with_stacks(&mut self, live: bool, work: &mut dyn FnMut(&mut StackTable)) {
        let table = &mut self.decoder.unwinder.table;
        if live { self.ring.spool_during(|| work(table)) } else { work(table) }
    }
}
