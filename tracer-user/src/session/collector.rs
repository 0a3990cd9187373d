//! The loop that moves events from the backend into the model until the trace ends.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use procfs::Current;
use tokio::io::unix::AsyncFd;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::reporter::{Job, Purpose, Reporter};
use super::service::Service;
use super::{Options, inherited, now_ns};
use crate::arch::{self, page_size};
use crate::binary::Library;
use crate::capture::{self, Backend, Notes};
use crate::event::{Event, Sink};
use crate::host::pollable;
use crate::host::priority::Priority;
use crate::host::switch::Switch;
use crate::model::{Circumstances, Model, Moment};
use crate::profile::{self, Detail, Exit, Mode, Settings, System, Trigger};

/// The kernel wakes the collector only for a large batch, so a small one waits at most this long.
const DRAIN_PERIOD: Duration = Duration::from_millis(10);

/// A profile waits for this many batches of earlier events at most, since a flood of them never ends.
const CATCH_UP_BATCHES: usize = 64;

pub struct Collector<'a> {
    mode: Mode,
    command: Vec<String>,
    pub reporter: Reporter<'a>,
    pub backend: Box<dyn Backend<Model>>,
    wakeups: Option<AsyncFd<OwnedFd>>,
    pub model: Model,
    options: Options,
    system: System,
    service: Option<Service<'a>>,
    notes: UnboundedReceiver<(u64, Event)>,
    /// Notes that wait for the events before them.
    waiting_notes: Vec<(u64, Event)>,
}

