//! Loading the BPF programs, and talking to their maps.

use std::io::Read;
use std::os::fd::{AsFd, AsRawFd, RawFd};

use anyhow::{Context, Result, ensure};
use aya::maps::{Array, HashMap, Map, MapData, PerCpuArray};
use aya::programs::{BtfTracePoint, Iter, Program, ProgramError};
use aya::{Btf, Ebpf, Endianness, Pod};
use tracer_ebpf::state::{Costs, MAX_CPUS, SCRATCH_PER_CPU, Settings, Switches, Totals};
use zerocopy::{FromBytes, IntoBytes};

use super::features::Features;
use super::loader;
use super::multi_link::MultiProgram;
use crate::capture::{Options, is_switched_off};
use crate::profile::Mode;

pub static OBJECT: &[u8] = aya::include_bytes_aligned!("../../../tracer.bpf.o");

/// The maps that fill with what the target does.
const GROWING_MAPS: [&str; 4] = ["SPACES", "RULES", "SHARED_FILES", "INTERPRETERS"];

/// Lets aya copy a shared struct to and from a map.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Plain<T>(pub T);

// SAFETY: `FromBytes` and `IntoBytes` say that every bit pattern is valid and that there is no padding.
unsafe impl<T: Copy + FromBytes + IntoBytes + 'static> Pod for Plain<T> {}

pub struct Programs {
    pub ebpf: Ebpf,
    /// Whether the kernel's counters can be read to the page.
    pub exact_levels: bool,
    charges: bool,
    /// For heap probes, where the kernel has multi links.
    pub multi: Option<MultiProgram>,
}

impl Programs {
    /// Loads the programs and attaches the tracepoints. They follow no task until [`Self::adopt`].
    ///
    /// This is most of tracer's start, so whatever can runs side by side.
    pub fn load(mode: Mode, options: &Options) -> Result<Self> {
        // aya tries the kernel's features on first use.
        let features = beside(aya::features, Features::read).1?;
        let (btf, ebpf) =
            beside(|| Btf::parse(&features.hooks, Endianness::default()), || create_maps(&features, mode, options));
        let (mut ebpf, btf) = (ebpf?, btf?);
        let (tracepoints, descriptors) = (features.tracepoints(), map_descriptors(&ebpf));
        let (multi, verified) = beside(
            || if options.heap && features.multi_links { MultiProgram::load(&descriptors) } else { Ok(None) },
            || verify(&mut ebpf, &tracepoints, &btf),
        );
        let multi = verified.and(multi)?;

        for (name, tracepoint) in tracepoints {
            let attached = match program(&mut ebpf, name) {
                Program::RawTracePoint(program) => program.attach(tracepoint).map(drop),
                typed => <&mut BtfTracePoint>::try_from(typed)?.attach().map(drop),
            };
            attached.with_context(|| format!("cannot attach to the tracepoint {tracepoint}"))?;
        }
        Ok(Self { ebpf, exact_levels: features.exact_levels, charges: features.charges, multi })
    }

    /// Starts to follow these processes, and has every thread that is followed already report its CPU time.
    pub fn adopt(&mut self, pids: &[u32]) -> Result<()> {
        let mut wanted: HashMap<_, u32, u32> =
            self.ebpf.map_mut("WANTED").expect("the object has the map").try_into()?;
        for pid in pids {
            wanted.insert(pid, 1, 0).context("there are too many processes to attach to")?;
        }
        let iterator: &mut Iter = program(&mut self.ebpf, "adopt").try_into()?;
        let link = iterator.attach()?;
        let mut tasks = iterator.take_link(link)?.into_file()?;
        tasks.read_to_end(&mut Vec::new()).context("cannot go through the kernel's tasks")?;
        let mut wanted: HashMap<_, u32, u32> =
            self.ebpf.map_mut("WANTED").expect("the object has the map").try_into()?;
        Ok(pids.iter().try_for_each(|pid| wanted.remove(pid))?)
    }

    pub fn totals(&self) -> Result<Totals> {
        let map = self.ebpf.map(".data.totals").expect("the object has the map");
        Ok(Array::<_, Plain<Totals>>::try_from(map)?.get(&0, 0)?.0)
    }

    pub fn switch(&mut self, change: impl FnOnce(&mut Switches)) -> Result<()> {
        let map = self.ebpf.map_mut(".data.switches").expect("the object has the map");
        let mut map = Array::<_, Plain<Switches>>::try_from(map)?;
        let mut switches = map.get(&0, 0)?;
        change(&mut switches.0);
        Ok(map.set(0, switches, 0)?)
    }

