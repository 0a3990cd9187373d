//! A set of pages, at one bit for each.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::arch::SMALLEST_PAGE;
use crate::event::{Address, Span};

/// The walkers go by the smallest page that there is, as some allocators do. A larger one counts as several.
pub const PAGE: u64 = SMALLEST_PAGE;

/// By groups of 64 pages.
#[derive(Clone, Default)]
pub struct PageSet(BTreeMap<u64, u64>);

/// The groups that a span touches, and a function that gives its pages in one of them.
fn groups(span: &Span) -> (Range<u64>, impl Fn(u64) -> u64 + use<>) {
    let (first, end) = (span.start / PAGE, span.end.div_ceil(PAGE));
    let below = |page: u64, group: u64| ((1u128 << page.saturating_sub(group * 64).min(64)) - 1) as u64;
    let all = if span.is_empty() { 0..0 } else { first / 64..end.div_ceil(64) };
    (all, move |group| below(end, group) & !below(first, group))
}

impl PageSet {
    pub fn insert(&mut self, span: &Span) {
        let (all, mask) = groups(span);
        all.for_each(|group| *self.0.entry(group).or_default() |= mask(group));
    }

    /// Removes the pages that the span touches, and returns their bytes.
    pub fn take(&mut self, span: &Span) -> u64 {
        let (all, mask) = groups(span);
        let take = |(&group, bits): (&u64, &mut u64)| {
            let taken = *bits & mask(group);
            *bits ^= taken;
            u64::from(taken.count_ones()) * PAGE
        };
        self.0.range_mut(all).map(take).sum()
    }

    pub fn contains(&self, at: Address) -> bool {
        self.0.get(&(at / PAGE / 64)).is_some_and(|bits| bits >> (at / PAGE % 64) & 1 == 1)
    }

    /// How many of the span's bytes lie in these pages.
    pub fn bytes_in(&self, span: &Span) -> u64 {
        let (all, mask) = groups(span);
        let (first, last) = (span.start / PAGE, span.end.saturating_sub(1) / PAGE);
        let bytes = |(&group, &bits): (&u64, &u64)| {
            let has = |page: u64| u64::from(page / 64 == group) & bits >> (page % 64);
            let outside = has(first) * (span.start % PAGE) + has(last) * (span.end.wrapping_neg() % PAGE);
            u64::from((bits & mask(group)).count_ones()) * PAGE - outside
        };
        self.0.range(all).map(bytes).sum()
    }

    /// The first of these pages that starts at `at` or later.
    pub fn first_from(&self, at: Address) -> Option<Address> {
        let (all, mask) = groups(&(at.next_multiple_of(PAGE)..u64::MAX));
        let (group, bits) = self.0.range(all).map(|(&group, bits)| (group, bits & mask(group))).find(|it| it.1 != 0)?;
        Some((group * 64 + u64::from(bits.trailing_zeros())) * PAGE)
    }

    /// Those whose address is a multiple of `alignment`, itself one of 64 pages.
    pub fn aligned(&self, alignment: u64) -> Vec<Address> {
        let firsts = self.0.iter().filter(|(_, bits)| *bits & 1 == 1).map(|(group, _)| group * 64 * PAGE);
        firsts.filter(|at| at % alignment == 0).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn it_agrees_with_a_list_of_pages(steps in prop::collection::vec((any::<bool>(), 0..200 * PAGE, 0..90 * PAGE), 1..20)) {
            let (mut set, mut list) = (PageSet::default(), [false; 300]);
            for (inserts, start, length) in steps {
                let span = start..start + length;
                let shared = |page: usize| span.end.min((page as u64 + 1) * PAGE).saturating_sub(start.max(page as u64 * PAGE));
                let had = Vec::from_iter((0..300).filter(|&page| list[page]));
                prop_assert_eq!(set.bytes_in(&span), had.iter().map(|&page| shared(page)).sum::<u64>());
                prop_assert_eq!(set.first_from(start), had.iter().map(|&page| page as u64 * PAGE).find(|&at| at >= start));
                if inserts {
                    set.insert(&span);
                } else {
                    prop_assert_eq!(set.take(&span), had.iter().filter(|&&page| shared(page) > 0).count() as u64 * PAGE);
                }
                (0..300).filter(|&page| shared(page) > 0).for_each(|page| list[page] = inserts);
            }
        }
    }
}
