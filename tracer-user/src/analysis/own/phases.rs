//! The largest sites of each phase.

use std::collections::BTreeMap;

use super::Own;
use crate::metric::Metric;
use crate::profile::{Phase, PhaseStacks, TopSite};

/// One of very many phases has rows only from this growth on, or if it has a limit.
const NOTABLE_BYTES: u64 = 1 << 20;

pub fn rows(own: &Own) -> Vec<BTreeMap<Metric, Vec<TopSite>>> {
    let report = &own.profile.report;
    let of_phase = |(phase, stacks): (&Phase, &PhaseStacks)| {
        let is_notable = report.phases.len() <= Phase::DETAILED
            || !phase.limits.is_empty()
            || phase.value(Metric::GrowthFootprint) >= Some(NOTABLE_BYTES);
        let lists = [
            (Metric::PeakFootprint, &stacks.at_peak.sites),
            (Metric::GrowthFootprint, &stacks.grown),
            (Metric::RetainedFootprint, &stacks.retained),
        ];
        let listed = lists.into_iter().filter(|_| is_notable && report.settings.stacks).map(|(metric, parts)| {
            let parts = parts.iter().map(|part| (part.site(), part.bytes(report.settings.blame)));
            let total = phase.value(metric).unwrap_or(0);
            let is_wanted = total > 0 || phase.limits.iter().any(|limit| limit.per_site && limit.metric == metric);
            let mut rows = own.weighed(parts.filter(|&(_, bytes)| bytes > 0 && is_wanted));
            rows.retain(|row| row.value >= total / 100);
            (metric, rows)
        });
        listed.collect()
    };
    report.phases.iter().zip(&own.profile.course.phases).map(of_phase).collect()
}