impl<'a> Collector<'a> {
    pub fn new(mode: Mode, command: Vec<String>, options: &Options, reporter: Reporter<'a>) -> Result<Self> {
        // glibc raises this threshold at the first large free. Tables that double then leave their old selves behind.
        #[cfg(target_env = "gnu")]
        // SAFETY: it takes only integers, and the allocator's lock.
        unsafe {
            libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10)
        };
        let descriptors = inherited::get().depart();
        let library = Library::new((descriptors / 2).min(1 << 14) as usize).with_functions(&options.own_functions);
        let ((sender, notes), mut options) = (unbounded_channel(), options.clone());
        let backend = capture::open(mode, &command, &mut options, Arc::new(library), Notes(sender))?;
        // Both need a descriptor, and the target's probes can use those up.
        let (wakeups, system) = (backend.wakeups().map(pollable::pollable).transpose()?, system()?);
        let mut model = Model::new(backend.sharing());
        if !options.heap {
            model.accept(0, options.why_no_heap.clone().for_all());
        }
        Ok(Self {
            mode,
            command,
            reporter,
            backend,
            wakeups,
            model,
            options,
            system,
            service: None,
            notes,
            waiting_notes: Vec::new(),
        })
    }

    pub fn watch(&mut self, service: Service<'a>) {
        self.service = Some(service);
        self.catch_up();
    }

    /// Collects until `end` is ready.
    pub async fn collect_until<T>(&mut self, end: impl Future<Output = Result<T>>) -> Result<T> {
        let _priority = Priority::favoured();
        let mut end = std::pin::pin!(end);
        assert!(!Switch::Collector.is_off(), "the collector was asked to fail");
        self.model.mark_above(self.reporter.wait()?.observer.thresholds());
        loop {
            let more = self.drain();
            if let Some(service) = &mut self.service {
                service.note_start(self.model.latest_start());
                if !more && service.is_reading_due() {
                    self.catch_up();
                }
            }
            if self.model.has_started() || self.service.as_ref().is_some_and(Service::is_followed) {
                self.make_reports()?;
                self.make_checkpoints()?;
            }
            tokio::select! {
                biased;
                outcome = &mut end => return outcome,
                () = tokio::task::yield_now(), if more => {}
                ready = self.woken(), if !more => ready?,
                () = tokio::time::sleep(DRAIN_PERIOD), if !more => {}
            }
        }
    }

    async fn woken(&self) -> std::io::Result<()> {
        match &self.wakeups {
            Some(wakeups) => wakeups.readable().await.map(|mut ready| ready.clear_ready()),
            None => std::future::pending().await,
        }
    }

    /// Returns whether more is waiting.
    fn drain(&mut self) -> bool {
        self.waiting_notes.extend(std::iter::from_fn(|| self.notes.try_recv().ok()));
        let started_ns = now_ns();
        let more = self.backend.drain(&mut self.model);
        if !more {
            self.apply_notes();
            self.model.idle_until(started_ns);
        }
        more
    }

    fn apply_notes(&mut self) {
        for (time_ns, event) in self.waiting_notes.drain(..) {
            self.model.accept(time_ns, event);
        }
    }

    /// Brings the model to the present. The cgroup is read first, so that the footprint is never behind it.
    fn catch_up(&mut self) {
        let reading = self.service.as_mut().and_then(Service::read);
        (0..CATCH_UP_BATCHES).find(|_| !self.drain());
        reading.into_iter().for_each(|reading| self.model.accept(0, Event::Cgroup(reading)));
    }

    fn make_checkpoints(&mut self) -> Result<()> {
        for detail in [Detail::Glance, Detail::Whole] {
            if self.reporter.audience().is_some_and(|audience| audience.wants(detail)) {
                let started = Instant::now();
                self.backend.refresh();
                self.catch_up();
                self.hand_over(Purpose::Checkpoint(detail, started), &self.model.present(), detail)?;
            }
        }
        Ok(())
    }

    fn make_reports(&mut self) -> Result<()> {
        if self.reporter.audience().is_some_and(|audience| audience.observer.takes_request()) {
            self.backend.refresh();
            self.catch_up();
            self.model.mark(Trigger::Request);
        }
        while let Some(moment) = self.model.take_mark() {
            if let Some(trigger) = moment.trigger.filter(|&trigger| self.reporter.may_want_report(trigger)) {
                // A start can be over before the cgroup's limit has been read.
                if trigger == Trigger::OomKill && self.service.is_some() {
                    self.catch_up();
                }
                self.hand_over(Purpose::Report(trigger), &moment, Detail::Whole)?;
            }
        }
        Ok(())
    }

    /// Drafts a profile while the trace goes on.
    fn hand_over(&mut self, purpose: Purpose, moment: &Moment, detail: Detail) -> Result<()> {
        self.backend.report_losses(&mut self.model);
        let (around, mut draft) = (self.circumstances(None, now_ns())?, None);
        let _priority = Priority::ordinary();
        let stacks = self.backend.stacks_after(&mut || draft = Some(self.model.draft(moment, detail, &around)));
        self.reporter.hand_over(Job { purpose, draft: draft.expect("a backend runs the work"), stacks });
        Ok(())
    }

    /// Removes the probes, and takes the last events.
    pub fn stop(&mut self) -> Result<()> {
        self.waiting_notes.extend(std::iter::from_fn(|| self.notes.try_recv().ok()));
        let reading = self.service.as_mut().and_then(Service::read);
        self.backend.stop(&self.options, &mut self.model)?;
        self.apply_notes();
        reading.into_iter().for_each(|reading| self.model.accept(0, Event::Cgroup(reading)));
        Ok(())
    }

    /// To be called after [`Self::stop`].
    pub fn finish(mut self, exit: Option<Exit>, end_ns: u64) -> Result<()> {
        let around = self.circumstances(exit, end_ns)?;
        self.reporter.wait()?;
        self.make_reports()?;
        // With many stacks, each of these is a large part of tracer's memory, so none is kept longer than it must be.
        let (stacks, end) = (self.backend.take_stacks(), self.model.take_ending());
        let draft = self.model.draft(&end, Detail::Whole, &around);
        drop((self.model, end));
        self.reporter.wait()?;
        self.reporter.hand_over(Job { purpose: Purpose::Result, draft, stacks });
        Ok(())
    }

    fn circumstances(&self, exit: Option<Exit>, end_ns: u64) -> Result<Circumstances> {
        let mode = self.mode;
        let Options { heap, hold, stacks, blame, memory_limit_bytes, fixed_addresses, .. } = self.options;
        let tally = self.backend.tally()?;
        Ok(Circumstances {
            command: self.command.clone(),
            own_code: self.options.own_code.clone(),
            backend: self.backend.name(),
            settings: Settings {
                mode,
                heap,
                hold: hold && (heap || self.backend.name() == profile::Backend::Ptrace) && mode == Mode::Run,
                stacks,
                blame,
                memory_limit_bytes,
                fixed_addresses,
            },
            system: self.system.clone(),
            exit,
            end_ns,
            lost_events: tally.lost_events,
            guessed_stacks: tally.guessed_stacks,
            probe_cost_ns: tally.probe_cost_ns,
            highest_levels: tally.highest_levels,
        })
    }
}

fn system() -> Result<System> {
    Ok(System {
        architecture: arch::NAME.into(),
        kernel: nix::sys::utsname::uname()?.release().to_string_lossy().into_owned(),
        memory_total_bytes: procfs::Meminfo::current().context("cannot read /proc/meminfo")?.mem_total,
        page_size_bytes: page_size(),
        cpus: std::thread::available_parallelism().map_or(1, |cpus| cpus.get() as u32),
    })
}
