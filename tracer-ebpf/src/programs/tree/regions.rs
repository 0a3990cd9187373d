//! The mappings that `exec` makes.
//!
//! Older kernels can only find the mapping at an address, so this starts from addresses that the kernel records and
//! follows their neighbours. The collector drops repeats, and checks the total when the address space ends.

use tracer_ebpf::record::{Region, class, kind};

use crate::arch::UserRegisters;
use crate::base::failure::{self, Failure};
use crate::base::kernel::{Found, field, find_vma, page_size, repeat};
use crate::base::shared::unknown_zero;
use crate::base::{file, ring};

const VM_EXEC: u64 = 4;

struct Search {
    mm: u64,
    space: u32,
    next: u64,
    upwards: u64,
    found: [u64; 5],
}

#[inline(always)]
pub fn send_all(mm: u64, space: u32) {
    let zero = unknown_zero();
    repeat(12, follow_seed, &mut Search { mm, space, next: zero, upwards: zero, found: [zero; 5] });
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
    search.next = seed;
    repeat(32, send_next, search);
    0
}

extern "C" fn send_next(_: u64, search: &mut Search) -> u64 {
    let found = find_vma(search.next, describe, &mut search.found);
    if !failure::unless(!matches!(found, Found::Busy), Failure::MappingsBusy) || matches!(found, Found::Unmapped) {
        return 1;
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
