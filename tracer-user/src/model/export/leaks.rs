//! Choosing the sites to list as leaks.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::metric::Metric;
use crate::profile::{Backend, Blame, Blocks, Evidence, Frame, FrameKind, Leak, Mode, Profile, Site, Sustained, Trend};

const SMALLEST_GROWTH_BYTES: u64 = 1 << 20;
const MOST_LEAKS: usize = 20;
/// A command that finishes sooner than this was gathering its data, and gave it all back.
const SHORT_JOB_NS: u64 = 60_000_000_000;

/// Fastest first. Both blames see the same growth, so only one is listed.
pub fn find(profile: &Profile) -> Vec<Leak> {
    let report = &profile.report;
    let has_finished = report.settings.mode == Mode::Run && report.exit.code.is_some();
    if has_finished && report.value(Metric::WallTime) < Some(SHORT_JOB_NS) {
        return Vec::new();
    }
    let [allocated, touched] = Blame::ALL.map(|blame| leaks_by(profile, blame));
    let touched_rate: u64 = touched.iter().map(|leak| leak.growth.bytes_per_second).sum();
    let has_tasks = profile.trends.iter().any(|trend| trend.blame == Blame::Allocation && is_a_task(profile, trend));
    let knows_holders = (has_tasks || !allocated.is_empty()) && rate_with_known_holders(profile) >= touched_rate / 2;
    let has_touchers = report.backend == Backend::Ebpf && !touched.is_empty();
    let mut leaks = if has_touchers && !knows_holders { touched } else { allocated };
    leaks.truncate(MOST_LEAKS);
    leaks
}

/// Whether it is what children gather for a task, and then free. Python frees even a leak as it shuts down.
fn is_a_task(profile: &Profile, trend: &Trend) -> bool {
    trend.sustained.is_some_and(|growth| trend.evidence.was_freed_at_ends(&growth))
        && !profile.calls.stack(profile.sites[trend.site].stack).any(Frame::is_interpreted)
}

/// The growth in heap blocks, and under labels such as the allocator's slack. The call that made a mapping does not
/// count: it may only have been the one that found a pool full.
fn rate_with_known_holders(profile: &Profile) -> u64 {
    if profile.report.settings.blame == Blame::Touch || profile.report.at_end.heap_bytes.is_none() {
        return 0;
    }
    let is_holder = |site: &Site| site.heap_allocations > 0 || profile.calls.frame(site.stack).kind == FrameKind::Label;
    let held = profile.trends.iter().filter(|it| it.blame == Blame::Allocation && is_holder(&profile.sites[it.site]));
    held.filter_map(|trend| trend.sustained).map(|growth| growth.bytes_per_second).sum()
}

fn leaks_by(profile: &Profile, blame: Blame) -> Vec<Leak> {
    let (place_of, mut groups) = (profile.places(), FxHashMap::<_, (Sustained, u64, Evidence)>::default());
    let mut trends =
        Vec::from_iter(profile.trends.iter().filter(|trend| trend.blame == blame && !is_a_task(profile, trend)));
    trends.sort_by_key(|trend| Reverse(trend.rate()));
    for trend in trends {
        let site = &profile.sites[trend.site];
        let Some(growth) = trend.sustained.filter(|_| !site.file_backed) else { continue };
        let (sum, live_bytes, evidence) = groups.entry(place_of(site)).or_default();
        sum.bytes_per_second += growth.bytes_per_second;
        sum.grown_bytes += growth.grown_bytes;
        sum.age_ns = sum.age_ns.max(growth.age_ns);
        *live_bytes += trend.live_bytes;
        add_evidence(evidence, &trend.evidence);
    }
    let mut groups = Vec::from_iter(groups);
    groups.retain(|(_, (growth, ..))| growth.grown_bytes >= SMALLEST_GROWTH_BYTES);
    groups.sort_unstable_by_key(|&(place, (growth, ..))| (Reverse(growth.bytes_per_second), place));
    let leaks = groups.into_iter().map(|(place, (growth, live_bytes, evidence))| Leak {
        growth,
        live_bytes,
        blame,
        program: place.program.to_owned(),
        frames: profile.frame_names(place),
        own: None,
        evidence,
        pinned_by: Vec::new(),
    });
    leaks.collect()
}

/// What cannot be summed is that of the first.
fn add_evidence(sum: &mut Evidence, more: &Evidence) {
    sum.thread = sum.thread.take().or_else(|| more.thread.clone());
    sum.ended_processes = sum.ended_processes.max(more.ended_processes);
    sum.held_at_ends_bytes += more.held_at_ends_bytes;
    let Some(more) = more.blocks else { return };
    let blocks = sum.blocks.get_or_insert_default();
    *blocks = Blocks {
        live: blocks.live + more.live,
        allocations: blocks.allocations + more.allocations,
        frees: blocks.frees + more.frees,
        median_age_ns: blocks.median_age_ns.or(more.median_age_ns),
        oldest_age_ns: blocks.oldest_age_ns.max(more.oldest_age_ns),
    };
}
