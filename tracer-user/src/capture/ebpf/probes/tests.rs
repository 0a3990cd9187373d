//! Holding, on a real shell and as any user. Nothing is probed: the requests are only noted.

use std::fs::File;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::hold::{Holder, Probing};
use super::prober::Stage;
use super::returns::ReturnGuard;
use crate::binary::{Library, Module};
use crate::capture::Notes;
use crate::event::{Doubt, Event};
use crate::launch::{testing, waiter};

#[derive(Clone, Default)]
struct Noted {
    /// Pids.
    covered: Arc<Mutex<Vec<u32>>>,
    released: Arc<Mutex<Vec<u32>>>,
    refuses: bool,
}

impl Probing for Noted {
    fn cover(&self, pid: u32, module: &Arc<Module>) -> Result<()> {
        ensure!(!self.refuses, "no room");
        assert!(module.survey.is_allocator());
        self.covered.lock().unwrap().push(pid);
        Ok(())
    }

    fn keep_without_leader(&self, _pid: u32) {}

    fn stage(&self) -> Stage {
        Stage::Placing
    }

    fn spend(&self, _time: Duration) {}

    fn release(&self, pid: u32) {
        self.released.lock().unwrap().push(pid);
    }
}

/// Without BPF nothing pauses a process at a new library. With every signal blocked, its loader is followed instead.
fn hold(script: &str, probes: &Noted) -> Vec<Doubt> {
    let (sender, mut notes) = tokio::sync::mpsc::unbounded_channel();
    let guard = ReturnGuard::new(File::open("/dev/null").unwrap().into());
    let holder = Box::new(Holder::new(probes.clone(), Arc::new(Library::new(64)), Notes(sender), guard, None));
    testing::run(&["env", "--block-signal", "sh", "-c", script], |child| {
        let (watch, held) = waiter::watch(child.pid(), Some(holder)).unwrap();
        held.map(|()| watch).unwrap()
    });
    let notes = std::iter::from_fn(|| notes.try_recv().ok());
    notes.filter_map(|(_, note)| if let Event::Doubt { doubt, .. } = note { Some(doubt) } else { None }).collect()
}

#[test]
fn the_allocator_is_covered_in_a_program_and_in_its_fork_until_each_ends() {
    let probes = Noted::default();
    assert_eq!(hold("(exit 0); exit 0", &probes), []);
    let (covered, released) = (probes.covered.lock().unwrap(), probes.released.lock().unwrap());
    let &[shell, fork] = &covered[..] else { panic!("{covered:?}") };
    assert_eq!(*released, [fork, shell]);
}

#[test]
fn a_probe_that_cannot_be_placed_is_a_doubt() {
    let doubts = hold("exit 0", &Noted { refuses: true, ..Noted::default() });
    assert_eq!(doubts, [Doubt::NotProbed("no room".into())]);
}
