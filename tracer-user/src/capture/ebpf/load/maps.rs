//! Making the BPF maps, with the settings in one of them.

use std::collections::HashMap;
use std::os::fd::{AsFd, AsRawFd, RawFd};

use anyhow::{Context, Result, ensure};
use aya::Ebpf;
use aya::maps::{Map, MapData};
use tracer_ebpf::state::{MAX_CPUS, SCRATCH_PER_CPU, Settings};
use zerocopy::IntoBytes;

use super::features::Features;
use super::loader;
use crate::arch::{BPF_OBJECT, address_bits, page_size};
use crate::capture::Options;
use crate::host::switch::Switch;
use crate::profile::Mode;

/// The maps that fill with what the target does.
const GROWING_MAPS: [&str; 4] = ["SPACES", "RULES", "SHARED_FILES", "INTERPRETERS"];

pub fn create(features: &Features, mode: Mode, options: &Options) -> Result<Ebpf> {
    let cpus = aya::util::nr_cpus().map_err(|(_, error)| error).context("cannot count the CPUs")? as u32;
    ensure!(cpus <= MAX_CPUS, "this machine has {cpus} CPUs, and tracer supports {MAX_CPUS}");
    let online = aya::util::online_cpus().map_err(|(_, error)| error).context("cannot list the CPUs")?;
    let online_cpus = online.into_iter().max().map_or(cpus, |highest| highest + 1);
    let settings = Settings {
        layout: features.layout,
        cpus,
        online_cpus,
        ring_bytes: options.ring_bytes(),
        page_bits: page_size().ilog2(),
        address_bits: address_bits(),
        stacks: options.stacks.into(),
        heap: options.heap.into(),
        attaches: (mode == Mode::Attach).into(),
        late_exit: features.late_exit.into(),
        twins: features.hooks.iter().any(|hook| hook.twin.is_some()).into(),
        quiet: features.quiet.into(),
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
        .load(BPF_OBJECT)
        .context("the kernel refused tracer's BPF maps")
}

pub fn descriptors(ebpf: &Ebpf) -> HashMap<String, RawFd> {
    ebpf.maps().filter_map(|(name, map)| Some((name.to_owned(), map_data(map)?.fd().as_fd().as_raw_fd()))).collect()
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
