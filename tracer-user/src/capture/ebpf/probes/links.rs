//! Attaching uprobes to one process, with the best kind of link that the kernel has.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::num::NonZeroU32;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tracer_ebpf::state::cookie;

use crate::binary::{ProbePoint, Probes};
use crate::capture::ebpf::load::multi_link::{self, Handlers, Kind, MultiProgram, Place};
use crate::capture::ebpf::load::object::{Object, Use};
use crate::capture::ebpf::sys::{self, Extent};
use crate::host::file::descriptor_path;

const EVENT_TYPE_PATH: &str = "/sys/bus/event_source/devices/uprobe/type";

pub enum Attacher {
    Multi(MultiProgram),
    /// One perf event for each probe.
    Single {
        event_type: u32,
        plain: OwnedFd,
        returning: Option<OwnedFd>,
    },
}

impl Attacher {
    pub fn new(multi: Option<MultiProgram>, object: &Object, handlers: Handlers) -> Result<Self> {
        if let Some(multi) = multi {
            return Ok(Self::Multi(multi));
        }
        let load = |name| object.load(name, Use::Probe);
        let (plain, returning) = (load(handlers.plain)?, handlers.returning.map(load).transpose()?);
        let event_type =
            std::fs::read_to_string(EVENT_TYPE_PATH).context("this kernel has no uprobes; pass --no-heap")?;
        Ok(Self::Single { event_type: event_type.trim().parse()?, plain, returning })
    }

    /// The links that place these probes, each with its program.
    pub fn orders(&self, pid: u32, places: Vec<(Kind, Vec<Place>)>) -> Result<Vec<(Order, BorrowedFd<'_>)>> {
        let (process, mut orders) = (NonZeroU32::new(pid).context("the process has no pid here")?, Vec::new());
        for (kind, places) in places.into_iter().filter(|(_, places)| !places.is_empty()) {
            let order = |places| Order { process, kind, places };
            match self {
                Self::Multi(program) => orders.push((order(Places::Many(places)), program.0.as_fd())),
                &Self::Single { event_type, ref plain, ref returning } => {
                    let program = returning.as_ref().filter(|_| kind == Kind::Return).unwrap_or(plain).as_fd();
                    orders.extend(places.into_iter().map(|place| (order(Places::One { place, event_type }), program)));
                }
            }
        }
        Ok(orders)
    }
}

/// One link, which any process can make that has the program and the file.
#[derive(Serialize, Deserialize)]
pub struct Order {
    process: NonZeroU32,
    kind: Kind,
    places: Places,
}

#[derive(Serialize, Deserialize)]
enum Places {
    Many(Vec<Place>),
    One { place: Place, event_type: u32 },
}

impl Order {
    pub fn make(&self, program: BorrowedFd, file: &File) -> io::Result<OwnedFd> {
        let path = CString::new(descriptor_path(file).as_os_str().as_bytes())?;
        match self.places {
            Places::Many(ref places) => multi_link::link(program, self.process.get(), &path, places, self.kind),
            Places::One { place: (offset, cookie), event_type } => {
                sys::link_to_event(program, cookie, Extent::Process(self.process), |event| {
                    (event.type_, event.config) = (event_type, (self.kind == Kind::Return).into());
                    event.__bindgen_anon_3.uprobe_path = path.as_ptr() as u64;
                    event.__bindgen_anon_4.probe_offset = offset;
                })
            }
        }
    }
}

/// In the order in which to place them. Entries come last: a call that is seen to start must be seen to end.
pub fn places(probes: &Probes) -> Vec<(Kind, Vec<Place>)> {
    let place = |point: &ProbePoint, flags| (point.offset, point.cookie() | flags);
    let returning = probes.entries.iter().filter(|point| point.needs_return());
    let returns = returning.map(|&point| place(&ProbePoint { stepped: false, ..point }, cookie::LEAVES));
    let exits = probes.exits.iter().map(|point| place(point, cookie::LEAVES));
    let entries = probes.entries.iter().map(|point| place(point, 0));
    vec![(Kind::Return, returns.collect()), (Kind::Plain, exits.chain(entries).collect())]
}
