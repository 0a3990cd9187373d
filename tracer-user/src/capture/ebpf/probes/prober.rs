//! Which allocators are probed in which process.

use std::fs::File;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use super::hazards::Hazards;
use super::keeper::{Keeper, Link};
use super::links::{self, Attacher};
use crate::binary::{Module, Probes};
use crate::capture::ebpf::load::multi_link::{Handlers, Kind, MultiProgram, Place};
use crate::capture::ebpf::load::programs::Programs;
use crate::event::Doubt;

const MAX_DEFERRED_LINKS: usize = 512;
/// The kernel asks each process's link at every trap.
const MOST_WITH_LARGE_PROBES: usize = 64;

/// How far the heap probes are on their way out.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Placing,
    Removing,
    Gone,
}

/// The kernel side, shared by the collector and the thread that holds new processes.
#[derive(Clone)]
pub struct Kernel(Arc<Mutex<Prober>>);

impl Kernel {
    pub fn new(mut programs: Programs, heap: bool) -> Result<Self> {
        let multi = programs.multi.take();
        let has_multi_links = multi.is_some();
        let attacher = heap.then(|| Attacher::new(multi, &programs.object, Handlers::of_heap())).transpose()?;
        let hazards = heap.then(Hazards::find).unwrap_or_default();
        let links = std::mem::take(&mut programs.hooked.perf_links);
        let keeper = Keeper::new(heap || !links.is_empty())?;
        Ok(Self(Arc::new(Mutex::new(Prober {
            _perf_links: links.into_iter().map(|link| keeper.keep_until_the_end(link)).collect(),
            own: None,
            programs,
            attacher,
            has_multi_links,
            stage: Stage::Placing,
            hold_time: Duration::ZERO,
            hazards,
            processes: FxHashMap::default(),
            ever_probed: Vec::new(),
            leaderless: FxHashSet::default(),
            deferred: Vec::new(),
            keeper,
            has_survivors: true,
        }))))
    }

    /// Returns a function for when the heap probes are gone. It does not keep the kernel side alive.
    pub fn note_gone(&self) -> impl FnOnce() + use<> {
        let kernel = Arc::downgrade(&self.0);
        move || kernel.upgrade().into_iter().for_each(|prober| Self(prober).lock().stage = Stage::Gone)
    }

    pub fn lock(&self) -> MutexGuard<'_, Prober> {
        self.0.lock().expect("no thread panics with the lock")
    }
}

#[derive(Default)]
struct Probed {
    modules: Vec<Arc<Module>>,
    links: Vec<Link>,
}

pub struct Prober {
    pub programs: Programs,
    /// For the heap probes, and after them for those on large requests.
    attacher: Option<Attacher>,
    has_multi_links: bool,
    pub stage: Stage,
    /// How long holding has kept the target's threads from running.
    pub hold_time: Duration,
    hazards: Hazards,
    /// A process's probes cover its threads and survive exec, but not fork.
    processes: FxHashMap<u32, Probed>,
    ever_probed: Vec<Arc<Module>>,
    /// Closing any link removes the breakpoints from a process whose first thread has exited, so closes wait for it.
    leaderless: FxHashSet<u32>,
    deferred: Vec<Link>,
    /// They are dropped before the keeper, which then closes them.
    _perf_links: Vec<std::os::fd::OwnedFd>,
    own: Option<Probed>,
    pub keeper: Keeper,
    /// Until the trace is known to have outlived its last process.
    pub has_survivors: bool,
}

pub fn contains(modules: &[Arc<Module>], module: &Arc<Module>) -> bool {
    modules.iter().any(|known| Arc::ptr_eq(known, module))
}

impl Prober {
    /// Probes an allocator in a process, unless it is probed there already.
    pub fn cover(&mut self, pid: u32, module: &Arc<Module>) -> Result<()> {
        if self.stage != Stage::Placing || contains(&self.processes.entry(pid).or_default().modules, module) {
            return Ok(());
        }
        self.hazards.check(pid, &module.survey.probes)?;
        self.place(pid, &module.file, links::places(&module.survey.probes))?;
        log::debug!("probed {} functions in process {pid}", module.survey.probes.entries.len());
        self.note_covered(pid, module);
        Ok(())
    }

