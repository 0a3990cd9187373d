//! Holding each new process with ptrace until its probes are live, so that no allocation is missed.
//!
//! A stop signal would show in the parent's `wait`; a ptrace stop does not. After an `exec` only the program and its
//! loader are mapped. BPF pauses the thread with a signal whenever it maps more code, and each library is probed then.
//! The signal is one that the process ignores, so it is passed on like any other.
//! If all such signals are blocked, or the process is to be let go once it is loaded, the loader's calls are followed.
//! Once the probes are dropped, each thread is let go at its next stop.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use tracer_ebpf::state::PAUSE_SIGNALS;

use super::prober::{self, Kernel, Stage};
use super::rendezvous::Caller;
use super::returns::ReturnGuard;
use crate::arch::UserRegisters;
use crate::binary::{Library, Module, Python};
use crate::capture::Notes;
use crate::capture::syscall::Syscall;
use crate::event::{Doubt, Span};
use crate::host::file::{NotCode, open_regular};
use crate::host::root::open_in_root;
use crate::host::snapshot;
use crate::launch::tracee::{Stop, Tracee};
use crate::launch::waiter::Supervisor;

/// musl's loader is its C library too, so only a run of calls that map no code shows that it is done.
const QUIET_CALLS_OF_A_LIBRARY: u32 = 64;
/// A stop wakes this thread, which wakes the tracee, and each may find its CPU asleep.
const STOP_TIME: Duration = Duration::from_micros(100);

#[derive(Clone, Default)]
struct Image {
    allocators: Vec<Arc<Module>>,
    doubts: Vec<Doubt>,
    /// It needs ptrace for itself.
    let_go: bool,
    loader: Option<Loading>,
    has_python: bool,
    /// The collector has had its chance to tell BPF where that is.
    has_waited: bool,
}

/// The dynamic loader at work.
#[derive(Clone)]
struct Loading {
    loader: Span,
    quiet_calls_allowed: u32,
    quiet_calls: u32,
}

/// What a holder does to the probes.
pub trait Probing: Send {
    fn cover(&self, pid: u32, module: &Arc<Module>) -> Result<()>;
    fn keep_without_leader(&self, pid: u32);
    fn release(&self, pid: u32);
    fn stage(&self) -> Stage;
    /// A thread has been kept from running for this long.
    fn spend(&self, time: Duration);
}

impl Probing for Kernel {
    fn cover(&self, pid: u32, module: &Arc<Module>) -> Result<()> {
        self.lock().cover(pid, module)
    }

    fn keep_without_leader(&self, pid: u32) {
        self.lock().keep_without_leader(pid);
    }

    fn release(&self, pid: u32) {
        self.lock().release(pid);
    }

    fn stage(&self) -> Stage {
        self.lock().stage
    }

    fn spend(&self, time: Duration) {
        self.lock().hold_time += time;
    }
}

pub struct Holder<P> {
    probes: P,
    library: Arc<Library>,
    notes: Notes,
    guard: ReturnGuard,
    /// Without stacks, there is nothing to wait for.
    caller: Option<Caller>,
    /// The process of each thread.
    threads: FxHashMap<u32, u32>,
    images: FxHashMap<u32, Image>,
    loading: FxHashMap<u32, Loading>,
    /// New tasks whose own stop came before their creator's.
    early: FxHashSet<u32>,
}

impl<P: Probing> Supervisor for Holder<P> {
    fn seize(&mut self, root: u32) -> Result<()> {
        self.threads.insert(root, root);
        Ok(Tracee(root).seize(Tracee::FOLLOW_TREE)?)
    }

    fn stopped(&mut self, tracee: Tracee, stop: Stop) {
        let Tracee(thread) = tracee;
        let is_rescued = matches!(stop, Stop::Signal(signal) if self.guard.rescue(tracee, signal));
        let stop = if is_rescued { Stop::Trap } else { stop };
        if self.probes.stage() == Stage::Gone && !self.guard.needs_hold(thread) {
            return self.let_go(tracee, stop);
        }
        self.probes.spend(STOP_TIME);
        if !self.threads.contains_key(&thread) {
            self.meet_early(thread);
        }
        match stop {
            Stop::Created(child) if !self.early.remove(&child) => {
                let creator = self.threads[&thread];
                self.guard.fork(thread, child);
                self.add(child, if Tracee(child).is_thread_of(creator) { creator } else { child }, creator);
            }
            Stop::Exec { former_thread } => self.exec(tracee, former_thread),
            Stop::Syscall => {
                self.loader_call(tracee);
                if self.guard.at_call(tracee) {
                    self.notes.doubt(self.threads[&thread], Doubt::CallInterrupted);
                }
            }
            Stop::Signal(signal) => {
                self.guard.before_signal(tracee, signal);
                if PAUSE_SIGNALS.contains(&(signal as u32)) {
                    self.may_be_paused(tracee);
                }
            }
            Stop::Exiting if self.threads[&thread] == thread && tracee.exits_alone() => {
                self.probes.keep_without_leader(thread);
            }
            _ => {}
        }
        if self.images.get(&thread).is_some_and(|image| image.let_go) && !self.loading.contains_key(&thread) {
            self.let_go(tracee, stop);
        } else {
            tracee.resume(stop, self.loading.contains_key(&thread) || self.guard.watches(thread));
        }
    }

