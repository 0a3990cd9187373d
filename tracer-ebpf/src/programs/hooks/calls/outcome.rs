//! What a call is going to return, from the mappings as it leaves them. It still holds their lock.

use tracer_ebpf::call::Call;

use super::record::MAP_ANONYMOUS;
use crate::arch::UserRegisters;
use crate::base::calls::call;
use crate::base::kernel::{field, page_size};
use crate::base::vma::{self, Stretch};
use crate::tree::space::Changes;
use crate::tree::thread::Thread;

const ACCESS: u64 = 7;
const VM_LOCKED: u64 = 0x2000;
const MAP_SHARED: u64 = 1;
const MAP_FIXED: u64 = 0x10;
const SHM_REMAP: u64 = 0x4000;
const MREMAP_FIXED: u64 = 2;
const MREMAP_DONTUNMAP: u64 = 4;

/// `None` if it has failed, or has nothing new to say. A call that stops at a hole counts, and the model stops there too.
///
/// A call that only removes mappings trades its lock for a reader's. Any other release of a reader's comes from
/// populating, after the change.
#[inline(always)]
pub fn of(thread: &Thread, user: &UserRegisters, is_writer: bool, changes: Changes) -> Option<u64> {
    // The verifier checks each search anew, so all calls share one.
    let (mm, mut found) = (thread.mm.get(), Stretch { vma: 0, last: 0 });
    vma::at(mm, telling_address(thread, user), &mut found);
    let [first, second, third, fourth, fifth, _] = user.syscall_arguments();
    let (is_mapped, flags) = (found.vma != 0, field!(found.vma, vma_flags));
    let is_whole = found.last >= first.wrapping_add(second).wrapping_sub(1);
    let is_changed = is_mapped && field!(found.vma, vma_lock_number, u32) == field!(mm, mm_lock_number, u32);
    let has_access_asked_for = is_mapped && (flags & ACCESS == 0) == (third & ACCESS == 0);
    // The kernel has chosen a free range. It can be longer than the mapping, for the sake of huge pages.
    let [area_start, area_end] = thread.quiet.area.each_ref().map(|word| word.get());
    let in_area = if is_mapped { Some(area_start) } else { (found.last < area_end - 1).then_some(found.last + 1) };
    match call(user.syscall() as u32) {
        Call::Brk if is_writer || changes.is_resized => Some(field!(mm, mm_brk)),
        Call::Munmap => (!is_mapped && is_whole).then_some(0),
        Call::Mremap if shrinks_in_place(user) => (!is_mapped && is_whole).then_some(first),
        _ if !is_writer => None,
        Call::Mmap | Call::Shmat | Call::Mremap if area_start != 0 => in_area,
        Call::Mmap if fourth & MAP_FIXED == 0 => {
            (changes.is_resized && is_changed).then_some(first & !(page_size() - 1))
        }
        // One that has failed leaves the old mapping.
        Call::Mmap => {
            let has_file = fourth & MAP_ANONYMOUS == 0 || fourth & MAP_SHARED != 0;
            let is_alike = has_access_asked_for && (!has_file || field!(found.vma, vma_file) != 0);
            (is_changed && is_whole && is_alike).then_some(first)
        }
        Call::Shmat => (changes.is_resized || third & SHM_REMAP != 0).then_some(second & !(page_size() - 1)),
        Call::Mremap if fourth & (MREMAP_FIXED | MREMAP_DONTUNMAP) == 0 => changes.is_resized.then_some(first),
        Call::Mremap => is_changed.then_some(fifth & !(page_size() - 1)),
        Call::Mprotect => has_access_asked_for.then_some(0),
        Call::Mlock | Call::Mlock2 => (flags & VM_LOCKED != 0 && (changes.has_other_locks || is_whole)).then_some(0),
        Call::Mlockall => changes.has_other_locks.then_some(0),
        Call::Munlock | Call::Munlockall | Call::Shmdt => Some(0),
        _ => None,
    }
}

/// Where the mappings show whether the call has worked.
#[inline(never)]
fn telling_address(thread: &Thread, user: &UserRegisters) -> u64 {
    let ([first, _, third, fourth, fifth, _], area_start) = (user.syscall_arguments(), thread.quiet.area[0].get());
    match call(user.syscall() as u32) {
        Call::Mremap if shrinks_in_place(user) => first + (third.wrapping_add(page_size() - 1) & !(page_size() - 1)),
        Call::Mmap | Call::Shmat | Call::Mremap if area_start != 0 => area_start,
        Call::Mremap if fourth & (MREMAP_FIXED | MREMAP_DONTUNMAP) != 0 => fifth,
        _ => first,
    }
}

#[inline(always)]
fn shrinks_in_place(user: &UserRegisters) -> bool {
    let [_, old_length, new_length, flags, ..] = user.syscall_arguments();
    new_length < old_length && flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) == 0
}
