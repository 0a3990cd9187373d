//! Whether a run is within its limits. Missing data never passes.

use super::Limit;
use crate::metric::{Measurement, Quality};
use crate::profile::{Exit, Report};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    Within,
    /// Within, by an approximate value that has no error bound.
    ProbablyWithin,
    Unverified,
    Over,
}

impl Finding {
    fn of(measured: &Measurement, most: u64) -> Self {
        match (measured.value, measured.quality, measured.error_bound) {
            (Some(value), ..) if value > most => Self::Over,
            (None, ..) | (_, Quality::Incomplete | Quality::Unavailable, _) => Self::Unverified,
            (Some(value), _, Some(bound)) if value.saturating_add(bound) > most => Self::Unverified,
            (_, Quality::Approximate, None) => Self::ProbablyWithin,
            _ => Self::Within,
        }
    }
}

pub struct Check {
    pub limit: Limit,
    pub measured: Measurement,
    pub finding: Finding,
}

pub struct Verdict {
    pub checks: Vec<Check>,
    pub exit: Exit,
}

impl Verdict {
    pub fn of(report: &Report, limits: &[Limit]) -> Self {
        let check = |&limit: &Limit| {
            let measured = report.metrics[&limit.metric].clone();
            Check { limit, finding: Finding::of(&measured, limit.most), measured }
        };
        Self { checks: limits.iter().map(check).collect(), exit: report.exit }
    }

    /// The gate's exit status: the first of "over a limit", "the command failed" and "not verified" that applies.
    pub fn status(&self) -> i32 {
        let any = |finding| self.checks.iter().any(|check| check.finding == finding);
        let failed = self.exit.oom_killed || self.exit.shell_status().is_some_and(|status| status != 0);
        [(any(Finding::Over), 1), (failed, 3), (any(Finding::Unverified), 4)]
            .iter()
            .find(|case| case.0)
            .map_or(0, |case| case.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metric::Metric;

    #[test]
    fn a_doubtful_value_passes_only_when_its_doubt_cannot_matter() {
        let cases = [
            (100, Quality::Exact, None, Finding::Within),
            (101, Quality::Exact, None, Finding::Over),
            (101, Quality::Incomplete, None, Finding::Over),
            (101, Quality::Approximate, Some(5), Finding::Over),
            (1, Quality::Incomplete, None, Finding::Unverified),
            (1, Quality::Unavailable, None, Finding::Unverified),
            (96, Quality::Approximate, Some(5), Finding::Unverified),
            (95, Quality::Approximate, Some(5), Finding::Within),
            (95, Quality::Approximate, None, Finding::ProbablyWithin),
        ];
        for (value, quality, bound, expected) in cases {
            let mut measured = Measurement::exact(Metric::PeakAnon, value);
            measured.doubt(quality, &"reason".into(), bound);
            assert_eq!(Finding::of(&measured, 100), expected, "{measured:?}");
        }
    }
}