    fn ended(&mut self, thread: u32) {
        self.loading.remove(&thread);
        self.guard.forget(thread);
        if self.threads.remove(&thread) == Some(thread) {
            self.images.remove(&thread);
            self.probes.release(thread);
        }
    }
}

impl<P: Probing> Holder<P> {
    pub fn new(probes: P, library: Arc<Library>, notes: Notes, guard: ReturnGuard, caller: Option<Caller>) -> Self {
        let (threads, images, loading, early) = Default::default();
        Self { probes, library, notes, guard, caller, threads, images, loading, early }
    }

    fn let_go(&mut self, tracee: Tracee, stop: Stop) {
        let Tracee(thread) = tracee;
        self.threads.remove(&thread);
        self.images.remove(&thread);
        self.loading.remove(&thread);
        self.guard.forget(thread);
        tracee.detach(stop);
    }

    /// A program that gets no probes needs no holding.
    fn start_image(&mut self, pid: u32) -> bool {
        let is_held = self.probes.stage() == Stage::Placing;
        self.images.insert(pid, Image { let_go: !is_held, ..Image::default() });
        is_held
    }

    /// Its creator is still stopped, so it is still the parent.
    fn meet_early(&mut self, thread: u32) {
        let status = procfs::process::Process::new(thread as i32).and_then(|task| task.status());
        let (process, parent) = match status {
            Ok(status) => (status.tgid as u32, status.ppid as u32),
            Err(error) => {
                self.notes.doubt(thread, Doubt::not_probed(&error.into()));
                (thread, 0)
            }
        };
        self.early.insert(thread);
        self.guard.early_fork(|other| self.threads.get(&other) == Some(&parent), Tracee(thread));
        self.add(thread, process, parent);
    }

    fn add(&mut self, thread: u32, process: u32, parent: u32) {
        self.threads.insert(thread, process);
        if thread != process {
            return;
        }
        let inherited = self.images.get(&parent).cloned().unwrap_or_default();
        if !self.start_image(process) {
            return;
        }
        for module in inherited.allocators {
            self.probe(process, module);
        }
        for doubt in inherited.doubts {
            self.doubt(process, doubt);
        }
    }

    fn exec(&mut self, tracee: Tracee, former_thread: u32) {
        let Tracee(pid) = tracee;
        if former_thread != pid {
            // The probes belong to the first thread, which this one has replaced.
            self.threads.remove(&former_thread);
            self.probes.release(pid);
        }
        self.loading.remove(&pid);
        self.guard.forget(pid);
        if self.start_image(pid)
            && let Err(error) = self.open_image(tracee)
        {
            self.doubt(pid, Doubt::not_probed(&error));
        }
        self.await_interpreter(pid);
    }

    fn open_image(&mut self, tracee: Tracee) -> Result<()> {
        let Tracee(pid) = tracee;
        let program = self.library.add(open_regular(format!("/proc/{pid}/exe"))?)?;
        self.images.entry(pid).or_default().let_go = program.survey.calls_ptrace;
        self.inspect(pid, program.clone());
        let loader = match &program.survey.interpreter {
            Some(path) => self.library.add(open_in_root(pid, path)?)?,
            None if program.survey.is_glibc_loader => program,
            None => {
                self.loaded(pid);
                return Ok(());
            }
        };
        let base = tracee.registers()?.ip().wrapping_sub(loader.survey.entry);
        let quiet_calls_allowed = if loader.survey.is_glibc_loader { u32::MAX } else { QUIET_CALLS_OF_A_LIBRARY };
        let span = base..base.saturating_add(loader.survey.image_end);
        self.images.entry(pid).or_default().loader =
            Some(Loading { loader: span, quiet_calls_allowed, quiet_calls: 0 });
        self.inspect(pid, loader);
        if self.images[&pid].let_go || PAUSE_SIGNALS.into_iter().all(|signal| tracee.blocks(signal)) {
            self.follow_loader(pid);
        }
        Ok(())
    }

