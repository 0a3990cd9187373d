//! Matching the lines of one function between two versions of it, in which they may have moved.

/// A line's number, with those of its callers added, and what it holds.
pub type Line = (u32, u64);

type Cost = (u128, u32, u64);

/// Beyond this many pairs, lines are matched one after the other.
const MOST_PAIRS: usize = 1 << 18;

/// For each of the `old` lines, the index of the `new` one that it has become. Both are in the order of the source.
///
/// Edits keep the order of lines. Of the matchings that do, this is the one that needs the least change to explain it.
pub fn align(old: &[Line], new: &[Line]) -> Vec<Option<usize>> {
    let gaps = |lines: &[Line]| Vec::from_iter(lines.iter().map(|(number, _)| number.wrapping_sub(lines[0].0)));
    // Lines that have shifted onto each other's numbers may as well have stayed, with one gone and one new.
    let kept = old.iter().filter(|line| new.iter().any(|other| other.0 == line.0));
    let is_shifted = || gaps(old) == gaps(new) && [0, old.len()].contains(&kept.count());
    if old.len() * new.len() > MOST_PAIRS || is_shifted() {
        return (0..old.len()).map(|index| (index < new.len()).then_some(index)).collect();
    }
    // The bytes that change come first, then the number of lines that change, and then how far lines move.
    let add = |(bytes, changes, moves): Cost, more: u64, distance: u32| {
        (bytes + u128::from(more), changes + u32::from(more > 0), moves + u64::from(distance))
    };
    let mut costs = vec![vec![Cost::default(); new.len() + 1]; old.len() + 1];
    let steps = |costs: &[Vec<Cost>], from: usize, to: usize| {
        let (before, after) = (old.get(from), new.get(to));
        [
            before
                .zip(after)
                .map(|(old, new)| add(costs[from + 1][to + 1], old.1.abs_diff(new.1), old.0.abs_diff(new.0))),
            before.map(|old| add(costs[from + 1][to], old.1, 0)),
            after.map(|new| add(costs[from][to + 1], new.1, 0)),
        ]
    };
    for from in (0..=old.len()).rev() {
        for to in (0..=new.len()).rev() {
            costs[from][to] = steps(&costs, from, to).into_iter().flatten().min().unwrap_or_default();
        }
    }
    let (mut matches, mut to) = (Vec::new(), 0);
    while matches.len() < old.len() {
        match steps(&costs, matches.len(), to).map(|cost| cost == Some(costs[matches.len()][to])) {
            [true, ..] => {
                matches.push(Some(to));
                to += 1;
            }
            [_, true, _] => matches.push(None),
            _ => to += 1,
        }
    }
    matches
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_keep_their_order_wherever_they_move() {
        let old = [(3, 40), (4, 10)];
        assert_eq!(align(&old, &[(3, 10), (4, 40)]), [Some(0), Some(1)]);
        assert_eq!(align(&old, &[(4, 40), (9, 30)]), [Some(0), Some(1)]);
        assert_eq!(align(&old, &[(3, 25), (4, 40), (5, 10)]), [Some(1), Some(2)]);
        assert_eq!(align(&old, &[(7, 10), (8, 40)]), [Some(0), Some(1)]);
        assert_eq!(align(&old, &[(4, 40), (5, 30)]), [Some(0), Some(1)]);
        assert_eq!(align(&[(2, 1), (3, 40), (4, 10)], &[(3, 40), (4, 35), (5, 9)]), [None, Some(0), Some(1)]);
        assert_eq!(align(&old, &[(3, 10)]), [None, Some(0)]);
        assert_eq!(align(&old, &[]), [None, None]);
    }
}
