//! What the targets in `fuzz/` call. It exists only in a build for fuzzing, and is no part of the interface.

use std::io::sink;

use crate::analysis::diff::Diff;
use crate::analysis::focus::{self, Choice};
use crate::analysis::gate::{Brief, Budget, Limit, Tolerance, Verdict};
use crate::binary::OwnFunction;
use crate::capture::ebpf::KernelTypes;
use crate::event::Mark;
use crate::metric::{Metric, parse_percentage, parse_size};
use crate::output::{csv, diff, folded, gate, massif, page, pprof, summary, svg};
use crate::profile::{Findings, Profile, Stored, View, recording};
pub use crate::symbolize::helper::fuzzing::{binary, demangle, go, perf_map, python, unwind};

pub fn btf(input: &[u8]) {
    if let Ok(types) = KernelTypes::parse(input) {
        let _ = (types.offset("a.b.c"), types.size("a"), types.constant("d", "e"), types.tracepoint("f"));
    }
}

pub fn budget(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let _ = (Budget::parse("budget.toml", &text), Brief::parse("baseline.toml", &text).map(|brief| brief.to_toml()));
}

pub fn heaps(input: &[u8]) {
    crate::inspect::forged::inspect(input);
}

/// What flags take: sizes, counts, durations, percentages, limits and function names. And marks.
pub fn quantities(input: &[u8]) {
    let text = &*String::from_utf8_lossy(input);
    let _ = (parse_size(text), parse_percentage(text), text.parse::<OwnFunction>());
    let _ = (text.parse::<Limit>(), Limit::of_program(text), Limit::of_function(text));
    let _ = (Limit::of_phase(text), Mark::parse(input));
    for metric in [Metric::PeakFootprint, Metric::HeapAllocations, Metric::WallTime] {
        let _ = metric.unit().parse(text).map(|value| metric.unit().format(value));
        let _ = Tolerance::parse(text, metric).map(|tolerance| tolerance.above(u64::MAX));
    }
}

/// A report or a recording. JSON that is a profile is packed first, since a fuzzer cannot guess a checksum.
pub fn stored(input: &[u8]) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    match serde_json::from_slice::<Profile>(input) {
        Ok(profile) => recording::write(&profile, &mut file).unwrap(),
        Err(_) => std::io::Write::write_all(&mut file, input).unwrap(),
    }
    if let Ok(stored) = Stored::read(file.path()) {
        show(Findings::from(&stored)).unwrap();
        for choice in [Choice::At(1), Choice::Phase("*".into())] {
            let Some(mut profile) = stored.profile().cloned() else { return };
            if focus::narrow(&mut profile, &choice).is_ok() {
                show(Findings::from(&profile)).unwrap();
            }
        }
    }
}

/// Whatever passes the readers' checks must be safe for every output.
fn show(found: Findings) -> std::io::Result<()> {
    let view = View { metric: Metric::PeakAnon, blame: found.report.settings.blame };
    for details in [false, true] {
        summary::render(found, Some(100), summary::Wishes { details, metric: details.then_some(Metric::PeakHeap) });
    }
    csv::write(found.report, &mut sink())?;
    page::write(found, view, Default::default(), &mut sink())?;
    page::write_diff(&Diff::of(found, found, None, view.blame), Default::default(), &mut sink())?;
    diff::render(&Diff::of(found, found, None, view.blame));
    let budget = Budget::parse("budget.toml", "[limits]\npeak_footprint = 1\npeak_heap = 1").unwrap();
    gate::terminal::render(&Verdict::of(&budget, None, &[found]));
    let Some(profile) = found.profile else { return Ok(()) };
    [folded::write, svg::write, pprof::write, massif::write]
        .iter()
        .try_for_each(|write| write(profile, view, &mut sink()))
}
