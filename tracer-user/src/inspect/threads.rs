//! The stacks of threads, running or kept for the next one. The kernel can merge them with other mappings.

use super::memory::{Memory, is_pointer};
use super::pages::PAGE;
use crate::arch::MOST_ABOVE_THREAD_RECORD;
use crate::event::{Address, Span};

const SMALLEST_STACK: u64 = 16 << 10;
/// glibc's and musl's records of a thread are shorter.
const RECORD_BYTES: u64 = 4096;
const REACH: u64 = RECORD_BYTES + MOST_ABOVE_THREAD_RECORD;

/// The stack whose end this page is at. A thread's record lies there. It points at itself, and has the stack's start and size.
pub fn stack(memory: &mut Memory, page: Address, area: &Span) -> Option<Span> {
    let bounds = |(index, pair): (usize, &[u64])| {
        let (field, end) = (page + index as u64 * 8, pair[0].wrapping_add(pair[1]));
        let fits = end.wrapping_sub(field) < REACH && pair[0].is_multiple_of(PAGE) && is_pointer(pair[0]);
        let is_inside = pair[0] < field && pair[0].saturating_add(SMALLEST_STACK) <= end && end <= area.end;
        (fits && is_inside).then_some((field, pair[0].max(area.start)..end))
    };
    let (field, stack) = memory.page(page)?.windows(2).enumerate().find_map(bounds)?;
    let earliest = stack.end.saturating_sub(REACH).max(field.saturating_sub(RECORD_BYTES));
    (earliest..field).step_by(8).any(|at| memory.word(at) == Some(at / 8 * 8)).then_some(stack)
}
