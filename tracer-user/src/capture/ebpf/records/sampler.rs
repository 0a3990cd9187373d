//! Sampling how pages are shared, where the kernel does not report charges.

use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::arch::PAGE;
use crate::event::{SharingEvent, SpaceId};
use crate::host::snapshot;

const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
/// A sample walks page tables, so the pause is this many times as long as the sample took.
const PAUSE_FACTOR: u32 = 10;

/// Proportions from either side of a fork or an exit do not add up, so any change voids a sample.
#[derive(Clone, Default)]
struct Members {
    pids: FxHashMap<SpaceId, u32>,
    changes: u64,
    sample: Option<SharingEvent>,
}

/// The thread stops when this is dropped.
pub struct Sampler(Arc<Mutex<Members>>);

impl Sampler {
    pub fn start() -> std::io::Result<Self> {
        let members = Arc::default();
        let weak = Arc::downgrade(&members);
        std::thread::Builder::new().name("sampler".into()).spawn(move || sample(&weak))?;
        Ok(Self(members))
    }

    fn members(&self) -> MutexGuard<'_, Members> {
        self.0.lock().expect("no thread panics with the lock")
    }

    /// Names a process that uses the space, or `None` once it is gone.
    pub fn set(&self, space: SpaceId, pid: Option<u32>) {
        let mut members = self.members();
        (members.changes, members.sample) = (members.changes + 1, None);
        match pid {
            Some(pid) => members.pids.insert(space, pid),
            None => members.pids.remove(&space),
        };
    }

    /// To be called when every event so far has been seen.
    pub fn take(&self) -> Option<SharingEvent> {
        self.members().sample.take()
    }
}

fn sample(members: &Weak<Mutex<Members>>) -> Option<()> {
    loop {
        let (before, started) = (members.upgrade()?.lock().ok()?.clone(), Instant::now());
        if before.pids.len() > 1 {
            let pids: Vec<_> = before.pids.into_values().collect();
            let sample = steady_sample(&pids);
            let members = members.upgrade()?;
            let mut now = members.lock().ok()?;
            now.sample = sample.filter(|_| now.changes == before.changes);
        }
        std::thread::sleep(SHORTEST_PAUSE.max(started.elapsed() * PAUSE_FACTOR));
    }
}

/// The processes are read one after the other, so a shared page that one of them maps meanwhile can count twice.
fn steady_sample(pids: &[u32]) -> Option<SharingEvent> {
    let (before, mut sample, after) = (backed_bytes(pids)?, snapshot::sharing(pids), backed_bytes(pids)?);
    if let SharingEvent::Sampled { shmem_bytes, .. } = &mut sample {
        *shmem_bytes = shmem_bytes.saturating_sub(after.abs_diff(before));
    }
    Some(sample)
}

/// `None` if a process is exiting: it loses its address space before the kernel reports that.
fn backed_bytes(pids: &[u32]) -> Option<u64> {
    let counts = |&pid: &u32| procfs::process::Process::new(pid as i32).ok()?.statm().ok();
    pids.iter().map(|pid| counts(pid).filter(|counts| counts.size > 0).map(|counts| counts.shared * PAGE)).sum()
}
