//! Turning the model's sites into ones that add up to their metrics, with none negative.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::footprint::balance;
use crate::metric::Metric;
use crate::model::memory::Memory;
use crate::model::moment::Moment;
use crate::model::sites::{self, Bytes, Content, Label, Origin};
use crate::model::window::{Peak, PerPeak, scale_to};
use crate::profile::{Course, Detail, Frame, FrameKind, Leaf, Resident, Site, Trend};

/// How many sites a glance names for each way to rank them.
const SITES_AT_A_GLANCE: usize = 100;

/// What a site's stack is to be made of.
pub struct Key {
    pub origin: Origin,
    /// The frames below the origin's own.
    pub leaves: Vec<Frame>,
}

#[derive(Default)]
pub struct Unnamed {
    pub sites: Vec<Site>,
    pub keys: Vec<Key>,
    pub trends: Vec<Trend>,
    /// Sites by their indices, with what each had gained under each blame.
    pub gains: Vec<(usize, [u64; 2])>,
    pub scaled_down: BTreeMap<Metric, u64>,
}

/// `peaks` are the reported ones, which a loss may have raised above the sum of the sites. The parts of the `course` get
/// the indices that their sites have from now on.
pub fn draft(memory: &Memory, peaks: &PerPeak<Peak>, end: &Moment, course: &mut Course, detail: Detail) -> Unnamed {
    let epochs = &memory.books.sites.epochs;
    let all: Vec<&sites::Site> = memory.books.sites.iter().collect();
    let at_end = |all: &[Bytes], index: usize| {
        memory.best_blame(all.get(index).copied().unwrap_or_default(), end.is_without_probes)
    };
    let at_peak = |metric, bytes| memory.best_blame(bytes, memory.peaked_without_probes(metric));
    let then = |index: usize| at_end(&end.sites, index);
    let anon_then = |index: usize| if all[index].key.content == Content::Anon { then(index) } else { Bytes::default() };
    let unnamed = |(index, site): (usize, &&sites::Site)| {
        let mapped = |metric| if site.virtual_metric() == metric { site.at_peak_virtual(epochs) as u64 } else { 0 };
        Site {
            peak_virtual_anon: mapped(Metric::PeakVirtualAnon),
            peak_virtual_file: mapped(Metric::PeakVirtualFile),
            own_peak_file: if site.key.content.is_file_backed() { site.most_held() as u64 } else { 0 },
            peak_heap: site.at_peak_heap(epochs) as u64,
            heap_allocations: site.counts.allocations,
            heap_allocated: site.counts.allocated,
            heap_temporary: site.counts.temporary,
            heap_unfreed: site.counts.unfreed + site.now().heap as u64,
            end_heap: then(index).heap as u64,
            ..Site::default()
        }
    };
    let mut sites: Vec<Site> = all.iter().enumerate().map(unnamed).collect();
    let at_anon = |index: usize| at_peak(Metric::PeakAnon, all[index].at_peak_anon(epochs));
    let at_rss = |index: usize| at_peak(Metric::PeakRss, all[index].at_peak_rss(epochs));
    let at_footprint = |index: usize| at_peak(Metric::PeakFootprint, all[index].at_peak_footprint(epochs));
    let excess = [
        (Metric::PeakAnon, reconcile(&all, at_anon, sites.iter_mut().map(|site| &mut site.at_peak_anon))),
        (Metric::PeakRss, reconcile(&all, at_rss, sites.iter_mut().map(|site| &mut site.at_peak_rss))),
        (Metric::EndAnon, reconcile(&all, anon_then, sites.iter_mut().map(|site| &mut site.at_end_anon))),
        (Metric::EndRss, reconcile(&all, then, sites.iter_mut().map(|site| &mut site.at_end_rss))),
    ];
    let mut scaled_down = BTreeMap::from(excess);
    let mut missing = Vec::new();
    type Field = fn(&mut Site) -> &mut Resident;
    let footprints: [(_, _, &dyn Fn(usize) -> Bytes, Field); 2] = [
        (Metric::PeakFootprint, memory.whole.at_peak[Metric::PeakFootprint], &at_footprint, |it| {
            &mut it.at_peak_footprint
        }),
        (Metric::EndFootprint, end.parts, &|index| at_end(&end.footprints, index), |it| &mut it.at_end_footprint),
    ];
    for (metric, totals, bytes_of, field) in footprints {
        let taken = reconcile(&all, bytes_of, sites.iter_mut().map(field));
        let keyed = all.iter().map(|site| site.key).zip(sites.iter_mut().map(field));
        let balance = balance(keyed, &totals, memory.footprint.sharing());
        scaled_down.insert(metric, taken + balance.scaled_down);
        for (origin, content, bytes) in balance.missing {
            let mut site = Site { owner: balance.main_owner.0, ..Site::default() };
            *field(&mut site) = Resident { held: bytes, touched: bytes, requested: 0 };
            missing.push((site, key_of(origin, content, &memory.books.paths)));
        }
    }
    let mut kept = if detail == Detail::Whole { (0..all.len()).collect() } else { foremost(&all, end) };
    // What has grown in processes that have ended may hold nothing.
    let mut is_mentioned = vec![false; all.len()];
    let leaks = end.trends.iter().filter(|it| it.sustained.is_some()).map(|trend| trend.site);
    leaks.chain(course.lists().flatten().map(|part| part.site())).for_each(|index| is_mentioned[index] = true);
    kept.retain(|&index| sites[index] != Site::default() || is_mentioned[index]);
    course.lists().flatten().for_each(|part| part.0 = kept.partition_point(|&index| index < part.site()) as u32);
    // In place, since the sites are much of a profile.
    for (position, &index) in kept.iter().enumerate() {
        let key = all[index].key;
        sites[position] =
            Site { owner: key.owner.0, file_backed: key.content.is_file_backed(), ..sites[index].clone() };
    }
    sites.truncate(kept.len());
    sites.shrink_to_fit();
    let mut keys: Vec<_> =
        kept.iter().map(|&index| key_of(all[index].key.origin, all[index].key.content, &memory.books.paths)).collect();
    for (site, key) in missing {
        sites.push(site);
        keys.push(key);
    }
    let [at_peak_anon, at_peak_rss, at_peak_footprint] = [Metric::PeakAnon, Metric::PeakRss, Metric::PeakFootprint]
        .map(|metric| {
            let raised = peaks[metric].bytes - memory.whole.window.peaks[metric].bytes;
            Resident { held: raised, touched: raised, requested: 0 }
        });
    if at_peak_anon.held + at_peak_rss.held + at_peak_footprint.held > 0 {
        sites.push(Site { at_peak_anon, at_peak_rss, at_peak_footprint, ..Site::default() });
        keys.push(Key { origin: Origin::Label(Label::LostEvents), leaves: Vec::new() });
    }
    let follow = |trend: &Trend| {
        let pins = trend.pins.iter().filter_map(|&(site, bytes)| Some((kept.binary_search(&site).ok()?, bytes)));
        Some(Trend { site: kept.binary_search(&trend.site).ok()?, pins: pins.collect(), ..trend.clone() })
    };
    // A block that is killed halfway through has gained only what it has touched.
    let gain = |(position, &index): (usize, &usize)| {
        let ([held, touched], has) = (*end.gains.get(index)?, sites[position].at_end_footprint);
        Some((position, [held.min(has.held), touched.min(has.touched)]))
    };
    let gains = kept.iter().enumerate().filter_map(gain).collect();
    scaled_down.retain(|_, bytes| *bytes > 0);
    Unnamed { sites, keys, trends: end.trends.iter().filter_map(follow).collect(), gains, scaled_down }
}

