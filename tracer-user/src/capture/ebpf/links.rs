//! Attaching uprobes to one process, with the best kind of link that the kernel has.

use std::num::NonZeroU32;
use std::path::Path;

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::programs::UProbe;
use aya::programs::uprobe::{UProbeAttachLocation, UProbeAttachPoint, UProbeScope};
use tracer_ebpf::state::cookie;

use super::multi_link::MultiProgram;
use super::programs::{program, refusal};
use crate::capture::is_switched_off;
use crate::symbols::{ProbePoint, Probes};

/// Dropping it removes the probes, and takes tens of milliseconds.
pub type Link = Box<dyn Send>;

/// A probe's offset in its file, and its cookie.
pub type Place = (u64, u64);

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Plain,
    Return,
}

impl Kind {
    pub fn program(self) -> &'static str {
        match (self, is_switched_off("heap-programs")) {
            (Self::Plain, false) => "heap_probe",
            (Self::Return, false) => "heap_return",
            (Self::Plain, true) => "heap_nothing",
            (Self::Return, true) => "heap_nothing_return",
        }
    }
}

pub enum Attacher {
    Multi(MultiProgram),
    /// One perf event for each probe.
    Single,
}

impl Attacher {
    pub fn new(multi: Option<MultiProgram>, ebpf: &mut Ebpf) -> Result<Self> {
        if multi.is_none() {
            uprobe(ebpf, Kind::Plain)?;
            uprobe(ebpf, Kind::Return)?;
        }
        Ok(multi.map_or(Self::Single, Self::Multi))
    }

    /// Adds the links to `links` as they are made, so that a failure leaves none behind unowned.
    pub fn attach(&self, ebpf: &mut Ebpf, pid: u32, path: &Path, probes: &Probes, links: &mut Vec<Link>) -> Result<()> {
        let scope = UProbeScope::OneProcess(NonZeroU32::new(pid).context("the process has no pid here")?);
        for (kind, places) in places(probes).into_iter().filter(|(_, places)| !places.is_empty()) {
            if let Self::Multi(program) = self {
                links.push(Box::new(program.attach(pid, path, &places, kind)?));
                continue;
            }
            let program = uprobe(ebpf, kind)?;
            for (offset, cookie) in places {
                let location = UProbeAttachLocation::AbsoluteOffset(offset);
                let link = program.attach(UProbeAttachPoint { location, cookie: Some(cookie) }, path, scope)?;
                links.push(Box::new(program.take_link(link)?));
            }
        }
        Ok(())
    }
}

/// In the order in which to place them. Entries come last: a call that is seen to start must be seen to end.
fn places(probes: &Probes) -> [(Kind, Vec<Place>); 2] {
    let place = |point: &ProbePoint, flags| (point.offset, point.cookie() | flags);
    let returning = probes.entries.iter().filter(|point| point.needs_return());
    let returns = returning.map(|&point| place(&ProbePoint { stepped: false, ..point }, cookie::LEAVES));
    let exits = probes.exits.iter().map(|point| place(point, cookie::LEAVES));
    let entries = probes.entries.iter().map(|point| place(point, 0));
    [(Kind::Return, returns.collect()), (Kind::Plain, exits.chain(entries).collect())]
}

/// The kind's program, loaded.
fn uprobe(ebpf: &mut Ebpf, kind: Kind) -> Result<&mut UProbe> {
    let program: &mut UProbe = program(ebpf, kind.program()).try_into()?;
    if program.fd().is_err() {
        program.load().map_err(|error| refusal(kind.program(), error))?;
    }
    Ok(program)
}
