//! Which of the ledger's pages one address space has at which address.
//!
//! It is a tree of two levels, which a fork shares with its parent until one of them changes a part. A fork therefore
//! costs a pointer for each 16 MiB.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::forked::{Ledger, PageId};
use crate::arch::page_size;
use crate::event::{Address, Span};
use crate::model::sites::Sites;

const WIDTH: usize = 64;

type Chunk = [Option<PageId>; WIDTH];
type Region = [Option<Rc<Chunk>>; WIDTH];

/// It must be emptied with [`Self::remove`], or the ledger keeps its pages.
#[derive(Clone, Default)]
pub struct Holdings {
    regions: BTreeMap<u64, Rc<Region>>,
}

fn chunk_bytes() -> u64 {
    WIDTH as u64 * page_size()
}

fn region_bytes() -> u64 {
    WIDTH as u64 * chunk_bytes()
}

fn place(address: Address) -> (u64, usize, usize) {
    (address / region_bytes(), (address / chunk_bytes()) as usize % WIDTH, (address / page_size()) as usize % WIDTH)
}

fn covers(span: &Span, start: Address, bytes: u64) -> bool {
    span.start <= start && start + (bytes - 1) < span.end
}

/// The items of a table for the addresses from `base` that `span` reaches into, each with its own first address.
fn reached<'a, T>(
    table: impl IntoIterator<Item = T> + 'a,
    base: Address,
    step: u64,
    span: &'a Span,
) -> impl Iterator<Item = (Address, T)> + 'a {
    let starts = (0..WIDTH as u64).map(move |index| base + index * step);
    starts.zip(table).filter(move |&(start, _)| start < span.end && start + (step - 1) >= span.start)
}

fn unshared<'a>(chunk: &'a mut Rc<Chunk>, ledger: &mut Ledger) -> &'a mut Chunk {
    if Rc::strong_count(chunk) > 1 {
        chunk.iter().flatten().for_each(|&page| ledger.hold(page));
    }
    Rc::make_mut(chunk)
}

fn release(chunk: Rc<Chunk>, ledger: &mut Ledger, sites: &mut Sites) {
    Rc::into_inner(chunk).into_iter().flatten().flatten().for_each(|page| ledger.release(sites, page));
}

impl Holdings {
    /// The page, and whether another space has it too.
    #[inline]
    pub fn get(&self, ledger: &Ledger, address: Address) -> Option<(PageId, bool)> {
        let (index, chunk, page) = place(address);
        let region = self.regions.get(&index)?;
        let chunk = region[chunk].as_ref()?;
        let page = chunk[page]?;
        Some((page, Rc::strong_count(region) > 1 || Rc::strong_count(chunk) > 1 || ledger.has_other_holders(page)))
    }

    fn slot(&mut self, ledger: &mut Ledger, address: Address) -> &mut Option<PageId> {
        let (index, chunk, page) = place(address);
        let region = Rc::make_mut(self.regions.entry(index).or_insert_with(|| Rc::new([const { None }; WIDTH])));
        &mut unshared(region[chunk].get_or_insert_with(|| Rc::new([None; WIDTH])), ledger)[page]
    }

    /// Takes over the caller's hold on the page, and lets go of the one that was there.
    pub fn set(&mut self, ledger: &mut Ledger, sites: &mut Sites, address: Address, page: PageId) {
        if let Some(old) = self.slot(ledger, address).replace(page) {
            ledger.release(sites, old);
        }
    }

    /// Likewise, with a hold of its own.
    pub fn share(&mut self, ledger: &mut Ledger, sites: &mut Sites, address: Address, page: PageId) {
        ledger.hold(page);
        self.set(ledger, sites, address, page);
    }

    pub fn list(&self, span: &Span) -> Vec<(Address, PageId)> {
        let regions = self.indices(span).into_iter().map(|index| (index * region_bytes(), &self.regions[&index]));
        let chunks = regions.flat_map(|(base, region)| reached(region.iter(), base, chunk_bytes(), span));
        let slots =
            chunks.flat_map(|(base, chunk)| reached(chunk.iter().flat_map(|it| it.iter()), base, page_size(), span));
        slots.filter_map(|(address, &page)| Some((address, page?))).collect()
    }

    /// Whether `span` reaches into any 16 MiB that has pages.
    #[inline]
    pub fn is_near(&self, span: &Span) -> bool {
        !span.is_empty()
            && self.regions.range(span.start / region_bytes()..=(span.end - 1) / region_bytes()).next().is_some()
    }

    /// Empties `span`, and gives the caller a hold on each of its pages.
    pub fn take(&mut self, ledger: &mut Ledger, sites: &mut Sites, span: &Span) -> Vec<(Address, PageId)> {
        let pages = self.list(span);
        pages.iter().for_each(|&(_, page)| ledger.hold(page));
        self.remove(ledger, sites, span);
        pages
    }

    pub fn remove(&mut self, ledger: &mut Ledger, sites: &mut Sites, span: &Span) {
        for index in self.indices(span) {
            let mut region = self.regions.remove(&index).expect("it was just listed");
            if covers(span, index * region_bytes(), region_bytes()) {
                Rc::into_inner(region).into_iter().flatten().flatten().for_each(|chunk| release(chunk, ledger, sites));
                continue;
            }
            for (base, slot) in reached(Rc::make_mut(&mut region), index * region_bytes(), chunk_bytes(), span) {
                let Some(mut chunk) = slot.take() else { continue };
                if covers(span, base, chunk_bytes()) {
                    release(chunk, ledger, sites);
                    continue;
                }
                let pages = reached(unshared(&mut chunk, ledger), base, page_size(), span);
                pages.filter_map(|(_, page)| page.take()).for_each(|page| ledger.release(sites, page));
                *slot = chunk.iter().any(Option::is_some).then_some(chunk);
            }
            if region.iter().any(Option::is_some) {
                self.regions.insert(index, region);
            }
        }
    }

    fn indices(&self, span: &Span) -> Vec<u64> {
        if span.is_empty() {
            return Vec::new();
        }
        self.regions
            .range(span.start / region_bytes()..=(span.end - 1) / region_bytes())
            .map(|(&index, _)| index)
            .collect()
    }
}
