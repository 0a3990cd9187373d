//! Loading the BPF programs, and attaching those for tracepoints.

use std::collections::HashMap;
use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::Map;

use super::features::Features;
use super::hooks::{Hook, Place};
use super::multi_link::{Handlers, MultiProgram};
use super::object::{Object, Use};
use super::skips::Skips;
use super::tracefs::Events;
use super::{counters, maps};
use crate::capture::Options;
use crate::capture::ebpf::errands::Errands;
use crate::capture::ebpf::sys::{self, Visitor};
use crate::host::switch::Switch;
use crate::profile::Mode;

pub struct Programs {
    pub ebpf: Ebpf,
    /// For the programs that are loaded only once they are needed.
    pub object: Object,
    pub errands: Errands,
    /// Whether the kernel's counters can be read to the page.
    pub exact_levels: bool,
    charges: bool,
    iterator_use: Use,
    visitors: HashMap<&'static str, Visitor>,
    /// For heap probes, where the kernel has multi links.
    pub multi: Option<MultiProgram>,
    pub hooked: Hooked,
}

#[derive(Default)]
pub struct Hooked {
    pub skips: Skips,
    links: Vec<OwnedFd>,
    /// Those that take long to close.
    pub perf_links: Vec<OwnedFd>,
    /// Why a tracepoint that needs a twin has none.
    pub twin_failure: Option<anyhow::Error>,
}

impl Programs {
    /// Loads the programs and attaches the tracepoints. They follow no task until they are told of one.
    ///
    /// This is most of tracer's start, so whatever can runs side by side.
    pub fn load(mode: Mode, options: &Options) -> Result<Self> {
        let (object, made) = beside(Object::parse, || {
            let features = Features::read(mode == Mode::Attach && !options.marks)?;
            anyhow::Ok((maps::create(&features, mode, options)?, features))
        });
        let ((ebpf, features), mut object) = (made?, object?);
        object.link(&maps::descriptors(&ebpf), features.preemption)?;
        let own = [("errand", Use::Untyped), ("read_totals", features.iterators)];
        let wanted = features.uses.iter().map(|(name, &purpose)| (name.as_str(), purpose)).chain(own);
        let load_multi = || MultiProgram::load(&object, Handlers::of_heap().plain);
        let (multi, loaded) = beside(
            || (options.heap && features.multi_links).then(load_multi).transpose(),
            || load_all(&object, wanted),
        );
        let (mut loaded, multi) = (loaded?, multi?.flatten());
        let [writer, reader] = own.map(|(name, _)| loaded.remove(name).expect("it was wanted"));
        Ok(Self {
            errands: Errands::new(writer, reader)?,
            hooked: attach(&loaded, &features.hooks)?,
            ebpf,
            object,
            exact_levels: features.layout.task_own_counts == 0,
            charges: features.charges,
            iterator_use: features.iterators,
            visitors: HashMap::new(),
            multi,
        })
    }

    /// Starts to follow these processes, and has every thread that is followed already report its CPU time.
    pub fn adopt(&mut self, pids: &[u32]) -> Result<()> {
        self.visit_tasks("adopt", pids)
    }

    /// Likewise after a loss. Those that are followed already have their levels read again.
    pub fn recover(&mut self, pids: &[u32]) -> Result<()> {
        self.visit_tasks("recover", pids)
    }

    /// Has the tree's pipes and sockets listed in the ring.
    pub fn count_buffers(&mut self) -> Result<()> {
        self.visit_tasks("count_buffers", &[])
    }

    pub fn load_iterator(&self, name: &str) -> Result<OwnedFd> {
        self.object.load(name, self.iterator_use)
    }

    fn visit_tasks(&mut self, name: &'static str, pids: &[u32]) -> Result<()> {
        if !self.visitors.contains_key(name) {
            self.visitors.insert(name, Visitor::of_all(self.load_iterator(name)?.as_fd())?);
        }
        for &pid in pids {
            self.errands.add_wish(pid).context("there are too many processes to attach to")?;
        }
        self.visitors[name].run().context("cannot go through the kernel's tasks")?;
        pids.iter().for_each(|&pid| self.errands.remove_wish(pid));
        Ok(())
    }

    /// Whether the kernel reports charges. It does not when the memory controller is switched off at boot.
    pub fn sees_charges(&self) -> Result<bool> {
        // The heap may have pages to spare, so only a new mapping is sure to cause a charge.
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_POPULATE);
        // SAFETY: nothing else uses the mapping, and unmapping `MAP_FAILED` does nothing.
        unsafe { libc::munmap(libc::mmap(std::ptr::null_mut(), 1, access, flags, -1, 0), 1) };
        Ok(self.charges && self.errands.counts()?.totals.charges_seen != 0)
    }

    pub fn take_map(&mut self, name: &str) -> Map {
        self.ebpf.take_map(name).expect("the object has the map")
    }
}

/// Each on a thread of its own.
fn load_all<'a>(object: &Object, wanted: impl Iterator<Item = (&'a str, Use)>) -> Result<HashMap<&'a str, OwnedFd>> {
    std::thread::scope(|scope| {
        let start = |(name, purpose)| scope.spawn(move || Ok((name, object.load(name, purpose)?)));
        Vec::from_iter(wanted.map(start))
            .into_iter()
            .map(|thread| thread.join().expect("loading does not panic"))
            .collect()
    })
}

fn attach(loaded: &HashMap<&str, OwnedFd>, hooks: &[Hook]) -> Result<Hooked> {
    let (mut hooked, mut events) = (Hooked::default(), None);
    for hook in hooks {
        let mut attached = Vec::new();
        let twins_alone = hook.twin.is_some() && Switch::FirstTwins.is_off();
        for (name, place) in hook.programs().skip(twins_alone.into()) {
            let program = loaded[name.as_str()].as_fd();
            let on_tracepoint = |untyped| {
                let link = sys::link_to_tracepoint(program, untyped);
                link.with_context(|| format!("cannot attach the program {name} to its tracepoint"))
            };
            match place {
                Place::Typed(_) => hooked.links.push(on_tracepoint(None)?),
                Place::Untyped(tracepoint) => hooked.links.push(on_tracepoint(Some(tracepoint))?),
                Place::Counter(number) => hooked.perf_links.extend(counters::attach(program, number)?),
                Place::Perf(event) => {
                    let events = events.take().map_or_else(Events::open, Ok).map(|opened| events.insert(opened));
                    match events.and_then(|events| events.attach(program, event)) {
                        Ok(link) => hooked.perf_links.push(link),
                        Err(error) => {
                            hooked.twin_failure = Some(error.context(format!("cannot attach to {event} through perf")));
                            continue;
                        }
                    }
                }
            }
            attached.push(program.try_clone_to_owned()?);
        }
        if !hook.losses.is_empty() {
            hooked.skips.watch(attached, hook.losses);
        }
    }
    Ok(hooked)
}

/// Runs `aside` on a thread of its own while this one runs `here`.
fn beside<A: Send, B>(aside: impl FnOnce() -> A + Send, here: impl FnOnce() -> B) -> (A, B) {
    std::thread::scope(|scope| {
        let (aside, here) = (scope.spawn(aside), here());
        (aside.join().expect("loading does not panic"), here)
    })
}
