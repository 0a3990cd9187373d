//! What grew between two inspections.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::profile::inspection::{Change, Growth, Inspection, Process, Tally};
use crate::profile::program_name;

/// Gives `after` its growth.
pub fn compare(before: &Inspection, after: &mut Inspection) {
    let both = [before, &*after];
    let parts = |process: &Process| {
        process.parts.list().map(|(name, _, bytes)| (name.to_owned(), Tally { count: 0, bytes })).into()
    };
    let growth = Growth {
        parts: changes(both, parts),
        types: changes(both, |process| process.types.iter().map(|row| (row.name.clone(), row.tally)).collect()),
        sizes: changes(both, |process| process.sizes.iter().map(|row| (row.up_to_bytes, row.tally)).collect()),
    };
    let [earlier, later] =
        both.map(|it| it.processes.first().map_or("nothing", |first| program_name(&first.command, "")).to_owned());
    let [few, many] = both.map(|it| it.processes.len());
    after.warnings.extend((earlier != later).then(|| format!("the baseline is of {earlier}, and this is {later}")));
    after.warnings.extend(
        (few != many).then(|| format!("the growth is summed over processes, of which there were {few} and are {many}")),
    );
    after.growth = Some(growth);
}

fn changes<T: Ord>(both: [&Inspection; 2], rows: impl Fn(&Process) -> Vec<(T, Tally)>) -> Vec<Change<T>> {
    let mut sums = BTreeMap::<T, [Tally; 2]>::new();
    for (side, inspection) in both.into_iter().enumerate() {
        inspection
            .processes
            .iter()
            .flat_map(&rows)
            .for_each(|(name, tally)| sums.entry(name).or_default()[side] += tally);
    }
    let changed = sums.into_iter().filter(|(_, [before, after])| before != after);
    let mut changes = Vec::from_iter(changed.map(|(name, [before, after])| Change { name, before, after }));
    changes.sort_by_key(|change| Reverse(i128::from(change.after.bytes) - i128::from(change.before.bytes)));
    changes
}
