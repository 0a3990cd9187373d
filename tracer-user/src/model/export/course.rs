//! The stretches and the phases of a profile. Their parts have a [`SiteId`] each, until the sites are chosen.

use super::measurements::{LATE_EXIT, Totals};
use crate::metric::{Measurement, Metric, Metrics, Quality};
use crate::model::course::{Outcome, Picture, Record};
use crate::model::memory::Memory;
use crate::model::sites::lately::Blamed;
use crate::model::sites::{Bytes, SiteId};
use crate::model::state::State;
use crate::model::window::scale_to;
use crate::profile::{Composition, Course, Part, Phase, PhaseStacks, Snapshot, Stretch};

const SPOILED: [&str; 2] = [
    "events were lost before the phase ended; try a larger --buffer-size",
    "heap events were lost, or the probes removed, before the phase ended; --heap keeps them",
];
const GUESSED: &str = "the phase may have pages in common with processes that it does not cover";

/// The doubts about the whole job's metrics hold for each phase.
pub fn draft(State { course, memory, .. }: &State, totals: &Totals, tree: &Metrics) -> (Vec<Phase>, Course) {
    let (end_ns, later) = (totals.wall_ns, totals.after_losses());
    let stretches = course.stretches.until(end_ns, memory).into_iter().map(|stretch| Stretch {
        start_ns: stretch.start_ns,
        highest: snapshot(&stretch.highest, memory),
        summed_anon_bytes: stretch.summed_anon_bytes,
    });
    let (phases, stacks) = (course.phases.all(memory))
        .map(|(record, outcome)| {
            let [grown, retained] =
                [&outcome.grown, &outcome.retained].map(|sites| parts(sites, outcome.peak.is_without_probes, memory));
            let later = later.as_ref().filter(|_| totals.is_after_losses(record.start_ns));
            let is_spoiled = [outcome.is_spoiled[0] && later.is_none(), outcome.is_spoiled[1]];
            (
                phase(record, &outcome, is_spoiled, later.unwrap_or(tree)),
                PhaseStacks { at_peak: snapshot(&outcome.peak, memory), grown, retained },
            )
        })
        .unzip();
    (phases, Course { stretches: stretches.collect(), phases: stacks })
}

fn parts(sites: &[(SiteId, Blamed)], is_without_probes: bool, memory: &Memory) -> Vec<Part> {
    let part = |&(id, Blamed { held, touched }): &(SiteId, Blamed)| {
        let best = memory.best_blame(Bytes { held, touched, ..Bytes::default() }, is_without_probes);
        Part(id.0, best.held.max(0) as u64, best.touched.max(0) as u64)
    };
    sites.iter().map(part).filter(|part| part.1 + part.2 > 0).collect()
}

/// Sites still count pages that the kernel has taken back, until the call that released them returns.
fn snapshot(picture: &Picture, memory: &Memory) -> Snapshot {
    let (mut sites, total) =
        (parts(&picture.sites, picture.is_without_probes, memory), picture.totals.footprint_bytes());
    let fields: [fn(&mut Part) -> &mut u64; 2] = [|part| &mut part.1, |part| &mut part.2];
    for field in fields {
        if sites.iter_mut().map(|part| *field(part)).sum::<u64>() > total {
            scale_to(sites.iter_mut().map(field), total);
        }
    }
    Snapshot { at_ns: picture.at_ns, totals: Composition { heap_bytes: None, ..picture.totals }, sites }
}

fn phase(record: &Record, outcome: &Outcome, is_spoiled: [bool; 2], tree: &Metrics) -> Phase {
    let like = |whole: Metric, value: u64, at_ns: Option<u64>| {
        let mut measured = Measurement { value: tree[&whole].value.and(Some(value)), at_ns, ..tree[&whole].clone() };
        if outcome.is_guessed && whole == Metric::PeakFootprint {
            measured.doubt(Quality::Approximate, &GUESSED.into(), None);
        }
        Measurement { at_ns: measured.value.and(at_ns), ..measured }
    };
    let (footprint, heap) = ((outcome.peak.totals.footprint_bytes(), outcome.peak.at_ns), outcome.heap_peak);
    let mut metrics =
        Metrics::from([(Metric::PeakFootprint, like(Metric::PeakFootprint, footprint.0, Some(footprint.1)))]);
    let families = [
        ([Metric::PeakFootprint, Metric::GrowthFootprint, Metric::RetainedFootprint], footprint),
        ([Metric::PeakHeap, Metric::GrowthHeap, Metric::RetainedHeap], (heap.bytes, heap.at_ns.max(record.start_ns))),
    ];
    for (index, ([whole, growth, retained], (peak, at_ns))) in families.into_iter().enumerate() {
        for (metric, level, at_ns) in [(growth, peak, Some(at_ns)), (retained, outcome.at_end[index], None)] {
            let mut measured = like(whole, level.saturating_sub(outcome.at_start[index]), at_ns);
            measured.error_bound = measured.error_bound.map(|bound| bound.saturating_mul(2));
            // The level at its start may then be too low, so the difference is not even a lower bound.
            if is_spoiled[index] {
                measured.doubt(Quality::Unavailable, &SPOILED[index].into(), None);
            } else if record.is_late && metric == retained {
                measured.doubt(Quality::Incomplete, &LATE_EXIT.into(), None);
            } else if record.end_ns.is_none() {
                measured.doubt(Quality::Incomplete, &"the phase had not ended".into(), None);
            }
            metrics.insert(metric, measured);
        }
    }
    Phase {
        name: record.name.clone(),
        process_id: record.row,
        start_ns: record.start_ns,
        end_ns: record.end_ns,
        metrics,
        top_sites: Default::default(),
        limits: record.limits.clone(),
    }
}
