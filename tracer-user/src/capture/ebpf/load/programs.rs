//! Loading the BPF programs, and attaching those for tracepoints.

use std::collections::HashMap;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};

use anyhow::{Context, Result, ensure};
use aya::maps::{Map, MapData};
use aya::programs::{BtfTracePoint, Iter, Program, ProgramError};
use aya::{Btf, Ebpf, Endianness};
use tracer_ebpf::state::{MAX_CPUS, SCRATCH_PER_CPU, Settings};
use zerocopy::IntoBytes;

use super::features::Features;
use super::hooks::{Hook, Place};
use super::loader;
use super::multi_link::{Handlers, MultiProgram};
use super::object::Object;
use super::skips::Skips;
use super::tracefs::Events;
use crate::capture::Options;
use crate::capture::ebpf::errands::Errands;
use crate::capture::ebpf::sys::Visitor;
use crate::host::clock::work_ns;
use crate::host::switch::Switch;
use crate::profile::Mode;

/// The maps that fill with what the target does.
const GROWING_MAPS: [&str; 4] = ["SPACES", "RULES", "SHARED_FILES", "INTERPRETERS"];

/// The iterator that every trace needs. The others are loaded when they are first used.
const READ_TOTALS: &str = "read_totals";

pub struct Programs {
    pub ebpf: Ebpf,
    pub errands: Errands,
    /// Whether the kernel's counters can be read to the page.
    pub exact_levels: bool,
    charges: bool,
    places: Btf,
    object: Object,
    /// The maps, for programs that aya does not load. The ring's is open for as long as records are taken.
    descriptors: HashMap<String, RawFd>,
    /// For heap probes, where the kernel has multi links.
    pub multi: Option<MultiProgram>,
    pub hooked: Hooked,
}

