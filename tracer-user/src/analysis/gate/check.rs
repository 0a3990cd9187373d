//! One limit, and how the runs stand to it. Missing data never passes.

use serde::Serialize;

use super::phases::Run;
use super::reading::{self, Reading};
use super::{Baseline, Cause, Limit, Suppression, causes};
use crate::metric::{Measurement, Metric, Quality};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    Within,
    /// Within, by an approximate value that has no error bound.
    ProbablyWithin,
    /// An optional rule that matches nothing.
    Skipped,
    /// Any other rule that matches nothing.
    Unmatched,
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

    pub fn passes(self) -> bool {
        matches!(self, Self::Within | Self::ProbablyWithin | Self::Skipped)
    }
}

#[derive(Debug, Serialize)]
pub struct Check {
    #[serde(flatten)]
    pub limit: Limit,
    /// The baseline's value, if the limit comes from one.
    pub baseline: Option<u64>,
    pub finding: Finding,
    /// The median of the runs.
    pub measured: Measurement,
    /// The limit less the value.
    pub headroom: Option<i128>,
    /// The figure of each run, in their order.
    pub values: Vec<Option<u64>>,
    pub note: Option<String>,
    pub causes: Vec<Cause>,
}

impl Check {
    /// A limit that comes from the baseline has that, and its figure there.
    pub(super) fn of(
        limit: Limit,
        suppressions: &[Suppression],
        baseline: Option<(&Baseline, u64)>,
        runs: &[Run],
    ) -> Self {
        let suppressions = if limit.metric == Metric::HeapUnfreed { suppressions } else { &[] };
        let read = |run: &Run| match limit.subject.is_phase() {
            true => run.read(&limit),
            false => Reading::of(&limit, suppressions, run.found),
        };
        let mut readings =
            Vec::from_iter(runs.iter().map(|run| (read(run).doubt_if_unfinished(run.found.report), run)));
        let values = readings.iter().map(|(reading, _)| reading.measured.value).collect();
        if limit.optional && readings.iter().any(|(reading, _)| reading.matched) {
            readings.retain(|(reading, _)| reading.matched);
        }
        readings.sort_by_key(|(reading, _)| reading.measured.value);
        let (Reading { mut measured, matched, note }, run) = readings.remove(readings.len() / 2);
        for (other, _) in &readings {
            reading::cover(&mut measured, &other.measured, limit.most);
        }
        let finding = match (matched, limit.optional) {
            (true, _) => Finding::of(&measured, limit.most),
            (false, true) => Finding::Skipped,
            (false, false) => Finding::Unmatched,
        };
        let (value, (baseline, before)) = (measured.value.unwrap_or(0), baseline.unzip());
        let (rise, earlier) = (value.saturating_sub(before.unwrap_or(0)), baseline.and_then(|it| it.run.as_ref()));
        let causes = match (baseline, earlier) {
            _ if finding != Finding::Over => Vec::new(),
            _ if limit.subject.is_phase() => causes::in_phase(&limit, earlier, run, rise),
            (_, Some(earlier)) => causes::grown(limit.metric, earlier.found, run.found, rise),
            (Some(baseline), None) if causes::is_peak_footprint(limit.metric) => {
                causes::grown_functions(&baseline.brief, run.found.report, rise)
            }
            _ => causes::largest(&limit, suppressions, run.found, value),
        };
        let headroom = measured.value.map(|value| i128::from(limit.most) - i128::from(value));
        Self { limit, baseline: before, finding, measured, headroom, values, note, causes }
    }

    /// The lowest and the highest figure, where there are several.
    pub fn spread(&self) -> Option<(u64, u64)> {
        let values = || self.values.iter().flatten().copied();
        values().min().zip(values().max()).filter(|_| self.values.len() > 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
