//! Attaching uprobes to one process, with the best kind of link that the kernel has.

use std::ffi::CString;
use std::num::NonZeroU32;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::programs::UProbe;
use tracer_ebpf::state::cookie;

use crate::binary::{ProbePoint, Probes};
use crate::capture::ebpf::load::multi_link::{Kind, MultiProgram, Place};
use crate::capture::ebpf::load::programs::{descriptor, program, refusal};
use crate::capture::ebpf::sys::{self, Extent};

const EVENT_TYPE_PATH: &str = "/sys/bus/event_source/devices/uprobe/type";

pub enum Attacher {
    Multi(MultiProgram),
    /// One perf event for each probe.
    Single {
        event_type: u32,
        plain: OwnedFd,
        returning: OwnedFd,
    },
}

impl Attacher {
    pub fn new(multi: Option<MultiProgram>, ebpf: &mut Ebpf) -> Result<Self> {
        if let Some(multi) = multi {
            return Ok(Self::Multi(multi));
        }
        let mut load = |kind: Kind| {
            let uprobe: &mut UProbe = program(ebpf, kind.program()).try_into()?;
            uprobe.load().map_err(|error| refusal(kind.program(), error))?;
            descriptor(ebpf, kind.program())
        };
        let (plain, returning) = (load(Kind::Plain)?, load(Kind::Return)?);
        let event_type =
            std::fs::read_to_string(EVENT_TYPE_PATH).context("this kernel has no uprobes; pass --no-heap")?;
        Ok(Self::Single { event_type: event_type.trim().parse()?, plain, returning })
    }

    /// Hands over the links as they are made, so that a failure leaves none behind unowned.
    pub fn attach(&self, pid: u32, path: &Path, probes: &Probes, mut keep: impl FnMut(OwnedFd)) -> Result<()> {
        let process = NonZeroU32::new(pid).context("the process has no pid here")?;
        let path = CString::new(path.as_os_str().as_bytes())?;
        for (kind, places) in places(probes).into_iter().filter(|(_, places)| !places.is_empty()) {
            match self {
                Self::Multi(program) => keep(program.attach(pid, &path, &places, kind)?),
                Self::Single { event_type, plain, returning } => {
                    let program = if kind == Kind::Return { returning } else { plain };
                    for (offset, cookie) in places {
                        keep(sys::link_to_event(program.as_fd(), cookie, Extent::Process(process), |event| {
                            (event.type_, event.config) = (*event_type, (kind == Kind::Return).into());
                            event.__bindgen_anon_3.uprobe_path = path.as_ptr() as u64;
                            event.__bindgen_anon_4.probe_offset = offset;
                        })?);
                    }
                }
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
