//! Attaching uprobes to one process, and closing them in the background.

use std::num::NonZeroU32;
use std::sync::{Arc, Condvar, Mutex, mpsc};

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::programs::UProbe;
use aya::programs::uprobe::{UProbeAttachLocation, UProbeAttachPoint, UProbeScope};

use super::multi_link::MultiPrograms;
use super::programs::{Programs, program, refusal};
use crate::capture::is_switched_off;
use crate::symbols::{Module, ProbePoint};

/// Dropping it removes the probes, and takes tens of milliseconds.
pub type Link = Box<dyn Send>;

pub enum Attacher {
    Multi(MultiPrograms),
    /// One perf event for each probe, with these programs.
    Plain([&'static str; 2]),
}

impl Attacher {
    pub fn load(programs: &mut Programs) -> Result<Self> {
        let names = if is_switched_off("heap-programs") {
            ["heap_nothing", "heap_nothing_return"]
        } else {
            ["heap_enter", "heap_return"]
        };
        if !is_switched_off("multi-links")
            && let Some(multi) = MultiPrograms::load(programs, names)?
        {
            return Ok(Self::Multi(multi));
        }
        for name in names {
            uprobe(&mut programs.ebpf, name)?.load().map_err(|error| refusal(name, error))?;
        }
        Ok(Self::Plain(names))
    }

    /// Adds the links to `links` as they are made, so that a failure leaves none behind unowned.
    pub fn attach(&self, ebpf: &mut Ebpf, pid: u32, module: &Module, links: &mut Vec<Link>) -> Result<()> {
        let scope = UProbeScope::OneProcess(NonZeroU32::new(pid).context("the process has no pid here")?);
        let (path, all) = (module.probe_path(), &module.survey.probe_points);
        let returning: Vec<_> = all.iter().copied().filter(ProbePoint::needs_return).collect();
        // Returns first: a call that is seen to start must be seen to end.
        for (points, returns) in [(&returning, true), (all, false)] {
            match self {
                Self::Multi(programs) => links.push(Box::new(programs.attach(pid, &path, points, returns)?)),
                Self::Plain(names) => {
                    let program = uprobe(ebpf, names[usize::from(returns)])?;
                    for point in points {
                        let location = UProbeAttachLocation::AbsoluteOffset(point.offset);
                        let link = program.attach(
                            UProbeAttachPoint { location, cookie: Some(point.signature as u64) },
                            &path,
                            scope,
                        )?;
                        links.push(Box::new(program.take_link(link)?));
                    }
                }
            }
        }
        Ok(())
    }
}

fn uprobe<'a>(ebpf: &'a mut Ebpf, name: &str) -> Result<&'a mut UProbe> {
    Ok(program(ebpf, name).try_into()?)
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
            self.all_closed.notify_all();
        }
        *open
    }
}
