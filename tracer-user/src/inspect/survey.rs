//! Dividing one process's anonymous pages among the walkers.

use super::census::Census;
use super::pages::PAGE;
use super::{glibc, jemalloc, pymalloc, threads};
use crate::arch::ADDRESS_SPACE_BYTES;
use crate::event::Span;
use crate::profile::inspection::{Allocator, Heap, Parts};

/// What the kernel's list of mappings says.
#[derive(Default)]
pub struct Layout {
    /// The private mappings of files, with the C library's first.
    pub data: Vec<Span>,
    /// What the program's break has given.
    pub brk: Span,
    pub main_stack: Span,
    /// Anonymous mappings in order, with neighbours joined.
    pub areas: Vec<Span>,
}

pub fn survey(census: &mut Census, layout: &Layout) -> (Parts, Vec<Heap>) {
    let anonymous_bytes = census.unclaimed.bytes_in(&(0..ADDRESS_SPACE_BYTES));
    let program_data = census.memory.modules.iter().map(|module| census.unclaimed.take(module)).sum();
    let mut thread_stacks = census.unclaimed.take(&layout.main_stack);
    let mut glibc = glibc::walk(census, &layout.data, layout.brk.clone());
    let jemalloc = jemalloc::walk(census);
    let mut python = Heap::new(Allocator::Pymalloc);
    // Nothing leads to the rest, so each page is asked what it is.
    for area in &layout.areas {
        let mut from = area.start;
        while let Some(page) = census.unclaimed.first_from(from).filter(|&page| page < area.end) {
            let counted = pymalloc::pool(census, &mut python, page)
                .or_else(|| glibc.as_mut().and_then(|(heap, mapped)| mapped.count(census, heap, page, area.end)));
            if let Some(stack) = counted.is_none().then(|| threads::stack(&mut census.memory, page, area)).flatten() {
                thread_stacks += census.unclaimed.take(&stack);
            }
            from = page + PAGE;
        }
    }
    let glibc = glibc.map(|(heap, mapped)| {
        mapped.check(census);
        heap
    });
    let heaps = [glibc, jemalloc, Some(python)].into_iter().flatten();
    let heaps = Vec::from_iter(heaps.filter(|heap| heap.used_bytes + heap.free_bytes > 0));
    let (heap_used, heap_free) =
        (heaps.iter().map(|heap| heap.used_bytes).sum(), heaps.iter().map(|heap| heap.free_bytes).sum());
    let other = anonymous_bytes - heap_used - heap_free - thread_stacks - program_data;
    (Parts { heap_used, heap_free, thread_stacks, program_data, other }, heaps)
}
