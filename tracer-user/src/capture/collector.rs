//! The loop that moves events from the backend into the model until the trace ends.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use procfs::Current;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::backend::{self, Backend};
use super::{Notes, Observer, Options, inherited, now_ns, pollable};
use crate::event::{Doubt, Event, PAGE, Scope, Sink};
use crate::metric::Quality;
use crate::model::{Circumstances, Model};
use crate::profile::{self, Exit, Mode, Profile, Settings, System};
use crate::symbols::Library;

/// The kernel wakes the collector only for a large batch, so a small one waits at most this long.
const DRAIN_PERIOD: Duration = Duration::from_millis(10);
const HIGHEST_PRIORITY: i32 = -20;

/// Checkpoints take at most one part in this many of the collector's time.
const CHECKPOINT_SHARE: u32 = 20;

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

/// Runs `work` on a thread of its own, ahead of the target: a collector that falls behind loses events.
/// The calling thread keeps its priority, which is the one that commands inherit.
pub fn on_own_thread<T: Send>(work: impl AsyncFnOnce() -> Result<T> + Send) -> Result<T> {
    let run = || {
        // SAFETY: it takes only integers. On Linux it affects this thread, and fails harmlessly without the right.
        unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, HIGHEST_PRIORITY) };
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work())
    };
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
        let backend = backend::open(&command, &mut possible, library, Notes(sender))?;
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
        self.model.accept(0, Event::Doubt { pid: None, doubt });
    }

    /// Collects until `end` is ready.
    pub async fn collect_until<T>(&mut self, end: impl Future<Output = Result<T>>) -> Result<T> {
        let wakeups = self.backend.wakeups().map(pollable).transpose()?;
        let woken = async || match &wakeups {
            Some(wakeups) => wakeups.readable().await.map(|mut ready| ready.clear_ready()),
            None => std::future::pending().await,
        };
        let mut end = std::pin::pin!(end);
        let mut next_checkpoint = self.observer.checkpoint_period().map(|period| Instant::now() + period);
        loop {
            let more = self.drain();
            if !more && self.model.has_started() && next_checkpoint.is_some_and(|due| due <= Instant::now()) {
                next_checkpoint = self.checkpoint()?;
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
        let more = self.backend.drain(&mut self.model);
        if !more {
            self.apply_notes();
        }
        more
    }

    fn apply_notes(&mut self) {
        for (time_ns, event) in self.waiting_notes.drain(..) {
            self.model.accept(time_ns, event);
        }
    }

    /// Returns when the next one is due.
    fn checkpoint(&mut self) -> Result<Option<Instant>> {
        let (started, around) = (Instant::now(), self.circumstances(None, now_ns())?);
        self.backend
            .with_stacks(true, &mut |stacks| self.observer.checkpoint(self.model.profile(&around, stacks.namer())));
        Ok(self.observer.checkpoint_period().map(|period| started + period.max(started.elapsed() * CHECKPOINT_SHARE)))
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
                blame,
                memory_limit_bytes,
            },
            system: system()?,
            exit,
            end_ns,
            lost_events: tally.lost_events,
            guessed_stacks: tally.guessed_stacks,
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
