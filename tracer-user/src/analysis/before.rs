//! Dividing `[before attach]` as an inspection found it.

use std::collections::BTreeMap;

use crate::profile::inspection::{Inspection, Process};
use crate::profile::{Frame, FrameKind, Leaf, NodeId, Part, Profile, Resident, Site};

const MOST_TYPES: usize = 20;
const NOTE: &str = "[before attach] is divided as it was inspected just before. Whatever has gone from it since, or is \
    a relative's, is taken from its free space and then from all parts alike, so the division is approximate.";

/// The names of one process's parts, and their bytes. The first is its free space.
struct Division(Vec<(String, u64)>);

impl Division {
    fn of(process: &Process) -> Self {
        let [(_, _, used), rest @ ..] = process.parts.list();
        let types = Vec::from_iter(
            process.types.iter().take(MOST_TYPES).map(|row| (format!("[live {}]", row.name), row.tally.bytes)),
        );
        let others = ("[live blocks]".to_owned(), used.saturating_sub(types.iter().map(|part| part.1).sum()));
        Self(
            rest.into_iter()
                .map(|(_, name, bytes)| (format!("[{name}]"), bytes))
                .chain([others])
                .chain(types)
                .collect(),
        )
    }

    /// They add up to `bytes`. New blocks go into free space, so that is what shrinks first.
    fn shares(&self, bytes: u64) -> Vec<u64> {
        let mut shares = Vec::from_iter(self.0.iter().map(|part| part.1));
        shares[0] = shares[0].min(bytes.saturating_sub(shares[1..].iter().sum()));
        let (mut whole, mut left) = (shares.iter().sum::<u64>(), bytes);
        for share in &mut shares {
            let scaled = (u128::from(*share) * u128::from(left) / u128::from(whole.max(1))) as u64;
            (whole, left, *share) = (whole - *share, left - scaled, scaled);
        }
        shares
    }
}

/// The root of a site of anonymous pages from before the attach.
fn root(profile: &Profile, site: &Site) -> Option<NodeId> {
    let (leaf, root) = (profile.calls.frame(site.stack), profile.calls.caller(site.stack)?);
    let is_mapping = leaf.kind == FrameKind::File && Leaf::parse(&leaf.name).is_none() && &*leaf.name != "[inherited]";
    (is_mapping && !site.file_backed && &*profile.calls.frame(root).name == "[before attach]").then_some(root)
}

/// The mappings' sites give up their resident bytes to new ones, so every index stays as it is.
pub fn divide(profile: &mut Profile, inspection: &Inspection) {
    let mut by_owner = BTreeMap::<u32, (NodeId, Vec<usize>)>::new();
    for (index, site) in profile.sites.iter().enumerate() {
        root(profile, site)
            .into_iter()
            .for_each(|root| by_owner.entry(site.owner).or_insert((root, Vec::new())).1.push(index));
    }
    let mut nodes = BTreeMap::new();
    for (owner, (root, old)) in by_owner {
        let pid = profile.report.processes[profile.owners[owner as usize].process_id as usize].pid;
        let Some(division) = inspection.processes.iter().find(|process| process.pid == pid).map(Division::of) else {
            continue;
        };
        let first = profile.sites.len();
        for (name, _) in &division.0 {
            let stack = *nodes
                .entry(name.clone())
                .or_insert_with(|| profile.calls.add(Some(root), Frame::bare(FrameKind::File, name.as_str())));
            profile.sites.push(Site { stack, owner, ..Site::default() });
        }
        let shares =
            |[held, touched]: [u64; 2]| division.shares(held).into_iter().zip(division.shares(touched)).zip(first..);
        for moment in 0..Site::MOMENTS {
            let taken = old.iter().map(|&index| std::mem::take(profile.sites[index].moments()[moment]));
            for ((held, touched), index) in
                shares(taken.fold([0, 0], |sum, it| [sum[0] + it.held, sum[1] + it.touched]))
            {
                *profile.sites[index].moments()[moment] = Resident { held, touched, requested: 0 };
            }
        }
        for list in profile.course.lists() {
            let taken = list.extract_if(.., |part| old.binary_search(&part.site()).is_ok());
            let parts = shares(taken.fold([0, 0], |sum, part| [sum[0] + part.1, sum[1] + part.2]));
            list.extend(
                parts
                    .filter(|(bytes, _)| *bytes != (0, 0))
                    .map(|((held, touched), index)| Part(index as u32, held, touched)),
            );
        }
    }
    profile.list_top_sites(profile.report.top_sites.keys().copied().collect());
    profile.report.warnings.extend((!nodes.is_empty()).then(|| NOTE.to_owned()));
    profile.report.inspection = Some(inspection.clone());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn free_space_shrinks_first_and_the_shares_add_up() {
        let division = Division([50, 30, 0, 10].map(|bytes| (String::new(), bytes)).into());
        assert_eq!(
            [90, 60, 20, 0].map(|bytes| division.shares(bytes)),
            [[50, 30, 0, 10], [20, 30, 0, 10], [0, 15, 0, 5], [0; 4]]
        );
        assert!((0..300).all(|bytes| division.shares(bytes).iter().sum::<u64>() == bytes));
    }
}
