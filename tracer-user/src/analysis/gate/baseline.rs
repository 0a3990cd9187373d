//! An earlier run, as a source of limits.

use anyhow::{Result, ensure};

use super::{Limit, Subject, Tolerance};
use crate::metric::{Metric, Quality, size};
use crate::profile::{Backend, Blame, Findings, Mode, Report};

#[derive(Clone, Copy, Debug)]
pub struct Comparison {
    pub metric: Metric,
    pub tolerance: Tolerance,
}

#[derive(Clone, Copy)]
pub struct Baseline<'a> {
    pub run: Findings<'a>,
    pub comparisons: &'a [Comparison],
}

impl Baseline<'_> {
    /// A figure that is only a lower bound would fail runs that have not grown.
    pub fn check(&self) -> Result<()> {
        let (report, exit) = (self.run.report, self.run.report.exit);
        let succeeded = exit.code == Some(0) && !exit.oom_killed;
        ensure!(succeeded || report.settings.mode == Mode::Attach, "its command failed, or had not ended");
        for Comparison { metric, .. } in self.comparisons {
            let measured = &report.metrics[metric];
            let (quality, reason) = (measured.quality, measured.reason.as_deref().unwrap_or_default());
            ensure!(quality < Quality::Incomplete, "its {metric} is {} ({reason})", quality.name());
        }
        Ok(())
    }

    pub(super) fn limits(&self) -> impl Iterator<Item = Limit> {
        self.comparisons.iter().map(|&Comparison { metric, tolerance }| {
            Limit::new(Subject::Tree, metric, tolerance.above(self.run.report.value(metric).unwrap_or(0)))
        })
    }

    /// What makes a run hard to compare with it.
    pub(super) fn warnings(&self, now: &Report) -> Vec<String> {
        let pairs = conditions(self.run.report).into_iter().zip(conditions(now));
        let warning = |((what, then), (_, now))| {
            (then != now).then(|| {
                format!("The baseline's {what} was {then}, and this run's is {now}, so the two may be hard to compare.")
            })
        };
        pairs.filter_map(warning).collect()
    }
}

fn conditions(report: &Report) -> [(&'static str, String); 8] {
    let (settings, system) = (report.settings, &report.system);
    let either = |is_first: bool, first: &str, second: &str| if is_first { first } else { second }.to_owned();
    [
        ("backend", either(report.backend == Backend::Ebpf, "ebpf", "ptrace")),
        // Runners get a new patch level every few weeks, and that does not change how memory is counted.
        ("kernel", system.kernel.split(['.', '-']).take(2).collect::<Vec<_>>().join(".")),
        ("page size", size(system.page_size_bytes)),
        ("number of CPUs", system.cpus.to_string()),
        ("mode", either(settings.mode == Mode::Run, "run", "attach")),
        ("heap tracing", either(settings.heap, "on", "off")),
        ("blame", either(settings.blame == Blame::Allocation, "allocation", "touch")),
        ("memory limit", settings.memory_limit_bytes.map_or("none".to_owned(), size)),
    ]
}
