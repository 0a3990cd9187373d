//! One workload under each tool.

use std::time::Duration;

use anyhow::{Context, Result};

use super::{Tool, Workload};
use crate::bench::measure::{OutOfTime, cost, median};
use crate::bench::memory::Watched;
use crate::bench::{Lab, Plan};

/// A run that takes a fraction of a second is cheap to repeat, and varies most.
const EXTRA_REPEATS_OF_TRUE: usize = 3;

/// The kernel makes whoever attaches to a tracepoint wait, if its last user has only just left.
const GRACE_PERIODS: Duration = Duration::from_millis(300);

pub enum Outcome {
    Measured {
        seconds: Vec<f64>,
        own_bytes: f64,
    },
    OutOfTime,
    /// The word for the table.
    Absent(&'static str),
}

pub struct Row {
    pub workload: Workload,
    pub time_limit: Duration,
    /// Native is first.
    pub cells: Vec<(Tool, Outcome)>,
    /// Why tools failed.
    pub failures: Vec<String>,
}

impl Row {
    /// The tools take turns, so that a busy spell hits them all. Memory is sampled in the first round only.
    pub fn measure(lab: &Lab, plan: &Plan, workload: Workload, tools: &[(Tool, bool)]) -> Result<Self> {
        workload.prepare(lab)?;
        let cell = |&(tool, installed): &(Tool, bool)| match tool.obstacle(workload) {
            Some(obstacle) => (tool, Outcome::Absent(obstacle)),
            None if !installed => (tool, Outcome::Absent("not installed")),
            None => (tool, Outcome::Measured { seconds: Vec::new(), own_bytes: 0.0 }),
        };
        let cells = tools.iter().map(cell).collect();
        let mut row = Self { workload, time_limit: plan.time_limit, cells, failures: Vec::new() };
        for round in 0..lab.repeats * if workload == Workload::True { EXTRA_REPEATS_OF_TRUE } else { 1 } {
            for (index, &(tool, _)) in tools.iter().enumerate() {
                if matches!(row.cells[index].1, Outcome::Measured { .. })
                    && (round < plan.slow_repeats.into() || !tool.is_slow() || workload == Workload::True)
                {
                    let run = row.run_once(lab, plan, tool, round == 0);
                    row.record(index, run);
                }
            }
            row.seconds(Tool::Native)
                .with_context(|| format!("{} did not run: {:?}", workload.title(), row.failures))?;
        }
        Ok(row)
    }

    /// The seconds with the report, and the tool's own peak.
    fn run_once(&self, lab: &Lab, plan: &Plan, tool: Tool, sampled: bool) -> Result<(f64, f64)> {
        lab.output("rm -rf out report.json && mkdir out")?;
        let line = tool.recording(lab, self.workload, plan)?;
        std::thread::sleep(GRACE_PERIODS);
        let recording = cost(lab, &line, self.time_limit, sampled.then_some(tool.watched()))?;
        if tool.is_tracer() {
            lab.check_nothing_lost()?;
        }
        let left = self.time_limit.saturating_sub(Duration::from_secs_f64(recording.seconds));
        let report = tool.reporting().map(|line| cost(lab, line, left, sampled.then_some(Watched::Tree)));
        let report = report.transpose()?.unwrap_or_default();
        let workload_bytes = self.own_bytes(Tool::Native).filter(|_| tool.watched() == Watched::Tree).unwrap_or(0.0);
        Ok((recording.seconds + report.seconds, (recording.peak_bytes - workload_bytes).max(report.peak_bytes)))
    }

    fn record(&mut self, index: usize, run: Result<(f64, f64)>) {
        let (tool, outcome) = &mut self.cells[index];
        match (run, &mut *outcome) {
            (Ok((time, bytes)), Outcome::Measured { seconds, own_bytes }) => {
                seconds.push(time);
                *own_bytes = own_bytes.max(bytes);
            }
            (Ok(_), _) => {}
            (Err(error), _) if error.is::<OutOfTime>() => *outcome = Outcome::OutOfTime,
            (Err(error), _) => {
                self.failures.push(format!("{} on {}: {error:#}", tool.title(), self.workload.title()));
                *outcome = Outcome::Absent("failed");
            }
        }
    }

    pub fn outcome(&self, wanted: Tool) -> Option<&Outcome> {
        self.cells.iter().find(|(tool, _)| *tool == wanted).map(|(_, outcome)| outcome)
    }

    pub fn seconds(&self, tool: Tool) -> Option<f64> {
        match self.outcome(tool)? {
            Outcome::Measured { seconds, .. } => Some(median(seconds)),
            _ => None,
        }
    }

    /// For a tool that ran out of time, the limit.
    pub fn least_seconds(&self, tool: Tool) -> Option<f64> {
        match self.outcome(tool)? {
            Outcome::OutOfTime => Some(self.time_limit.as_secs_f64()),
            _ => self.seconds(tool),
        }
    }

    /// `None` also for a run that ended before its first sample.
    pub fn own_bytes(&self, tool: Tool) -> Option<f64> {
        match self.outcome(tool)? {
            Outcome::Measured { own_bytes, .. } if *own_bytes > 0.0 => Some(*own_bytes),
            _ => None,
        }
    }
}
