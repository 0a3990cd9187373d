//! Following a site from one worker to the next. A server that replaces its workers hides a leak from every level.

use rustc_hash::FxHashMap;

use super::climbs::Climbs;
use super::{Content, Origin, OwnerId, SiteId, Sites};
use crate::event::StackId;
use crate::profile::{Blame, Evidence, Sustained, Trend};

/// One climb of this length is a leak, as it would be in a process that goes on. Shorter ones must repeat.
const LONG_NS: u64 = 10_000_000_000;
const MOST_SERIES: usize = 4096;

/// One stack's steady climbs in processes that have ended.
struct Series {
    /// Its site in the latest of them.
    site: SiteId,
    program: OwnerId,
    lives: u64,
    bytes: u64,
    /// What was left of those when the processes ended.
    left_bytes: u64,
    first_ns: u64,
    last_ns: u64,
    /// It ends then, unless another process has climbed.
    expires_ns: u64,
    /// How long those processes lived, and how long all of the program's had lived before the first.
    lived_ns: [u64; 2],
}

#[derive(Default)]
pub struct Recycling {
    series: FxHashMap<(StackId, Blame), Series>,
    /// By program: the sum of the lives that have ended.
    lived_ns: FxHashMap<OwnerId, u64>,
}

impl Recycling {
    /// A process ends.
    pub fn add_life(&mut self, climbs: &Climbs, sites: &mut Sites, now_ns: u64) {
        for (&(site, _), climb) in &climbs.all {
            sites.turnover(site).frees -= climb.frees;
        }
        let (program, life_ns) = (climbs.program, now_ns - climbs.born_ns);
        let lived_ns = self.lived_ns.entry(program).or_default();
        self.series.retain(|_, series| series.expires_ns >= now_ns);
        for (site, blame, climb) in climbs.steady(now_ns) {
            let Origin::Stack(stack) = sites.key(site).origin else { continue };
            if self.series.len() == MOST_SERIES && !self.series.contains_key(&(stack, blame)) {
                continue;
            }
            let (first_ns, last_ns, lived_ns) = (climb.first_ns, climb.last_ns, [0, *lived_ns]);
            let new =
                Series { site, program, lives: 0, bytes: 0, left_bytes: 0, first_ns, last_ns, expires_ns: 0, lived_ns };
            let series = self.series.entry((stack, blame)).or_insert(new);
            (series.site, series.lives, series.bytes) = (site, series.lives + 1, series.bytes + climb.high as u64);
            (series.first_ns, series.last_ns) = (first_ns.min(series.first_ns), last_ns.max(series.last_ns));
            series.expires_ns = series.expires_ns.max(now_ns + 3 * life_ns + LONG_NS);
            series.left_bytes += climb.level.max(0) as u64;
            series.lived_ns[0] += life_ns;
        }
        *lived_ns += life_ns;
    }

    fn is_leak(&self, series: &Series, now_ns: u64) -> bool {
        let [climbing_ns, earlier_ns] = series.lived_ns;
        // Among thousands of processes, a few climb by chance.
        let is_usual = climbing_ns >= (self.lived_ns[&series.program] - earlier_ns) / 4;
        series.expires_ns >= now_ns && is_usual && (series.lives > 1 || series.last_ns - series.first_ns >= LONG_NS)
    }

    /// Puts one trend for each such stack in place of those that it has in single processes.
    pub fn join(&self, trends: &mut Vec<Trend>, sites: &Sites, now_ns: u64) {
        let leaks = self.series.iter().filter(|(_, series)| self.is_leak(series, now_ns));
        let mut joined = FxHashMap::from_iter(leaks.map(|(&(stack, blame), series)| {
            let rate = u128::from(series.bytes) * 1_000_000_000 / u128::from(series.last_ns - series.first_ns);
            let (bytes_per_second, age_ns) = (rate as u64, now_ns.max(series.last_ns) - series.first_ns);
            let trend = Trend {
                site: series.site.0 as usize,
                blame,
                live_bytes: 0,
                recent_rate: bytes_per_second,
                sustained: Some(Sustained { bytes_per_second, age_ns, grown_bytes: series.bytes }),
                evidence: Evidence {
                    ended_processes: series.lives,
                    held_at_ends_bytes: series.left_bytes,
                    ..Evidence::default()
                },
                pins: Vec::new(),
            };
            ((Origin::Stack(stack), Content::Anon, blame), trend)
        }));
        if joined.is_empty() {
            return;
        }
        for (site, blame) in sites.iter().flat_map(|site| Blame::ALL.map(|blame| (site, blame))) {
            let key = (site.key.origin, site.key.content, blame);
            joined.entry(key).and_modify(|trend| trend.live_bytes += site.live_bytes(blame));
        }
        trends.retain(|trend| {
            let key = sites.key(SiteId(trend.site as u32));
            !joined.contains_key(&(key.origin, key.content, trend.blame))
        });
        trends.extend(joined.into_values());
    }
}