    fn note_covered(&mut self, pid: u32, module: &Arc<Module>) {
        self.processes.entry(pid).or_default().modules.push(module.clone());
        if !contains(&self.ever_probed, module) {
            self.ever_probed.push(module.clone());
        }
    }

    /// Probes functions of tracer's own program, in its own process. They stay until the end, because a page that the
    /// keeper frees is taken for the target's.
    pub fn cover_self(&mut self, probes: &Probes) -> Result<()> {
        let pid = std::process::id();
        let placed = self.place(pid, &File::open("/proc/self/exe")?, links::places(probes));
        self.own = self.processes.remove(&pid);
        placed
    }

    /// Once the heap probes are gone: probes the large requests of a C library in a process.
    pub fn cover_large(&mut self, pid: u32, module: &Arc<Module>) -> Result<()> {
        let is_new = self.processes.get(&pid).is_none_or(|probed| !contains(&probed.modules, module));
        let has_room = self.processes.len() < MOST_WITH_LARGE_PROBES;
        if !is_new || !has_room {
            return Ok(());
        }
        if self.attacher.is_none() {
            let object = &self.programs.object;
            let multi = if self.has_multi_links { MultiProgram::load(object, Handlers::LARGE.plain)? } else { None };
            self.attacher = Some(Attacher::new(multi, object, Handlers::LARGE)?);
        }
        self.place(pid, &module.file, vec![(Kind::Plain, module.large_path().to_vec())])?;
        log::debug!("probed the large requests of process {pid}");
        self.note_covered(pid, module);
        Ok(())
    }

    fn place(&mut self, pid: u32, file: &File, places: Vec<(Kind, Vec<Place>)>) -> Result<()> {
        let attacher = self.attacher.as_ref().context("the probes have been removed")?;
        let links = &mut self.processes.entry(pid).or_default().links;
        for (order, program) in attacher.orders(pid, places)? {
            links.push(self.keeper.make(&order, program, file)?);
        }
        Ok(())
    }

    pub fn probed_pids(&self) -> Vec<u32> {
        self.processes.keys().copied().collect()
    }

    /// For a process that has ended, this is a guess from whether the allocator was ever probed.
    pub fn covers(&self, pid: u32, module: &Arc<Module>) -> bool {
        contains(self.processes.get(&pid).map_or(&self.ever_probed, |probed| &probed.modules), module)
    }

    /// To be called while the process's first thread is stopped on its way out.
    pub fn keep_without_leader(&mut self, pid: u32) {
        self.keeper.closing()();
        self.leaderless.insert(pid);
    }

    pub fn release(&mut self, pid: u32) {
        self.leaderless.remove(&pid);
        self.deferred.extend(self.processes.remove(&pid).into_iter().flat_map(|probed| probed.links));
        if self.deferred.len() > MAX_DEFERRED_LINKS {
            self.leaderless.clear();
        }
        if self.leaderless.is_empty() {
            self.deferred.drain(..).for_each(|link| self.keeper.close(link));
        }
    }

    /// Waits until the processes that live on have their code back.
    pub fn restore_survivors(&mut self) {
        self.release_all();
        if self.has_survivors && !self.ever_probed.is_empty() {
            self.keeper.closing()();
        }
    }

    /// Starts to remove every probe, and places no more heap probes.
    pub fn release_all(&mut self) {
        self.attacher = None;
        self.leaderless.clear();
        if self.stage == Stage::Placing {
            self.stage = Stage::Removing;
        }
        for pid in self.probed_pids() {
            self.release(pid);
        }
    }
}

/// What keeps the heap figures of a program with this module from being exact.
pub fn doubt_about(module: &Module) -> Option<Doubt> {
    module.survey.is_sanitizer.then_some(Doubt::Sanitizer).or(module.probe_gap().map(Doubt::ProbeGap))
}
