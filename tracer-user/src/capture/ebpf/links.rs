//! Attaching uprobes to one process, and closing them in the background.

use std::num::NonZeroU32;
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, mpsc};

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::programs::UProbe;
use aya::programs::uprobe::{UProbeAttachLocation, UProbeAttachPoint, UProbeScope};

use super::multi_link::MultiPrograms;
use super::programs::{Programs, program, refusal};
use crate::capture::is_switched_off;
use crate::symbols::{ProbePoint, Probes};

/// Dropping it removes the probes, and takes tens of milliseconds.
pub type Link = Box<dyn Send>;

/// What a probe is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Entry,
    Return,
    /// A plain probe on a `ret`, which stands in for a return probe.
    Exit,
}

impl Role {
    pub fn program(self) -> &'static str {
        match (self, is_switched_off("heap-programs")) {
            (Self::Entry, false) => "heap_enter",
            (Self::Return, false) => "heap_return",
            (Self::Exit, false) => "heap_exit",
            (Self::Entry | Self::Exit, true) => "heap_nothing",
            (Self::Return, true) => "heap_nothing_return",
        }
    }
}

pub enum Attacher {
    Multi(MultiPrograms),
    /// One perf event for each probe.
    Plain,
}

impl Attacher {
    pub fn load(programs: &mut Programs) -> Result<Self> {
        if !is_switched_off("multi-links")
            && let Some(multi) = MultiPrograms::load(programs)?
        {
            return Ok(Self::Multi(multi));
        }
        uprobe(&mut programs.ebpf, Role::Entry)?;
        uprobe(&mut programs.ebpf, Role::Return)?;
        Ok(Self::Plain)
    }

    /// Adds the links to `links` as they are made, so that a failure leaves none behind unowned.
    pub fn attach(&self, ebpf: &mut Ebpf, pid: u32, path: &Path, probes: &Probes, links: &mut Vec<Link>) -> Result<()> {
        let scope = UProbeScope::OneProcess(NonZeroU32::new(pid).context("the process has no pid here")?);
        let returning = probes.entries.iter().filter(|point| point.needs_return());
        let returning: Vec<_> = returning.map(|&point| ProbePoint { stepped: false, ..point }).collect();
        // Entries last: a call that is seen to start must be seen to end.
        let roles = [(Role::Return, &returning), (Role::Exit, &probes.exits), (Role::Entry, &probes.entries)];
        for (role, points) in roles.into_iter().filter(|(_, points)| !points.is_empty()) {
            if let Self::Multi(programs) = self {
                links.push(Box::new(programs.attach(pid, path, points, role)?));
                continue;
            }
            let program = uprobe(ebpf, role)?;
            for point in points {
                let location = UProbeAttachLocation::AbsoluteOffset(point.offset);
                let link = program.attach(UProbeAttachPoint { location, cookie: Some(point.cookie()) }, path, scope)?;
                links.push(Box::new(program.take_link(link)?));
            }
        }
        Ok(())
    }
}

/// The role's program, loaded.
fn uprobe(ebpf: &mut Ebpf, role: Role) -> Result<&mut UProbe> {
    let program: &mut UProbe = program(ebpf, role.program()).try_into()?;
    if program.fd().is_err() {
        program.load().map_err(|error| refusal(role.program(), error))?;
    }
    Ok(program)
}

const MAX_CLOSERS: usize = 96;
const MAX_QUEUED: usize = 128;

/// Closing a link waits for a grace period in the kernel. Many threads wait for the same one.
pub struct Closer {
    queue: mpsc::SyncSender<Link>,
    shared: Arc<Closing>,
    threads: usize,
}

struct Closing {
    queue: Mutex<mpsc::Receiver<Link>>,
    open: Mutex<usize>,
    all_closed: Condvar,
}

impl Default for Closer {
    fn default() -> Self {
        let (queue, receiver) = mpsc::sync_channel(MAX_QUEUED);
        let shared = Closing { queue: Mutex::new(receiver), open: Mutex::new(0), all_closed: Condvar::new() };
        Self { queue, shared: Arc::new(shared), threads: 0 }
    }
}

impl Closer {
    /// Waits only when the queue is full, which bounds the descriptors in use.
    pub fn close(&mut self, link: Link) {
        let open = self.shared.count(1);
        if open > self.threads && self.threads < MAX_CLOSERS {
            let shared = self.shared.clone();
            self.threads +=
                usize::from(std::thread::Builder::new().stack_size(64 << 10).spawn(move || shared.work()).is_ok());
        }
        if self.threads == 0 || self.queue.send(link).is_err() {
            self.shared.count(-1);
        }
    }

    pub fn wait(&self) {
        let open = self.shared.open.lock().expect("no thread panics with the lock");
        drop(self.shared.all_closed.wait_while(open, |open| *open > 0));
    }
}

impl Closing {
    fn work(&self) {
        while let Some(link) = self.queue.lock().ok().and_then(|queue| queue.recv().ok()) {
            drop(link);
            self.count(-1);
        }
    }

    fn count(&self, change: isize) -> usize {
        let mut open = self.open.lock().expect("no thread panics with the lock");
        *open = open.strict_add_signed(change);
        if *open == 0 {
            log::debug!("every probe is gone that was to be removed");
            self.all_closed.notify_all();
        }
        *open
    }
}
