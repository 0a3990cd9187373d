//! The loop that moves events from the backend into the model until the trace ends.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use procfs::Current;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::pace::Pace;
use super::{Observer, Options, inherited, now_ns};
use crate::arch::PAGE;
use crate::binary::Library;
use crate::capture::{self, Backend, Notes};
use crate::event::{Doubt, Event, Scope, Sink};
use crate::host::pollable;
use crate::host::priority::Priority;
use crate::metric::Quality;
use crate::model::{Circumstances, Model, Moment};
use crate::profile::{self, Blame, Detail, Exit, Mode, Profile, Settings, System, Trigger};

/// The kernel wakes the collector only for a large batch, so a small one waits at most this long.
const DRAIN_PERIOD: Duration = Duration::from_millis(10);

/// A profile waits for this many batches of earlier events at most, since a flood of them never ends.
const CATCH_UP_BATCHES: usize = 64;

pub struct Collector<'a> {
    mode: Mode,
    command: Vec<String>,
    pub observer: &'a mut dyn Observer,
    pub backend: Box<dyn Backend>,
    pub model: Model,
    options: Options,
    notes: UnboundedReceiver<(u64, Event)>,
    /// Notes that wait for the events before them.
    waiting_notes: Vec<(u64, Event)>,
}

/// Runs `work` on a thread of its own, whose priority can change. The calling thread keeps the one that commands inherit.
pub fn on_own_thread<T: Send>(work: impl AsyncFnOnce() -> Result<T> + Send) -> Result<T> {
    let run = || tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work());
    std::thread::scope(|scope| {
        let thread =
            std::thread::Builder::new().name("collector".into()).stack_size(16 << 20).spawn_scoped(scope, run)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

impl<'a> Collector<'a> {
    pub fn new(mode: Mode, command: Vec<String>, options: &Options, observer: &'a mut dyn Observer) -> Result<Self> {
        let descriptors = inherited::get().depart();
        let library =
            Arc::new(Library::new((descriptors / 2).min(1 << 14) as usize).with_functions(&options.own_functions));
        let (sender, notes) = unbounded_channel();
        let mut possible = options.clone();
        let backend = capture::open(mode, &command, &mut possible, library, Notes(sender))?;
        let mut collector = Self {
            mode,
            command,
            observer,
            model: Model::new(backend.sharing()),
            backend,
            options: possible,
            notes,
            waiting_notes: Vec::new(),
        };
        if !options.heap {
            collector.doubt(Doubt::new(Scope::Heap, Quality::Unavailable, "--no-heap"));
        } else if !collector.options.heap {
            collector.doubt(Doubt::new(Scope::Heap, Quality::Unavailable, "the heap needs eBPF, which needs root"));
        }
        Ok(collector)
    }

    pub fn doubt(&mut self, doubt: Doubt) {
        self.model.accept(0, doubt.for_all());
    }

    /// Collects until `end` is ready.
    pub async fn collect_until<T>(&mut self, end: impl Future<Output = Result<T>>) -> Result<T> {
        let _priority = Priority::favoured();
        let wakeups = self.backend.wakeups().map(pollable::pollable).transpose()?;
        let woken = async || match &wakeups {
            Some(wakeups) => wakeups.readable().await.map(|mut ready| ready.clear_ready()),
            None => std::future::pending().await,
        };
        let mut end = std::pin::pin!(end);
        let mut paces = [Detail::Glance, Detail::Whole].map(|detail| (detail, Pace::default()));
        self.model.mark_above(self.observer.thresholds());
        loop {
            let more = self.drain();
            if self.model.has_started() {
                self.make_checkpoints(&mut paces)?;
                self.make_reports()?;
            }
            tokio::select! {
                biased;
                outcome = &mut end => return outcome,
                () = tokio::task::yield_now(), if more => {}
                ready = woken(), if !more => ready?,
                () = tokio::time::sleep(DRAIN_PERIOD), if !more => {}
            }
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

    fn catch_up(&mut self) {
        (0..CATCH_UP_BATCHES).find(|_| !self.drain());
    }

    fn make_checkpoints(&mut self, paces: &mut [(Detail, Pace)]) -> Result<()> {
        for (detail, pace) in paces {
            if pace.allows() && self.observer.wants(*detail) {
                self.catch_up();
                let (started, present) = (Instant::now(), self.model.present());
                self.hand_over(&present, *detail, |observer, profile| observer.checkpoint(*detail, profile))?;
                pace.spent(started);
            }
        }
        Ok(())
    }

    fn make_reports(&mut self) -> Result<()> {
        if self.observer.takes_request() {
            self.catch_up();
            self.model.mark(Trigger::Request);
        }
        while let Some(moment) = self.model.take_mark() {
            if moment.trigger.is_some_and(|trigger| self.observer.wants_report(trigger)) {
                self.hand_over(&moment, Detail::Whole, |observer, profile| observer.report(profile))?;
            }
        }
        Ok(())
    }

    /// Makes a profile while the trace goes on.
    fn hand_over(
        &mut self,
        moment: &Moment,
        detail: Detail,
        give: impl Fn(&mut dyn Observer, &Arc<Profile>),
    ) -> Result<()> {
        self.backend.report_losses(&mut self.model);
        let around = self.circumstances(None, now_ns())?;
        self.backend.with_stacks(true, &mut |stacks| {
            let _priority = Priority::ordinary();
            let mut profile = self.model.profile_at(moment, detail, &around, stacks.namer());
            profile.mark_running();
            // An attach may end at any time, but a command's figures are those of its whole run.
            if self.mode == Mode::Run {
                profile.mark_unfinished();
            }
            give(self.observer, &Arc::new(profile));
        });
        Ok(())
    }

    /// Removes the probes, and takes the last events.
    pub fn stop(&mut self) -> Result<()> {
        self.waiting_notes.extend(std::iter::from_fn(|| self.notes.try_recv().ok()));
        self.backend.stop(&self.options, &mut self.model)?;
        self.apply_notes();
        Ok(())
    }

    /// To be called after [`Self::stop`].
    pub fn profile(&mut self, exit: Option<Exit>, end_ns: u64) -> Result<Profile> {
        let around = self.circumstances(exit, end_ns)?;
        self.make_reports()?;
        self.observer.naming();
        let mut profile = None;
        self.backend.with_stacks(false, &mut |stacks| profile = Some(self.model.profile(&around, stacks.namer())));
        Ok(profile.expect("a backend lends its stacks"))
    }

    fn circumstances(&self, exit: Option<Exit>, end_ns: u64) -> Result<Circumstances> {
        let mode = self.mode;
        let Options { heap, hold, stacks, blame, memory_limit_bytes, .. } = self.options;
        let tally = self.backend.tally()?;
        Ok(Circumstances {
            command: self.command.clone(),
            backend: self.backend.name(),
            settings: Settings {
                mode,
                heap,
                hold: hold && (heap || self.backend.name() == profile::Backend::Ptrace) && mode == Mode::Run,
                stacks,
                // With the probes gone, no block is known.
                blame: if tally.probes.removed_at_ns.is_some() { Blame::Touch } else { blame },
                memory_limit_bytes,
            },
            system: system()?,
            exit,
            end_ns,
            lost_events: tally.lost_events,
            guessed_stacks: tally.guessed_stacks,
            probes: tally.probes,
            highest_levels: tally.highest_levels,
        })
    }
}

fn system() -> Result<System> {
    Ok(System {
        kernel: nix::sys::utsname::uname()?.release().to_string_lossy().into_owned(),
        memory_total_bytes: procfs::Meminfo::current().context("cannot read /proc/meminfo")?.mem_total,
        page_size_bytes: PAGE,
        cpus: std::thread::available_parallelism().map_or(1, |cpus| cpus.get() as u32),
    })
}
