//! The mappings that `exec` makes.
//!
//! Older kernels can only find the mapping at an address, so this starts from addresses that the kernel records and
//! follows their neighbours, a page at a time across the holes between a file's segments. The collector drops repeats, and
//! checks the total when the address space ends.

use tracer_ebpf::record::{Region, class, kind};

use crate::arch::UserRegisters;
use crate::base::failure::{self, Failure};
use crate::base::kernel::{Found, field, find_vma, page_size, repeat};
use crate::base::shared::unknown_zero;
use crate::base::{file, ring};

const VM_EXEC: u64 = 4;
/// Linkers align a segment to 64 KiB at most, unless it is meant for huge pages. Padding can make the hole twice that.
const USUAL_HOLE_BYTES: u64 = 128 << 10;
/// Mappings, and pages of holes, in one direction. What lies beyond is missed, and the total shows that.
const MOST_STEPS: u32 = 4096;

struct Search {
    mm: u64,
    space: u32,
    next: u64,
    upwards: u64,
    /// Where the present hole starts.
    edge: u64,
    /// Below this address, the walk is inside the program, and crosses wider holes too.
    inside_below: u64,
    found: [u64; 5],
}

#[inline(always)]
pub fn send_all(mm: u64, space: u32) {
    let zero = unknown_zero();
    let mut search = Search { mm, space, next: zero, upwards: zero, edge: zero, inside_below: zero, found: [zero; 5] };
    repeat(12, follow_seed, &mut search);
}

extern "C" fn follow_seed(round: u64, search: &mut Search) -> u64 {
    let seed = match round / 2 {
        0 => field!(search.mm, mm_start_code),
        1 => field!(search.mm, mm_start_data),
        2 => field!(search.mm, mm_end_data).wrapping_sub(1),
        3 => UserRegisters::with_current(UserRegisters::ip),
        4 => field!(search.mm, mm_vdso),
        _ => field!(search.mm, mm_start_stack),
    };
    search.upwards = unknown_zero() | (round % 2);
    search.inside_below = match round {
        0 => seed,
        1 => field!(search.mm, mm_end_data),
        _ => unknown_zero(),
    };
    (search.next, search.edge) = (seed, seed);
    repeat(MOST_STEPS, send_next, search);
    0
}

extern "C" fn send_next(_: u64, search: &mut Search) -> u64 {
    let found = find_vma(search.next, describe, &mut search.found);
    if !failure::unless(!matches!(found, Found::Busy), Failure::MappingsBusy) {
        return 1;
    }
    if matches!(found, Found::Unmapped) {
        search.next =
            search.next.wrapping_add(if search.upwards != 0 { page_size() } else { page_size().wrapping_neg() });
        return u64::from(search.next >= search.inside_below && search.next.abs_diff(search.edge) > USUAL_HOLE_BYTES);
    }
    let [start, end, vm_flags, page_offset, file] = search.found;
    let file = file::announce(file, vm_flags & VM_EXEC != 0);
    ring::send(class::MAPPINGS, kind::REGION, 0, search.space, |header| Region {
        header,
        start,
        end,
        vm_flags,
        page_offset,
        file,
    });
    search.next = if search.upwards != 0 { end } else { start.wrapping_sub(page_size()) };
    search.edge = search.next;
    if search.upwards | page_offset == 0 {
        // The first segment, unless a small file has two in its first page.
        search.inside_below = unknown_zero();
    }
    0
}

extern "C" fn describe(_task: u64, vma: u64, found: &mut [u64; 5]) -> u64 {
    *found = [
        field!(vma, vma_start),
        field!(vma, vma_end),
        field!(vma, vma_flags),
        field!(vma, vma_pgoff),
        field!(vma, vma_file),
    ];
    0
}
