//! The page's stretches, phases and processes: all that can be selected.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::packing::Later;
use crate::metric::{Measurement, Metric, Quality};
use crate::output::text::printable;
use crate::profile::{Findings, Part, Process, Profile, Report, StartedBy};

pub fn stretches(profile: Option<&Profile>) -> Value {
    let all = || profile.into_iter().flat_map(|profile| &profile.course.stretches);
    json!({
        "starts": Vec::from_iter(all().map(|stretch| stretch.start_ns)),
        "moments": Vec::from_iter(all().map(|stretch| stretch.highest.at_ns)),
        "kinds": Vec::from_iter(all().map(|stretch| stretch.highest.totals.footprint_parts().map(|(_, bytes)| bytes))),
        "lists": Vec::from_iter(all().map(|stretch| Later(&stretch.highest.sites))),
    })
}

/// A suite has tens of thousands, so these are columns too.
#[derive(Serialize)]
pub struct Phases<'a> {
    names: Vec<String>,
    starts: Vec<u64>,
    ends: Vec<Option<u64>>,
    moments: Vec<u64>,
    /// By `peak`, `growth` and `retained`.
    figures: BTreeMap<&'static str, Figures<'a>>,
}

#[derive(Serialize)]
struct Figures<'a> {
    values: Vec<Option<u64>>,
    /// What each has in front of it, as its text has.
    marks: String,
    lists: Vec<Later<&'a Vec<Part>>>,
}

pub fn phases(Findings { report, profile }: Findings) -> Phases {
    let (all, stacks) = (|| report.phases.iter(), || profile.into_iter().flat_map(|profile| &profile.course.phases));
    let figures = |metric: Metric, lists| Figures {
        values: all().map(|phase| phase.value(metric)).collect(),
        marks: all().map(|phase| mark(&phase.metrics[&metric])).collect(),
        lists,
    };
    Phases {
        names: all().map(|phase| printable(&phase.name)).collect(),
        starts: all().map(|phase| phase.start_ns).collect(),
        ends: all().map(|phase| phase.end_ns).collect(),
        moments: all().map(|phase| phase.metrics[&Metric::PeakFootprint].at_ns.unwrap_or(phase.start_ns)).collect(),
        figures: BTreeMap::from([
            ("peak", figures(Metric::PeakFootprint, stacks().map(|it| Later(&it.at_peak.sites)).collect())),
            ("growth", figures(Metric::GrowthFootprint, stacks().map(|it| Later(&it.grown)).collect())),
            ("retained", figures(Metric::RetainedFootprint, stacks().map(|it| Later(&it.retained)).collect())),
        ]),
    }
}

fn mark(measured: &Measurement) -> char {
    match measured.quality {
        Quality::Approximate => '~',
        Quality::Incomplete => '≥',
        Quality::Exact | Quality::Unavailable => ' ',
    }
}

pub fn processes(Findings { report, profile }: Findings) -> Vec<Value> {
    let owners = || profile.into_iter().flat_map(|profile| &profile.owners).zip(0u32..);
    let first = BTreeMap::from_iter(owners().map(|(owner, index)| (owner.process_id, index)));
    // The later runs of a program share the last of its owners.
    let pooled = owners().filter(|(owner, _)| owner.processes > 1);
    let pooled = BTreeMap::from_iter(pooled.map(|(owner, index)| (executable(report, owner.process_id), index)));
    let row = |process: &Process| {
        let figure = |metric| process.metrics.get(&metric).map(|it| (it.value.unwrap_or(0), it.text()));
        let owner = first.get(&process.id).or(pooled.get(&*process.executable));
        json!({
            "label": printable(&process.label), "pid": process.pid, "kind": process.started_by,
            "start": process.start_ns, "end": process.end_ns, "owner": owner.filter(|_| process.started_by != StartedBy::Vfork),
            "share": process.share_at_peak_bytes, "inherited": process.inherited_bytes, "cpu": process.value(Metric::CpuTime),
            "peak": figure(Metric::PeakFootprint), "resident": figure(Metric::PeakRss), "heap": figure(Metric::PeakHeap),
        })
    };
    report.processes.iter().map(row).collect()
}

fn executable(report: &Report, id: u32) -> &str {
    &report.processes[id as usize].executable
}
