//! Gathering what tells a leak from a cache, for the few sites that keep growing.

use rustc_hash::FxHashMap;

use super::memory::Memory;
use super::sites::{Content, Label, Origin, SiteId};
use super::space::Birth;
use super::threads::Threads;
use crate::event::ThreadKey;
use crate::profile::{Blame, Blocks, Trend};

pub fn gather(trends: &mut [Trend], memory: &Memory, threads: &Threads, now_ns: u64) {
    let sites = &memory.books.sites;
    // By site, the trend that stands for it. One across processes stands for its stack in all of them.
    let (mut wanted, mut across) = (FxHashMap::default(), FxHashMap::default());
    for (index, trend) in trends.iter_mut().enumerate().filter(|(_, trend)| trend.sustained.is_some()) {
        let id = SiteId(trend.site as u32);
        match (sites.key(id).origin, trend.blame) {
            (origin @ Origin::Stack(stack), blame) => {
                trend.evidence.thread = threads.with_stack(stack).and_then(|thread| threads.name(thread));
                if blame == Blame::Allocation && trend.evidence.ended_processes > 0 {
                    across.insert((origin, Content::Anon), index);
                } else if blame == Blame::Allocation {
                    wanted.insert(id, index);
                }
            }
            (Origin::Label(Label::AllocatorSlack), Blame::Allocation) if memory.removal.is_none() => {
                let mut pins = FxHashMap::default();
                memory.spaces().for_each(|(_, space)| space.find_pins(id, &mut pins));
                trend.pins = pins
                    .into_iter()
                    .filter(|&(_, bytes)| bytes > 0)
                    .map(|(id, bytes)| (id.0 as usize, bytes))
                    .collect();
            }
            _ => {}
        }
    }
    if memory.removal.is_some() || wanted.len() + across.len() == 0 {
        return;
    }
    let all = sites.iter().zip((0..).map(SiteId));
    wanted.extend(all.filter_map(|(site, id)| Some((id, *across.get(&(site.key.origin, site.key.content))?))));
    for (&id, &index) in wanted.iter().filter(|&(&id, _)| sites.get(id).turnover.live > 0) {
        let (turnover, blocks) = (sites.get(id).turnover, trends[index].evidence.blocks.get_or_insert_default());
        (blocks.live, blocks.frees) = (blocks.live + turnover.live as u64, blocks.frees + turnover.frees as u64);
        blocks.allocations = blocks.live + blocks.frees;
    }
    let mut samples = FxHashMap::<usize, Vec<&Birth>>::default();
    for birth in memory.spaces().flat_map(|(_, space)| space.births()) {
        wanted.get(&birth.site).into_iter().for_each(|&index| samples.entry(index).or_default().push(birth));
    }
    for (index, mut births) in samples {
        let evidence = &mut trends[index].evidence;
        evidence.blocks.iter_mut().for_each(|blocks| add_ages(blocks, &mut births, now_ns));
        evidence.thread = main_thread(&births, threads);
    }
}

fn add_ages(blocks: &mut Blocks, births: &mut [&Birth], now_ns: u64) {
    births.sort_unstable_by_key(|birth| birth.at_ns);
    let mut rest = births.iter().map(|birth| i64::from(birth.weight)).sum::<i64>() / 2;
    let median = births.iter().find(|birth| {
        rest -= i64::from(birth.weight);
        rest < 0
    });
    [blocks.oldest_age_ns, blocks.median_age_ns] = [births.first(), median].map(|birth| Some(now_ns - birth?.at_ns));
}

/// The threads of a pool can share a name.
fn main_thread(births: &[&Birth], threads: &Threads) -> Option<String> {
    let (mut by_thread, mut by_name) = (FxHashMap::<ThreadKey, u64>::default(), FxHashMap::<_, u64>::default());
    births.iter().for_each(|birth| *by_thread.entry(birth.thread).or_default() += u64::from(birth.weight));
    by_thread.into_iter().for_each(|(thread, blocks)| *by_name.entry(threads.name(thread)).or_default() += blocks);
    by_name.into_iter().map(|(name, blocks)| (blocks, name)).max()?.1
}
