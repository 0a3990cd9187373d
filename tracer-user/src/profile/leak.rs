//! The sites whose live bytes keep growing.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Backend, Blame, FrameKind, Mode, Profile, Site};
use crate::metric::Metric;

const SMALLEST_GROWTH_BYTES: u64 = 1 << 20;
const MOST_LEAKS: usize = 20;
/// A command that finishes sooner than this was gathering its data, and gave it all back.
const SHORT_JOB_NS: u64 = 60_000_000_000;

/// Growth that has gone on without a break, up to the moment of the profile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sustained {
    pub bytes_per_second: u64,
    /// For how long it has been seen growing.
    pub age_ns: u64,
    /// What it has gained in that time.
    pub grown_bytes: u64,
}

/// How one site is growing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trend {
    /// An index into the profile's sites.
    pub site: usize,
    pub blame: Blame,
    pub live_bytes: u64,
    /// In bytes a second, over the last ten seconds or so.
    pub recent_rate: u64,
    pub sustained: Option<Sustained>,
}

impl Trend {
    /// In bytes a second.
    pub fn rate(&self) -> u64 {
        self.sustained.map_or(self.recent_rate, |sustained| sustained.bytes_per_second)
    }
}

/// A site whose live bytes keep growing. Its figures are estimates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Leak {
    #[serde(flatten)]
    pub growth: Sustained,
    /// What it holds: its heap blocks, or its resident pages.
    pub live_bytes: u64,
    /// Whether the frames are of the code that allocated the memory, or of the code that first touched it.
    pub blame: Blame,
    /// The name of the program.
    pub program: String,
    /// Up to six frames, innermost first, as in `top_sites`.
    pub frames: Vec<String>,
}

impl Profile {
    /// Fastest first. Both blames see the same growth, so only one is listed.
    pub fn find_leaks(&self) -> Vec<Leak> {
        let report = &self.report;
        let has_finished = report.settings.mode == Mode::Run && report.exit.code.is_some();
        if has_finished && report.value(Metric::WallTime) < Some(SHORT_JOB_NS) {
            return Vec::new();
        }
        let [allocated, touched] = Blame::ALL.map(|blame| self.leaks_by(blame));
        let touched_rate: u64 = touched.iter().map(|leak| leak.growth.bytes_per_second).sum();
        let knows_holders = !allocated.is_empty() && self.rate_with_known_holders() >= touched_rate / 2;
        let has_touchers = report.backend == Backend::Ebpf && !touched.is_empty();
        let mut leaks = if has_touchers && !knows_holders { touched } else { allocated };
        leaks.truncate(MOST_LEAKS);
        leaks
    }

    /// The growth in heap blocks, and under labels such as the allocator's slack. The call that made a mapping does not
    /// count: it may only have been the one that found a pool full.
    fn rate_with_known_holders(&self) -> u64 {
        if self.report.settings.blame == Blame::Touch || self.report.at_end.heap_bytes.unwrap_or(0) == 0 {
            return 0;
        }
        let is_holder = |site: &Site| site.end_heap > 0 || self.calls.frame(site.stack).kind == FrameKind::Label;
        let held = self.trends.iter().filter(|it| it.blame == Blame::Allocation && is_holder(&self.sites[it.site]));
        held.filter_map(|trend| trend.sustained).map(|growth| growth.bytes_per_second).sum()
    }

    fn leaks_by(&self, blame: Blame) -> Vec<Leak> {
        let (place_of, mut groups) = (self.places(), FxHashMap::<_, (Sustained, u64)>::default());
        for trend in self.trends.iter().filter(|trend| trend.blame == blame) {
            let site = &self.sites[trend.site];
            let Some(growth) = trend.sustained.filter(|_| !site.file_backed) else { continue };
            let (sum, live_bytes) = groups.entry(place_of(site)).or_default();
            sum.bytes_per_second += growth.bytes_per_second;
            sum.grown_bytes += growth.grown_bytes;
            sum.age_ns = sum.age_ns.max(growth.age_ns);
            *live_bytes += trend.live_bytes;
        }
        let mut groups = Vec::from_iter(groups);
        groups.retain(|(_, (growth, _))| growth.grown_bytes >= SMALLEST_GROWTH_BYTES);
        groups.sort_unstable_by_key(|&(place, (growth, _))| (Reverse(growth.bytes_per_second), place));
        let leaks = groups.into_iter().map(|(place, (growth, live_bytes))| Leak {
            growth,
            live_bytes,
            blame,
            program: place.program.to_owned(),
            frames: self.frame_names(place),
        });
        leaks.collect()
    }
}