fn key_of(origin: Origin, content: Content, paths: &[String]) -> Key {
    let mapping = match origin {
        Origin::Before(mapping) => Some(Frame::bare(FrameKind::File, mapping.name(paths))),
        Origin::Stack(_) | Origin::Label(_) | Origin::Unknown => None,
    };
    let backing = match content {
        Content::Anon | Content::Backed | Content::PageTables => None,
        Content::Copy => Some(Leaf::Copy.frame(None)),
        Content::Huge => Some(Leaf::HugePages.frame(None)),
        Content::Kernel => Some(Leaf::KernelBuffers.frame(None)),
        Content::Locked(file) => Some(Leaf::LockedFile.frame(Some(&paths[file.0 as usize]))),
        Content::Shared => Some(Leaf::SharedMemory.frame(None)),
        Content::Disk(file) => Some(Leaf::File.frame(Some(&paths[file.0 as usize]))),
        Content::Memory(file) => Some(Leaf::SharedMemory.frame(Some(&paths[file.0 as usize]))),
    };
    Key { origin, leaves: mapping.into_iter().chain(backing).collect() }
}

/// The indices, in order, of the sites of a glance: the labels, the leaks, the largest and the fastest.
fn foremost(sites: &[&sites::Site], end: &Moment) -> Vec<usize> {
    let labels = (0..sites.len()).filter(|&index| !matches!(sites[index].key.origin, Origin::Stack(_)));
    let leaks = end.trends.iter().filter(|trend| trend.sustained.is_some()).map(|trend| trend.site);
    let pins = end.trends.iter().flat_map(|trend| &trend.pins).map(|&(site, _)| site);
    let mut chosen: BTreeSet<usize> = labels.chain(leaks).chain(pins).collect();
    let mut take_top = |mut weighed: Vec<(Reverse<i64>, usize)>| {
        if weighed.len() > SITES_AT_A_GLANCE {
            weighed.select_nth_unstable(SITES_AT_A_GLANCE);
        }
        chosen.extend(weighed.into_iter().take(SITES_AT_A_GLANCE).map(|(_, index)| index));
    };
    let weights: [fn(&Bytes) -> i64; 2] = [|bytes| bytes.held, |bytes| bytes.touched];
    for (weight, files) in weights.into_iter().flat_map(|weight| [(weight, false), (weight, true)]) {
        let weighed = if files { &end.sites } else { &end.footprints }.iter().map(weight).map(Reverse).zip(0..);
        take_top(
            weighed
                .filter(|&(bytes, index)| bytes.0 > 0 && sites[index].key.content.is_file_backed() == files)
                .collect(),
        );
    }
    take_top(end.trends.iter().map(|trend| (Reverse(trend.rate() as i64), trend.site)).collect());
    chosen.into_iter().collect()
}