    /// Summed over the CPUs.
    pub fn costs(&self) -> Result<Costs> {
        let map = self.ebpf.map("COSTS").expect("the object has the map");
        let each = PerCpuArray::<_, Plain<Costs>>::try_from(map)?.get(&0, 0)?;
        let sum = |part: fn(&Costs) -> u64| each.iter().map(|costs| part(&costs.0)).sum();
        Ok(Costs {
            traps: sum(|costs| costs.traps),
            stepped: sum(|costs| costs.stepped),
            program_ns: sum(|costs| costs.program_ns),
        })
    }

    /// Whether the kernel reports charges. It does not when the memory controller is switched off at boot.
    pub fn sees_charges(&self) -> Result<bool> {
        // The heap may have pages to spare, so only a new mapping is sure to cause a charge.
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_POPULATE);
        // SAFETY: nothing else uses the mapping, and unmapping `MAP_FAILED` does nothing.
        unsafe { libc::munmap(libc::mmap(std::ptr::null_mut(), 1, access, flags, -1, 0), 1) };
        Ok(self.charges && self.totals()?.charges_seen != 0)
    }

    pub fn take_map(&mut self, name: &str) -> Map {
        self.ebpf.take_map(name).expect("the object has the map")
    }

    /// The kernel skips a program that is running on that CPU already. Interrupts do that to the programs for counters,
    /// over pages that tracer does not count; for the others it takes preemption, and an event is gone.
    pub fn may_have_missed_events(&self) -> bool {
        let skipped = |name: &str| {
            let descriptor = self.ebpf.program(name)?.fd().ok()?.as_fd().as_raw_fd();
            let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{descriptor}")).ok()?;
            info.lines().find_map(|line| line.strip_prefix("recursion_misses:"))?.trim().parse::<u64>().ok()
        };
        ["sys_exit", "task_newtask", "process_exec", "process_exit", "exit_mmap"]
            .into_iter()
            .filter_map(skipped)
            .any(|runs| runs > 0)
    }
}

/// Runs `aside` on a thread of its own while this one runs `here`.
fn beside<A: Send, B>(aside: impl FnOnce() -> A + Send, here: impl FnOnce() -> B) -> (A, B) {
    std::thread::scope(|scope| {
        let (aside, here) = (scope.spawn(aside), here());
        (aside.join().expect("loading does not panic"), here)
    })
}

fn create_maps(features: &Features, mode: Mode, options: &Options) -> Result<Ebpf> {
    let cpus = aya::util::nr_cpus().map_err(|(_, error)| error).context("cannot count the CPUs")? as u32;
    ensure!(cpus <= MAX_CPUS, "this machine has {cpus} CPUs, and tracer supports {MAX_CPUS}");
    let settings = Settings {
        layout: features.layout,
        cpus,
        ring_bytes: options.ring_bytes(),
        stacks: options.stacks.into(),
        heap: options.heap.into(),
        attaches: (mode == Mode::Attach).into(),
        late_exit: features.late_exit.into(),
    };
    let log_level = if log::log_enabled!(log::Level::Debug) { aya_log::Level::Debug as u8 } else { 0 };

    let mut loader = loader::new();
    for name in GROWING_MAPS.into_iter().filter(|_| is_switched_off("room")) {
        loader.map_max_entries(name, 2);
    }
    loader
        .btf(None)
        .allow_unsupported_maps()
        .override_global("SETTINGS", settings.as_bytes(), true)
        .override_global(aya_log::LEVEL, &log_level, true)
        .map_max_entries("RING", settings.ring_bytes)
        .map_max_entries("SCRATCH", cpus * SCRATCH_PER_CPU)
        .load(OBJECT)
        .context("the kernel refused tracer's BPF maps")
}

fn map_descriptors(ebpf: &Ebpf) -> std::collections::HashMap<String, RawFd> {
    ebpf.maps().filter_map(|(name, map)| Some((name.to_owned(), map_data(map)?.fd().as_fd().as_raw_fd()))).collect()
}

/// Loads the programs for these tracepoints, and the iterator.
fn verify(ebpf: &mut Ebpf, tracepoints: &[(&str, &str)], btf: &Btf) -> Result<()> {
    let load = |name: &str, program: &mut Program| {
        let loaded = match (program, tracepoints.iter().find(|(wanted, _)| *wanted == name)) {
            (Program::BtfTracePoint(program), Some((_, tracepoint))) => program.load(tracepoint, btf),
            (Program::RawTracePoint(program), Some(_)) => program.load(),
            (Program::Iter(program), _) => program.load("task", btf),
            _ => Ok(()),
        };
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
