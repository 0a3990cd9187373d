//! A small made-up process with something for every walker, to be damaged by the tests and the fuzzer.

use std::collections::BTreeMap;

use zerocopy::IntoBytes;

use super::census::Census;
use super::memory::{Memory, Source};
use super::pages::{PAGE, PageSet};
use super::survey::{Layout, survey};
use crate::event::Address;
use crate::profile::inspection::{Parts, TypeRow};

const MODULE: Address = 0x40_0000;
const BRK: Address = 0x100_0000;
const AREA: Address = 0x7f00_0000_0000;
const BASE: Address = AREA + (64 << 20);
const LOOSE: Address = BASE + (2 << 20);

#[derive(Default)]
struct Image {
    pages: BTreeMap<Address, Vec<u64>>,
    /// Where the words are that mean something.
    written: Vec<Address>,
}

impl Source for Image {
    fn read_resident(&self, start: Address, into: &mut [u8]) -> usize {
        let pages = (start..).step_by(PAGE as usize).map_while(|page| self.pages.get(&page));
        pages.zip(into.chunks_mut(PAGE as usize)).map(|(words, into)| into.copy_from_slice(words.as_bytes())).count()
    }

    fn read_file(&self, _: Address, _: &mut [u8]) -> Option<()> {
        None
    }
}

impl Image {
    fn put(&mut self, start: Address, words: &[u64]) {
        for (&word, at) in words.iter().zip((start..).step_by(8)) {
            self.pages.entry(at / PAGE * PAGE).or_insert_with(|| vec![0; PAGE as usize / 8])
                [(at % PAGE / 8) as usize] = word;
            self.written.push(at);
        }
    }

    fn text(&mut self, at: Address, text: &str) {
        let mut words = [0u64; 5];
        words.as_mut_bytes()[..text.len()].copy_from_slice(text.as_bytes());
        self.put(at, &words);
    }

    fn arena(&mut self, start: Address, next: Address, fast: Address, top: Address) {
        self.put(start + 16, &[fast]);
        self.put(start + 96, &[top]);
        self.put(start + 2128, &[start + 2112, start + 2112, 0, 0, next, 0, 1, PAGE, PAGE]);
    }

    fn honest() -> Self {
        let mut image = Self::default();
        let [vtable, of_info, name, class, meta] =
            [0x1010, 0x1110, 0x1200, 0x1400, 0x1600].map(|offset| MODULE + offset);
        for (at, text) in [(vtable, "N3app4NodeE"), (of_info, "N10__cxxabiv117__class_type_infoE")] {
            image.put(at - 16, &[0, at + 16, MODULE, 0, of_info, at + 32]);
            image.text(at + 32, text);
        }
        for (at, flags, text, place) in [(class, 1 << 12, "Order", name), (meta, 1 << 31, "type", name + 64)] {
            image.put(at, &[1, meta, 0, place]);
            image.put(at + 168, &[flags]);
            image.text(place, text);
        }
        // A thread's cache, the chunk in it, one in a fast bin, a free one, an object, and the top.
        image.arena(MODULE, AREA + 48, BRK + 0x2b0, BRK + 0x400);
        image.put(BRK, &[0, 0x291, 1]);
        image.put(BRK + 0x90, &[BRK + 0x2a0]);
        image.put(BRK + 0x290, &[0, 0x21, (BRK + 0x2a0) >> 12, 0, 0, 0x21, (BRK + 0x2c0) >> 12, 0, 0, 0xf1]);
        image.put(BRK + 0x3c0, &[0xf0, 0x40, vtable, 0, 0, 0, 0, 0, 0, PAGE - 0x400 + 1]);
        image.put(MODULE + 0xa00, &[65536 << 32 | 1, 1, PAGE, PAGE, BRK]);
        image.put(AREA, &[AREA + 48, 0, PAGE, PAGE]);
        image.arena(AREA + 48, MODULE, 0, AREA + 0x910);
        image.put(AREA + 0x8d0, &[0, 0x45, vtable, 0, 0, 0, 0, 0, 0, PAGE - 0x910 + 1]);
        // jemalloc's slab of 64 blocks with two live ones and one in a cache, and an unused page.
        image.put(BASE, &[2 << 20, 0, 0, BASE + PAGE, (2 << 20) - PAGE]);
        image.put(BASE + 128, &[1 << 12 | 4 << 20 | 61 << 28, LOOSE, PAGE, 0, 0, 0, 0, 0, !7]);
        image.put(BASE + 256, &[1 << 17 | 232 << 20, LOOSE + PAGE, PAGE]);
        image.put(LOOSE, &[vtable]);
        image.put(LOOSE + PAGE, &[0]);
        image.put(LOOSE + 2 * PAGE, &[0, PAGE | 2, 1, class]);
        // A pool with one object, and one free block.
        let pool = LOOSE + 4 * PAGE;
        image.put(pool, &[1, pool + 80, 0, 0, 1 << 32, (4 * PAGE - 32) << 32 | 112, 1, class, 0, 0, 0]);
        let record = LOOSE + 16 * PAGE - 2048;
        image.put(record, &[record, LOOSE + 8 * PAGE, 8 * PAGE]);
        let stacks = BASE + 1024;
        image.put(stacks, &[LOOSE + 128]);
        for (bin, full) in (0..16).map(|bin| (bin, stacks + bin * 8)) {
            image.put(
                record - 1024 + bin * 24,
                &[full + 8 * bin.min(1), 0, (full & 0xffff) << 16 | ((full + 8) & 0xffff) << 32],
            );
        }
        image
    }
}

