//! Sampling how pages are shared, where the kernel does not report charges.

use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::{Notes, snapshot};
use crate::event::{Event, SpaceId};

const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
/// A sample walks page tables, so the pause is this many times as long as the sample took.
const PAUSE_FACTOR: u32 = 10;

#[derive(Clone, Default)]
struct Members {
    pids: FxHashMap<SpaceId, u32>,
    changes: u64,
}

/// The thread stops when this is dropped.
pub struct Sampler(Arc<Mutex<Members>>);

impl Sampler {
    pub fn start(notes: Notes) -> std::io::Result<Self> {
        let members = Arc::default();
        let weak = Arc::downgrade(&members);
        std::thread::Builder::new().name("sampler".into()).spawn(move || sample(&weak, &notes))?;
        Ok(Self(members))
    }

    /// Names a process that uses the space, or `None` once it is gone.
    pub fn set(&self, space: SpaceId, pid: Option<u32>) {
        let mut members = self.0.lock().expect("no thread panics with the lock");
        members.changes += 1;
        match pid {
            Some(pid) => members.pids.insert(space, pid),
            None => members.pids.remove(&space),
        };
    }
}

fn sample(members: &Weak<Mutex<Members>>, notes: &Notes) -> Option<()> {
    let current = || Some(members.upgrade()?.lock().ok()?.clone());
    loop {
        let (before, started) = (current()?, Instant::now());
        if before.pids.len() > 1 {
            let sample = snapshot::sharing(&before.pids.into_values().collect::<Vec<_>>());
            // Proportions from either side of a fork or an exit do not add up.
            if current()?.changes == before.changes {
                notes.send(0, Event::Sharing(sample));
            }
        }
        std::thread::sleep(SHORTEST_PAUSE.max(started.elapsed() * PAUSE_FACTOR));
    }
}