    fn follow_loader(&mut self, pid: u32) {
        if let Some(loader) = self.images.get_mut(&pid).and_then(|image| image.loader.take()) {
            self.loading.insert(pid, loader);
        }
    }

    /// The signal may be BPF's, or one that BPF's has merged with, or have nothing to do with it.
    fn may_be_paused(&mut self, tracee: Tracee) {
        let pid = self.threads[&tracee.0];
        match tracee.registers().ok().and_then(mapped_code) {
            Some(entry) => self.inspect_file(pid, &entry),
            _ if tracee.signal_code() != Ok(libc::SI_KERNEL) => return,
            // The handler of another signal has been entered first.
            _ => {
                let regions = snapshot::regions(pid).unwrap_or_default().into_iter();
                for span in
                    regions.filter(|region| region.file.is_some() && region.is_code).map(|region| region.mapping.span)
                {
                    self.inspect_file(pid, &format!("map_files/{:x}-{:x}", span.start, span.end));
                }
            }
        }
        self.await_interpreter(pid);
        if tracee.0 == pid && self.images.get(&pid).is_some_and(|image| image.let_go) {
            self.follow_loader(pid);
        }
    }

    /// `entry` is in the process's folder in `/proc`. Programs also map code that is no ELF file, as a JIT does.
    fn inspect_file(&mut self, pid: u32, entry: &str) {
        match open_regular(format!("/proc/{pid}/{entry}")).and_then(|file| self.library.add(file)) {
            Ok(module) => self.inspect(pid, module),
            Err(error) if error.is::<NotCode>() => {}
            Err(error) => self.doubt(pid, Doubt::not_probed(&error)),
        }
    }

    fn loader_call(&mut self, tracee: Tracee) {
        let Tracee(pid) = tracee;
        let (Some(loading), Ok(user)) = (self.loading.get_mut(&pid), tracee.registers()) else { return };
        if !user.is_entering_call() {
            return self.await_interpreter(pid);
        }
        loading.quiet_calls += 1;
        if !loading.loader.contains(&user.ip()) || loading.quiet_calls > loading.quiet_calls_allowed {
            self.loaded(pid);
        } else if let Some(entry) = mapped_code(user) {
            loading.quiet_calls = 0;
            self.inspect_file(pid, &entry);
        }
    }

    fn loaded(&mut self, pid: u32) {
        self.loading.remove(&pid);
        if self.images.get(&pid).is_some_and(|image| image.allocators.is_empty()) {
            self.doubt(pid, Doubt::NoAllocator);
        }
    }

    fn inspect(&mut self, pid: u32, module: Arc<Module>) {
        let image = self.images.entry(pid).or_default();
        // LeakSanitizer stops the program's threads with ptrace, and fails the run if it cannot.
        image.let_go |= module.survey.is_sanitizer;
        image.has_python |= matches!(module.survey.python, Some(Python::Known { .. }));
        if let Some(doubt) = prober::doubt_about(&module) {
            self.doubt(pid, doubt);
        }
        if module.survey.is_allocator() {
            self.probe(pid, module);
        }
    }

    /// BPF reads Python's frames only once the collector has told it where the interpreter is, which must be mapped by now.
    fn await_interpreter(&mut self, pid: u32) {
        let image = self.images.get_mut(&pid).filter(|image| image.has_python && !image.has_waited);
        if let Some((image, caller)) = image.zip(self.caller.as_ref()) {
            let started = Instant::now();
            caller.await_collector();
            image.has_waited = true;
            self.probes.spend(started.elapsed());
            log::debug!("pid {pid} has waited {:?} for its interpreter to be known", started.elapsed());
        }
    }

    fn probe(&mut self, pid: u32, module: Arc<Module>) {
        let (started, covered) = (Instant::now(), self.probes.cover(pid, &module));
        self.probes.spend(started.elapsed());
        let allocators = &mut self.images.entry(pid).or_default().allocators;
        if !prober::contains(allocators, &module) {
            allocators.push(module);
        }
        if let Err(error) = covered {
            self.notes.doubt(pid, Doubt::not_probed(&error));
        }
    }

    /// A doubt that forks of the process inherit.
    fn doubt(&mut self, pid: u32, doubt: Doubt) {
        self.images.entry(pid).or_default().doubts.push(doubt.clone());
        self.notes.doubt(pid, doubt);
    }
}

/// The entry in `/proc/PID` for the file that the thread's system call maps as code.
fn mapped_code(user: UserRegisters) -> Option<String> {
    let (call, arguments) = user.call();
    let call = Syscall::entered(call, arguments);
    call.code().and(call.mapped_descriptor()).map(|descriptor| format!("fd/{descriptor}"))
}
