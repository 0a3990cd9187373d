//! Making the sites of the footprint add up to each of its parts.
//!
//! The totals are the kernel's. What the sites lack of one gets a site without code, and what they have too much they give
//! up in proportion.

use std::collections::BTreeMap;

use crate::event::Sharing;
use crate::model::sites::{Content, Label, Origin, OwnerId, SiteKey};
use crate::model::window::scale_to;
use crate::profile::{Composition, Resident};

/// What stands for the bytes of each part that have no site, and the part's total.
fn parts(totals: &Composition) -> [(Content, u64); 6] {
    [
        (Content::Anon, totals.anon_bytes + totals.swap_bytes),
        (Content::Shared, totals.shmem_bytes),
        (Content::Backed, totals.locked_bytes),
        (Content::Huge, totals.hugetlb_bytes),
        (Content::Kernel, totals.kernel_bytes),
        (Content::PageTables, totals.page_table_bytes),
    ]
}

fn part_of(content: Content) -> Content {
    match content {
        Content::Copy => Content::Anon,
        Content::Memory(_) => Content::Shared,
        Content::Locked(_) | Content::Disk(_) => Content::Backed,
        other => other,
    }
}

pub struct Balance {
    /// The sites that are to be added.
    pub missing: Vec<(Origin, Content, u64)>,
    /// The program that has the most, to which they go.
    pub main_owner: OwnerId,
    /// What the sites of private memory have given up.
    pub scaled_down: u64,
}

pub fn balance<'a>(
    sites: impl Iterator<Item = (SiteKey, &'a mut Resident)>,
    totals: &Composition,
    sharing: Sharing,
) -> Balance {
    let mut sites = Vec::from_iter(sites.filter(|(_, bytes)| bytes.held + bytes.touched > 0));
    let mut by_owner = BTreeMap::<u32, u64>::new();
    sites.iter().for_each(|(key, bytes)| *by_owner.entry(key.owner.0).or_default() += bytes.held);
    let main_owner = OwnerId(by_owner.into_iter().max_by_key(|&(_, bytes)| bytes).map_or(0, |(owner, _)| owner));
    let mut balance = Balance { missing: Vec::new(), main_owner, scaled_down: 0 };
    for (part, total) in parts(totals) {
        let mut members = Vec::from_iter(sites.extract_if(.., |(key, _)| part_of(key.content) == part));
        let booked: u64 = members.iter().map(|(_, bytes)| bytes.held).sum();
        if booked < total {
            let (origin, content) = match part {
                // Without events, a copy is known only by the sum that it raises.
                Content::Anon if sharing == Sharing::Sampled => (Origin::Unknown, Content::Copy),
                Content::Shared | Content::Huge | Content::Kernel => (Origin::Unknown, part),
                _ => (Origin::Label(Label::Unattributed), part),
            };
            balance.missing.push((origin, content, total - booked));
            continue;
        }
        // Each process that was found has all of its pages, shared or not.
        let mut earlier = Vec::from_iter(members.iter_mut().filter(|(key, _)| is_earlier(key.origin)));
        let excess = booked - total - give_up(&mut earlier, booked - total);
        give_up(&mut Vec::from_iter(&mut members), excess);
        balance.scaled_down += if part == Content::Anon { excess } else { 0 };
    }
    balance
}

fn is_earlier(origin: Origin) -> bool {
    matches!(origin, Origin::Before(_) | Origin::Label(Label::BeforeAttach))
}

/// Returns how much they had to give, which is the same under both blames.
fn give_up(sites: &mut [&mut (SiteKey, &mut Resident)], most: u64) -> u64 {
    let (held, touched) = sites.iter().fold((0, 0), |sums, (_, bytes)| (sums.0 + bytes.held, sums.1 + bytes.touched));
    let given = most.min(held).min(touched);
    scale_to(sites.iter_mut().map(|(_, bytes)| &mut bytes.held), held - given);
    scale_to(sites.iter_mut().map(|(_, bytes)| &mut bytes.touched), touched - given);
    given
}
