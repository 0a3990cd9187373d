//! Which pages of an address space are resident, and who touched each: a little over four bytes a page.

use rustc_hash::FxHashMap;

use crate::arch::page_size;
use crate::event::{Address, Span};
use crate::model::sites::SiteId;

pub const CHUNK_PAGES: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Page {
    /// Otherwise it belongs to a file or to shared memory.
    pub anon: bool,
    pub toucher: SiteId,
    /// It was there when its address space was read, and no block has covered it since.
    pub is_found: bool,
}

struct Chunk {
    resident: u64,
    anon: u64,
    found: u64,
    /// They have come since the last fork.
    new: u64,
    touchers: [u32; CHUNK_PAGES as usize],
}

#[derive(Default)]
pub struct Pages {
    chunks: FxHashMap<u64, Box<Chunk>>,
}

pub fn chunk_bytes() -> u64 {
    CHUNK_PAGES * page_size()
}

fn place(address: Address) -> (u64, u64) {
    (address / chunk_bytes(), address / page_size() % CHUNK_PAGES)
}

/// The pages of chunk `index` that `span` reaches into.
fn mask(index: u64, span: &Span) -> u64 {
    let base = index * chunk_bytes();
    let first = span.start.saturating_sub(base) / page_size();
    let last = (span.end - 1 - base).min(chunk_bytes() - 1) / page_size();
    (u64::MAX << first) & (u64::MAX >> (63 - last))
}

/// The chunks that may be in `span`, each with its pages there. A reservation can span far more chunks than exist.
pub fn chunks_in<T>(chunks: &FxHashMap<u64, T>, span: &Span) -> impl Iterator<Item = (u64, u64)> + use<T> {
    let mut all = if span.is_empty() { 0..0 } else { span.start / chunk_bytes()..(span.end - 1) / chunk_bytes() + 1 };
    let mut present = Vec::new();
    if all.end - all.start > chunks.len() as u64 + 8 {
        present.extend(chunks.keys().copied().filter(|index| all.contains(index)));
        all = 0..0;
    }
    let span = span.clone();
    all.chain(present).map(move |index| (index, mask(index, &span)))
}

/// Of the pages whose bits are set in each chunk.
fn addresses(chunks: Vec<(u64, u64)>) -> impl Iterator<Item = Address> {
    chunks.into_iter().flat_map(|(index, pages)| {
        let rests = std::iter::successors(Some(pages), |bits| Some(bits & bits.wrapping_sub(1)));
        rests
            .take_while(|&bits| bits != 0)
            .map(move |bits| index * chunk_bytes() + u64::from(bits.trailing_zeros()) * page_size())
    })
}

impl Chunk {
    fn page(&self, bit: u64) -> Page {
        let [anon, is_found] = [self.anon, self.found].map(|bits| bits >> bit & 1 != 0);
        Page { anon, is_found, toucher: SiteId(self.touchers[bit as usize]) }
    }
}

impl Pages {
    pub fn get(&self, address: Address) -> Option<Page> {
        let (index, bit) = place(address);
        self.chunks.get(&index).filter(|chunk| chunk.resident >> bit & 1 != 0).map(|chunk| chunk.page(bit))
    }

    pub fn insert(&mut self, address: Address, page: Page) {
        let (index, bit) = place(address);
        let chunk = self
            .chunks
            .entry(index)
            .or_insert_with(|| Box::new(Chunk { resident: 0, anon: 0, found: 0, new: 0, touchers: [0; _] }));
        chunk.resident |= 1 << bit;
        chunk.new |= 1 << bit;
        chunk.anon = chunk.anon & !(1 << bit) | u64::from(page.anon) << bit;
        chunk.found = chunk.found & !(1 << bit) | u64::from(page.is_found) << bit;
        chunk.touchers[bit as usize] = page.toucher.0;
    }

    /// Removes the pages in `span`, and shows each to `each`.
    pub fn remove(&mut self, span: &Span, mut each: impl FnMut(Address, Page)) {
        for (index, pages) in chunks_in(&self.chunks, span) {
            let Some(chunk) = self.chunks.get_mut(&index) else { continue };
            let mut bits = chunk.resident & pages;
            let kept = !bits;
            while bits != 0 {
                let bit = bits.trailing_zeros().into();
                each(index * chunk_bytes() + bit * page_size(), chunk.page(bit));
                bits &= bits - 1;
            }
            chunk.resident &= kept;
            chunk.anon &= kept;
            if chunk.resident == 0 {
                self.chunks.remove(&index);
            }
        }
    }

    /// The anonymous pages that `span` reaches into.
    pub fn anon_in(&self, span: &Span) -> impl Iterator<Item = Address> + use<> {
        self.those_in(span, |chunk| chunk.anon)
    }

    /// Those of them that were not found.
    pub fn later_in(&self, span: &Span) -> impl Iterator<Item = Address> + use<> {
        self.those_in(span, |chunk| chunk.anon & !chunk.found)
    }

    fn those_in(&self, span: &Span, bits: fn(&Chunk) -> u64) -> impl Iterator<Item = Address> + use<> {
        let chosen = |(index, pages): (u64, u64)| Some((index, bits(self.chunks.get(&index)?) & pages));
        addresses(chunks_in(&self.chunks, span).filter_map(chosen).collect())
    }

    /// For the pages that lie wholly in `span`.
    pub fn cover(&mut self, span: &Span) {
        for (index, pages) in chunks_in(
            &self.chunks,
            &(span.start.saturating_add(page_size() - 1) / page_size() * page_size()
                ..span.end / page_size() * page_size()),
        ) {
            self.chunks.entry(index).and_modify(|chunk| chunk.found &= !pages);
        }
    }

    /// The anonymous pages that have come since the last call.
    pub fn take_new(&mut self) -> impl Iterator<Item = Address> + use<> {
        let new = self.chunks.iter_mut().filter(|(_, chunk)| chunk.new != 0);
        addresses(new.map(|(&index, chunk)| (index, std::mem::take(&mut chunk.new) & chunk.anon)).collect())
    }

    /// How many bytes of `span`, which need not be aligned, lie in resident anonymous pages.
    #[inline]
    pub fn anon_bytes(&self, span: &Span) -> u64 {
        self.bytes_in(span, |chunk| chunk.anon)
    }

    /// Likewise, in those that were found.
    pub fn found_bytes(&self, span: &Span) -> u64 {
        self.bytes_in(span, |chunk| chunk.anon & chunk.found)
    }

    #[inline]
    fn bytes_in(&self, span: &Span, bits: impl Fn(&Chunk) -> u64) -> u64 {
        if span.is_empty() {
            return 0;
        }
        let chosen = |index| self.chunks.get(&index).map_or(0, |chunk| bits(chunk));
        let counts = |address| {
            let (index, bit) = place(address);
            chosen(index) >> bit & 1 != 0
        };
        if span.start / page_size() == (span.end - 1) / page_size() {
            return if counts(span.start) { span.end - span.start } else { 0 };
        }
        let pages: u64 =
            chunks_in(&self.chunks, span).map(|(index, pages)| u64::from((chosen(index) & pages).count_ones())).sum();
        let head = if counts(span.start) { span.start % page_size() } else { 0 };
        let tail = if counts(span.end - 1) { span.end.wrapping_neg() % page_size() } else { 0 };
        pages * page_size() - head - tail
    }
}