/// Fills in each site's part at one moment, and returns by how much they were scaled down.
///
/// A negative `[unattributed]` means that the kernel has taken pages that the sites still count. The owner's other
/// sites of that kind of page give it up in proportion.
fn reconcile<'a>(
    sites: &[&sites::Site],
    bytes_of: impl Fn(usize) -> Bytes,
    parts: impl Iterator<Item = &'a mut Resident>,
) -> u64 {
    let family = |index: usize| (sites[index].key.owner.0, sites[index].key.content == Content::Anon);
    let mut excesses = BTreeMap::<_, (u64, Vec<&mut Resident>)>::new();
    for index in (0..sites.len()).filter(|&index| bytes_of(index).held < 0) {
        excesses.entry(family(index)).or_default().0 += bytes_of(index).held.unsigned_abs();
    }
    for (index, part) in parts.enumerate() {
        let bytes = bytes_of(index);
        let [held, touched, requested] =
            [bytes.held, bytes.touched, bytes.heap + bytes.own_mapped].map(|bytes| bytes.max(0) as u64);
        *part = Resident { held, touched, requested };
        if let Some((_, members)) = excesses.get_mut(&family(index)) {
            members.push(part);
        }
    }
    let mut scaled_down = 0;
    for (excess, mut members) in excesses.into_values() {
        let booked: u64 = members.iter().map(|part| part.held).sum();
        let (total, excess) = (booked.saturating_sub(excess), excess.min(booked));
        scale_to(members.iter_mut().map(|part| &mut part.held), total);
        scale_to(members.iter_mut().map(|part| &mut part.touched), total);
        scaled_down += excess;
    }
    scaled_down
}
