//! A process's memory, read through a small cache. Any read can fail, and any word can be torn or forged.

use std::ops::Range;

use zerocopy::IntoBytes;

use super::pages::{PAGE, PageSet};
use crate::arch::ADDRESS_SPACE_BYTES;
use crate::event::{Address, Span};
use crate::host::clock::work_ns;

const WORDS: usize = PAGE as usize / 8;
const SLOTS: usize = (32 << 20) / PAGE as usize;
const MOST_PAGES_AHEAD: u64 = 32;
const NO_PAGE: u64 = u64::MAX;
const LONGEST_STRING: u64 = 2048;

/// The CPU time for one process, which is about 20 times what an honest heap takes.
const BASE_NS: u64 = 2_000_000_000;
const NS_PER_BYTE: u64 = 15;

pub trait Source {
    /// Fills `into` with the pages from `start` on for as long as they are resident, and returns how many it has filled.
    fn read_resident(&self, start: Address, into: &mut [u8]) -> usize;

    /// The page of a module at `start`, from its file.
    fn read_file(&self, start: Address, into: &mut [u8]) -> Option<()>;
}

pub struct Memory<'a> {
    source: &'a dyn Source,
    /// The anonymous pages, at the start.
    pub resident: PageSet,
    /// The program and its libraries, in the order of their addresses. Their other pages can be read too.
    pub modules: Vec<Span>,
    /// The number of the page in each slot.
    tags: Vec<u64>,
    slots: Slots,
    /// The pages of the last read.
    latest: Range<u64>,
    loads: u64,
    deadline_ns: u64,
    /// From then on nothing can be read, which ends every walk.
    pub is_late: bool,
}

/// Each starts at a page's start, since some processors copy three times as fast to there.
struct Slots {
    words: Vec<u64>,
    first: usize,
}

impl Slots {
    fn new() -> Self {
        let words = vec![0; (SLOTS + 1) * WORDS];
        Self { first: words.as_ptr().align_offset(PAGE as usize), words }
    }

    #[inline]
    fn words(&mut self, slot: usize, count: usize) -> &mut [u64] {
        &mut self.words[self.first + slot * WORDS..][..count * WORDS]
    }
}

/// If so, no field's offset added to it can overflow.
pub fn is_pointer(word: u64) -> bool {
    word.is_multiple_of(8) && (PAGE..ADDRESS_SPACE_BYTES).contains(&word)
}

impl<'a> Memory<'a> {
    pub fn new(source: &'a dyn Source, resident: PageSet) -> Self {
        let deadline_ns = work_ns() + BASE_NS + NS_PER_BYTE * resident.bytes_in(&(0..ADDRESS_SPACE_BYTES));
        let (tags, slots) = (vec![NO_PAGE; SLOTS], Slots::new());
        Self { source, resident, modules: Vec::new(), tags, slots, latest: 0..0, loads: 0, deadline_ns, is_late: false }
    }

    /// The words of the page that `at` is in.
    #[inline]
    pub fn page(&mut self, at: Address) -> Option<&[u64]> {
        let (page, slot) = (at / PAGE, (at / PAGE) as usize % SLOTS);
        if self.tags[slot] != page {
            self.load(page, slot)?;
        }
        Some(self.slots.words(slot, 1))
    }

    #[inline]
    pub fn word(&mut self, at: Address) -> Option<u64> {
        Some(self.page(at)?[(at % PAGE / 8) as usize])
    }

    pub fn words<const N: usize>(&mut self, at: Address) -> Option<[u64; N]> {
        let mut words = [0; N];
        for (word, at) in words.iter_mut().zip((at..).step_by(8)) {
            *word = self.word(at)?;
        }
        Some(words)
    }

    pub fn pointer(&mut self, at: Address) -> Option<Address> {
        self.word(at).filter(|&word| is_pointer(word))
    }

    pub fn byte(&mut self, at: Address) -> Option<u8> {
        Some(self.page(at)?.as_bytes()[(at % PAGE) as usize])
    }

    /// A C string.
    pub fn string(&mut self, at: Address) -> Option<String> {
        let mut bytes = Vec::new();
        for at in at..at.checked_add(LONGEST_STRING)? {
            match self.byte(at)? {
                0 => return String::from_utf8(bytes).ok(),
                letter => bytes.push(letter),
            }
        }
        None
    }

    /// The next read of that page gets what it has then.
    pub fn forget(&mut self, at: Address) {
        self.tags[(at / PAGE) as usize % SLOTS] = NO_PAGE;
    }

    pub fn is_in_module(&self, at: Address) -> bool {
        self.modules
            .get(self.modules.partition_point(|module| module.end <= at))
            .is_some_and(|module| module.start <= at)
    }

    #[cold]
    fn load(&mut self, page: u64, slot: usize) -> Option<()> {
        self.loads += 1;
        if self.loads.is_multiple_of(256) && !self.is_late && work_ns() > self.deadline_ns {
            self.is_late = true;
            self.tags.fill(NO_PAGE);
        }
        let (start, is_anonymous) = (page * PAGE, self.resident.contains(page * PAGE));
        if self.is_late || !(is_anonymous || self.is_in_module(start)) {
            return None;
        }
        // A walk that goes from page to page gets ever more of them at once. A list of free chunks often goes down.
        let more = (self.latest.end - self.latest.start).saturating_mul(2).clamp(1, MOST_PAGES_AHEAD);
        let pages = match page {
            _ if is_anonymous && page == self.latest.end => page..page + more.min((SLOTS - slot) as u64),
            _ if is_anonymous && page + 1 == self.latest.start => page + 1 - more.min(slot as u64 + 1)..page + 1,
            _ => page..page + 1,
        };
        self.fill(pages.clone());
        if self.tags[slot] != page && pages.start < page {
            self.fill(page..page + 1);
        }
        if self.tags[slot] != page && !is_anonymous {
            self.source.read_file(start, self.slots.words(slot, 1).as_mut_bytes())?;
            self.tags[slot] = page;
        }
        (self.tags[slot] == page).then_some(())
    }

    /// The pages' slots must lie in a row.
    fn fill(&mut self, pages: Range<u64>) {
        let (slot, count) = (pages.start as usize % SLOTS, (pages.end - pages.start) as usize);
        let read = self.source.read_resident(pages.start * PAGE, self.slots.words(slot, count).as_mut_bytes());
        self.latest = pages.start..pages.start + read as u64;
        for (tag, page) in self.tags[slot..][..count].iter_mut().zip(pages) {
            *tag = if page < self.latest.end { page } else { NO_PAGE };
        }
    }
}
