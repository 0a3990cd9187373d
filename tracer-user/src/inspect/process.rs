//! Inspecting one process.

use std::io::ErrorKind;

use anyhow::Result;

use super::census::Census;
use super::doubts::Doubts;
use super::memory::Memory;
use super::target::Target;
use super::{modules, survey, verdict};
use crate::host::clock::{cpu_time, tick};
use crate::host::courtesy::Courtesy;
use crate::host::snapshot;
use crate::metric::Quality;
use crate::profile::inspection::{Allocator, Heap, Parts, Process};

pub fn inspect(pid: u32, courtesy: Option<&Courtesy>) -> Result<Process> {
    snapshot::await_exec(pid);
    let (target, cpu_before) = (Target::open(pid, courtesy)?, cpu_time(pid));
    let thread = snapshot::live_thread(pid);
    let (program, threads) = (snapshot::program(thread), snapshot::threads(pid).len() as u64);
    let (modules, runtimes) = (modules::find(&target), modules::runtimes(&target, thread));
    let mut memory = Memory::new(&target, target.anonymous_pages());
    memory.modules = modules.iter().flat_map(|module| module.segments.clone()).collect();
    let mut census = Census::new(memory, runtimes.has_python);
    let (parts, heaps) = survey::survey(&mut census, &target.layout(program.program_break));
    let now = snapshot::summed_proportions([snapshot::live_thread(pid)]);
    // This comes first: a thread that stops in between has its time counted by then.
    let uncounted = tick() * snapshot::running_threads(pid) as u32;
    let ran = cpu_time(pid).zip(cpu_before).map(|(after, before)| after.saturating_sub(before) + uncounted);
    let ran = ran.filter(|_| now.anon_bytes > 0).ok_or(std::io::Error::from(ErrorKind::NotFound))?;
    let doubts = Doubts::of(&census, &parts, &heaps, &now, ran, threads);
    let symbols = modules::name_vtables(&target, &modules, &census.types.unnamed());
    let mut process = Process {
        pid,
        command: program.command.to_vec(),
        allocator: main_allocator(&heaps, &parts, runtimes.other).to_owned(),
        anonymous_bytes: parts.sum(),
        proportional_bytes: now.own_anon_bytes,
        shared_bytes: now.own_shmem_bytes,
        swapped_bytes: now.swapped_bytes,
        threads,
        parts,
        other_reason: other_reason(&parts, census.unread_bytes, runtimes.other),
        quality: if doubts.reason.is_some() { Quality::Approximate } else { Quality::Exact },
        error_bound: doubts.reason.as_ref().map(|_| doubts.bound),
        reason: doubts.reason,
        verdict: String::new(),
        heaps,
        sizes: census.sizes(),
        types: census.types.rows(&symbols),
    };
    process.verdict = verdict::of(&process, doubts.damaged_bytes);
    Ok(process)
}

/// The one that holds most. Python's small objects only come on top of one.
fn main_allocator(heaps: &[Heap], parts: &Parts, other: Option<&'static str>) -> &'static str {
    let read = heaps
        .iter()
        .filter(|heap| heap.allocator != Allocator::Pymalloc)
        .map(|heap| (heap.used_bytes + heap.free_bytes, heap.allocator.name()));
    read.chain(other.map(|name| (parts.other, name))).max().map_or("unknown", |(_, name)| name)
}

fn other_reason(parts: &Parts, unread: u64, other: Option<&str>) -> Option<String> {
    (parts.other > 0).then(|| match other {
        _ if unread > parts.other / 2 => "heap that could not be walked".to_owned(),
        Some(name) => format!("memory of {name}, whose blocks tracer cannot read, and the program's own mappings"),
        None => "mappings that the program, or an allocator that tracer does not know, manages itself".to_owned(),
    })
}