/// Each 11 bytes change one word: which, by how many words beside it, how, and to what.
pub fn inspect(changes: &[u8]) -> (Parts, Vec<TypeRow>, u64) {
    let mut image = Image::honest();
    let meaningful = image.written.clone();
    for &[which, beside, how, ref value @ ..] in changes.as_chunks::<11>().0 {
        let at = meaningful[usize::from(which) % meaningful.len()] + u64::from(beside.saturating_sub(128)) * 8;
        let old = image.pages.get(&(at / PAGE * PAGE)).map_or(0, |page| page[(at % PAGE / 8) as usize]);
        let small = i64::from(i16::from_le_bytes([value[0], value[1]]));
        let new = [
            u64::from_le_bytes(*value),
            old.wrapping_add_signed(small),
            old ^ 1 << (value[0] % 64),
            meaningful[usize::from(value[0]) % meaningful.len()],
        ];
        image.put(at, &[new[usize::from(how % 4)]]);
    }
    let mut resident = PageSet::default();
    image.pages.keys().for_each(|&page| resident.insert(&(page..page + PAGE)));
    let (mut memory, module) = (Memory::new(&image, resident), MODULE..MODULE + 2 * PAGE);
    memory.modules.push(module.clone());
    let mut census = Census::new(memory, true);
    let layout = Layout {
        data: [module].into(),
        brk: BRK..BRK + PAGE,
        main_stack: 0..0,
        areas: Vec::from_iter(Some(AREA..LOOSE + 16 * PAGE)),
    };
    let (parts, _) = survey(&mut census, &layout);
    assert!(!census.memory.is_late && parts.sum() == image.pages.len() as u64 * PAGE);
    assert_eq!(census.sizes().iter().map(|row| row.tally.bytes).sum::<u64>(), parts.heap_used);
    (parts, census.types.rows(&BTreeMap::new()), census.unread_bytes.max(census.doubtful_bytes))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn each_walker_finds_its_blocks() {
        let (parts, types, in_doubt) = inspect(&[]);
        let heap_used = 0x290 + 2 * 0x40 + 2 * 64 + PAGE + 32;
        let expected =
            Parts { heap_used, heap_free: 7 * PAGE - heap_used, thread_stacks: PAGE, program_data: 2 * PAGE, other: 0 };
        assert_eq!((parts, in_doubt), (expected, 0));
        assert_eq!(
            Vec::from_iter(types.iter().map(|row| (&*row.name, row.tally.count))),
            [("Order", 2), ("app::Node", 3)]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_damaged_heap_still_adds_up(changes in prop::collection::vec(any::<u8>(), 0..200)) {
            let (parts, types, _) = inspect(&changes);
            prop_assert!(types.iter().map(|row| row.tally.count).sum::<u64>() <= parts.heap_used);
        }
    }
}
