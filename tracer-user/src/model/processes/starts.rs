//! The stretches of time in which a cgroup has processes.

use std::collections::VecDeque;

use super::row::Row;
use crate::model::whole::Whole;
use crate::profile::{Exit, Start, program_name};

const LISTED: usize = 1000;

#[derive(Default)]
pub struct Starts(VecDeque<Start>);

impl Starts {
    pub fn latest(&self) -> Option<&Start> {
        self.0.back()
    }

    fn running(&mut self) -> Option<&mut Start> {
        self.0.back_mut().filter(|start| start.end_ns.is_none())
    }

    /// A process starts, or goes on as another program. Returns whether that begins a start.
    pub fn enter(&mut self, row: &Row, whole: &mut Whole) -> bool {
        let program = || program_name(&row.command, &row.executable).to_owned();
        if let Some(start) = self.running() {
            if start.pid == row.pid && start.exit.is_none() {
                start.program = program();
            }
            return false;
        }
        (whole.start_began_ns, whole.highest_in_start) = (whole.now_ns, 0);
        self.0.push_back(Start {
            number: self.latest().map_or(1, |start| start.number + 1),
            pid: row.pid,
            program: program(),
            start_ns: whole.now_ns,
            end_ns: None,
            exit: None,
            oom_kills: 0,
            peak_footprint_bytes: 0,
        });
        self.0.drain(..self.0.len().saturating_sub(LISTED));
        true
    }

    pub fn leave(&mut self, pid: u32, exit: Exit, is_last: bool, whole: &Whole) {
        let Some(start) = self.running() else { return };
        start.oom_kills += u64::from(exit.oom_killed);
        start.exit = start.exit.or((pid == start.pid).then_some(exit));
        if is_last {
            (start.end_ns, start.peak_footprint_bytes) = (Some(whole.now_ns), whole.highest_in_start);
        }
    }

    /// Those that had begun by then.
    pub fn up_to(&self, at_ns: u64, whole: &Whole) -> Vec<Start> {
        let finish = |start: &Start| match start.end_ns {
            Some(_) => start.clone(),
            None => Start { peak_footprint_bytes: whole.highest_in_start, ..start.clone() },
        };
        self.0.iter().filter(|start| start.start_ns <= at_ns).map(finish).collect()
    }
}