#[derive(Default)]
pub struct Hooked {
    pub skips: Skips,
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
        // aya tries the kernel's features on first use.
        let features = beside(aya::features, Features::read).1?;
        let object = Object::link(features.preemption)?;
        let (btf, ebpf) = beside(
            || Btf::parse(&features.places, Endianness::default()),
            || create_maps(&object, &features, mode, options),
        );
        let (mut ebpf, btf) = (ebpf?, btf?);
        let descriptors = map_descriptors(&ebpf);
        let (multi, verified) = beside(
            || {
                let load = || MultiProgram::load(&object, &descriptors, Handlers::of_heap().plain);
                if options.heap && features.multi_links { load() } else { Ok(None) }
            },
            || verify(&mut ebpf, &features.hooks, &btf),
        );
        let multi = verified.and(multi)?;
        let hooked = attach(&mut ebpf, &features.hooks)?;
        let errands = Errands::new(descriptor(&ebpf, "errand")?, descriptor(&ebpf, READ_TOTALS)?)?;
        let exact_levels = features.layout.task_own_counts == 0;
        Ok(Self {
            ebpf,
            errands,
            exact_levels,
            charges: features.charges,
            places: btf,
            object,
            descriptors,
            multi,
            hooked,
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

    pub fn load_multi(&self, name: &str) -> Result<Option<MultiProgram>> {
        MultiProgram::load(&self.object, &self.descriptors, name)
    }

    /// A task iterator.
    pub fn iterator(&mut self, name: &str) -> Result<OwnedFd> {
        let iterator: &mut Iter = program(&mut self.ebpf, name).try_into()?;
        if iterator.fd().is_err() {
            iterator.load("task", &self.places).map_err(|error| refusal(name, error))?;
        }
        descriptor(&self.ebpf, name)
    }

    fn visit_tasks(&mut self, name: &str, pids: &[u32]) -> Result<()> {
        let visitor = Visitor::of_all(self.iterator(name)?.as_fd())?;
        for &pid in pids {
            self.errands.add_wish(pid).context("there are too many processes to attach to")?;
        }
        visitor.run().context("cannot go through the kernel's tasks")?;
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

fn attach(ebpf: &mut Ebpf, hooks: &[Hook]) -> Result<Hooked> {
    let (mut hooked, mut events) = (Hooked::default(), None);
    for hook in hooks {
        let mut attached = Vec::new();
        let twins_alone = hook.twin.is_some() && Switch::FirstTwins.is_off();
        for (name, place) in hook.programs().skip(twins_alone.into()) {
            let outcome = match (program(ebpf, &name), place) {
                (Program::RawTracePoint(program), Place::Untyped(tracepoint)) => program.attach(tracepoint).map(drop),
                (program, Place::Perf(event)) => {
                    let events = events.take().map_or_else(Events::open, Ok).map(|opened| events.insert(opened));
                    match events.and_then(|events| events.attach(program.fd()?.as_fd(), event)) {
                        Ok(link) => hooked.perf_links.push(link),
                        Err(error) => {
                            hooked.twin_failure = Some(error.context(format!("cannot attach to {event} through perf")));
                            continue;
                        }
                    }
                    Ok(())
                }
                (typed, _) => <&mut BtfTracePoint>::try_from(typed)?.attach().map(drop),
            };
            outcome.with_context(|| format!("cannot attach the program {name} to its tracepoint"))?;
            attached.push(name);
        }
        if !hook.losses.is_empty() {
            let programs = attached.iter().map(|name| descriptor(ebpf, name)).collect::<Result<_>>()?;
            hooked.skips.watch(programs, hook.losses);
        }
    }
    Ok(hooked)
}

/// Of a program that is loaded.
pub fn descriptor(ebpf: &Ebpf, name: &str) -> Result<OwnedFd> {
    Ok(ebpf.program(name).expect("the object has the program").fd()?.as_fd().try_clone_to_owned()?)
}

/// Runs `aside` on a thread of its own while this one runs `here`.
fn beside<A: Send, B>(aside: impl FnOnce() -> A + Send, here: impl FnOnce() -> B) -> (A, B) {
    std::thread::scope(|scope| {
        let (aside, here) = (scope.spawn(aside), here());
        (aside.join().expect("loading does not panic"), here)
    })
}

fn create_maps(object: &Object, features: &Features, mode: Mode, options: &Options) -> Result<Ebpf> {
    let cpus = aya::util::nr_cpus().map_err(|(_, error)| error).context("cannot count the CPUs")? as u32;
    ensure!(cpus <= MAX_CPUS, "this machine has {cpus} CPUs, and tracer supports {MAX_CPUS}");
    let online = aya::util::online_cpus().map_err(|(_, error)| error).context("cannot list the CPUs")?;
    let online_cpus = online.into_iter().max().map_or(cpus, |highest| highest + 1);
    let settings = Settings {
        layout: features.layout,
        cpus,
        online_cpus,
        ring_bytes: options.ring_bytes(),
        stacks: options.stacks.into(),
        heap: options.heap.into(),
        attaches: (mode == Mode::Attach).into(),
        late_exit: features.late_exit.into(),
        twins: features.hooks.iter().any(|hook| hook.twin.is_some()).into(),
    };
    let log_level = if log::log_enabled!(log::Level::Debug) { aya_log::Level::Debug as u8 } else { 0 };

    let mut loader = loader::new();
    for name in GROWING_MAPS.into_iter().filter(|_| Switch::Room.is_off()) {
        loader.map_max_entries(name, 2);
    }
    loader
        .btf(None)
        .allow_unsupported_maps()
        .override_global("SETTINGS", settings.as_bytes(), true)
        .override_global(aya_log::LEVEL, &log_level, true)
        .map_max_entries("RING", settings.ring_bytes)
        .map_max_entries("SCRATCH", online_cpus * SCRATCH_PER_CPU)
        .load(object.bytes())
        .context("the kernel refused tracer's BPF maps")
}

fn map_descriptors(ebpf: &Ebpf) -> HashMap<String, RawFd> {
    ebpf.maps().filter_map(|(name, map)| Some((name.to_owned(), map_data(map)?.fd().as_fd().as_raw_fd()))).collect()
}

/// Loads the programs for these hooks, and those that the collector runs itself.
fn verify(ebpf: &mut Ebpf, hooks: &[Hook], btf: &Btf) -> Result<()> {
    let places: HashMap<_, _> = hooks.iter().flat_map(Hook::programs).collect();
    let load = |name: &str, program: &mut Program| {
        let started_ns = work_ns();
        let loaded = match (program, places.get(name)) {
            (Program::BtfTracePoint(program), Some(Place::Typed(tracepoint))) => program.load(tracepoint, btf),
            (Program::TracePoint(program), Some(_)) => program.load(),
            (Program::RawTracePoint(program), place) if place.is_some() || name == "errand" => program.load(),
            (Program::Iter(program), _) if name == READ_TOTALS => program.load("task", btf),
            _ => return Ok(()),
        };
        log::debug!("the program {name} took {} µs to load", (work_ns() - started_ns) / 1000);
        loaded.map_err(|error| refusal(name, error))
    };
    std::thread::scope(|scope| {
        let loading: Vec<_> =
            ebpf.programs_mut().map(|(name, program)| scope.spawn(move || load(name, program))).collect();
        loading.into_iter().try_for_each(|thread| thread.join().expect("loading does not panic"))
    })
}

pub fn program<'a>(ebpf: &'a mut Ebpf, name: &str) -> &'a mut Program {
    ebpf.program_mut(name).expect("the object has the program")
}

/// The verifier's log runs to megabytes, so it is shown only on request.
pub fn refusal(name: &str, error: ProgramError) -> anyhow::Error {
    let ProgramError::LoadError { io_error, verifier_log } = error else { return error.into() };
    log::debug!("{verifier_log}");
    let fix = match io_error.kind() {
        std::io::ErrorKind::PermissionDenied if verifier_log.to_string().is_empty() => {
            "run tracer with sudo, on a kernel that is not locked down for confidentiality"
        }
        _ => "run again with --verbose, and report the output with the kernel's version",
    };
    anyhow::anyhow!("the kernel refused the BPF program {name} ({io_error}); {fix}")
}

fn map_data(map: &Map) -> Option<&MapData> {
    match map {
        Map::Array(data)
        | Map::HashMap(data)
        | Map::PerCpuArray(data)
        | Map::ProgramArray(data)
        | Map::RingBuf(data)
        | Map::Unsupported(data) => Some(data),
        _ => None,
    }
}
