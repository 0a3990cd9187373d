//! What a call is going to return, from the mappings as it leaves them. It still holds their lock.

use tracer_ebpf::arch::PAGE;
use tracer_ebpf::call::Call;

use super::record::MAP_ANONYMOUS;
use crate::arch::UserRegisters;
use crate::base::calls::call;
use crate::base::kernel::field;
use crate::base::vma::{self, Stretch};
use crate::tree::thread::Thread;

const ACCESS: u64 = 7;
const VM_LOCKED: u64 = 0x2000;
const MAP_SHARED: u64 = 1;
const MAP_FIXED: u64 = 0x10;
const SHM_REMAP: u64 = 0x4000;
const MREMAP_FIXED: u64 = 2;
const MREMAP_DONTUNMAP: u64 = 4;
const MCL_CURRENT: u64 = 1;

/// `None` if it has failed, or has nothing new to say.
///
/// A call that only removes mappings trades its lock for a reader's. Any other release of a reader's comes from
/// populating, after the change. `is_resized` says that the total of the mappings has changed.
#[inline(always)]
pub fn of(thread: &Thread, user: &UserRegisters, is_writer: bool, is_resized: bool) -> Option<u64> {
    // The verifier checks each search anew, so all calls share one.
    let (mm, mut found) = (thread.mm.get(), Stretch { vma: 0, last: 0 });
    vma::at(mm, telling_address(thread, user), &mut found);
    let [first, second, third, fourth, fifth, _] = user.syscall_arguments();
    let flags = Some(found.vma).filter(|&vma| vma != 0).map(|vma| field!(vma, vma_flags));
    let is_gap = found.vma == 0 && found.last >= first.wrapping_add(second).wrapping_sub(1);
    let is_locked = flags.is_some_and(|flags| flags & VM_LOCKED != 0);
    let is_accessible_as_asked = |flags: u64| (flags & ACCESS == 0) == (third & ACCESS == 0);
    let [area_start, area_end] = thread.quiet.area.each_ref().map(|word| word.get());
    // A new mapping is in the free range that the kernel has chosen, which can be longer for the sake of huge pages, or
    // else where it was asked for.
    let placed = |asked: u64, is_made: bool| match (area_start, found.vma) {
        (0, _) => (is_made && asked != 0).then_some(asked & !(PAGE - 1)),
        (_, 0) => (found.last < area_end - 1).then_some(found.last + 1),
        _ => Some(area_start),
    };
    match call(user.syscall() as u32) {
        Call::Brk if is_writer || is_resized => Some(field!(mm, mm_brk)),
        Call::Munmap => is_gap.then_some(0),
        Call::Mremap if shrinks_in_place(user) => is_gap.then_some(first),
        _ if !is_writer => None,
        Call::Mmap => {
            let start = placed(first, is_resized || fourth & MAP_FIXED != 0)?;
            let has_file = fourth & MAP_ANONYMOUS == 0 || fourth & MAP_SHARED != 0;
            // A fixed mapping that has failed leaves the old one.
            let is_new =
                |vma| is_accessible_as_asked(field!(vma, vma_flags)) && (!has_file || field!(vma, vma_file) != 0);
            (found.vma == 0 && area_start != 0 || found.vma != 0 && is_new(found.vma)).then_some(start)
        }
        Call::Shmat => placed(second, is_resized || third & SHM_REMAP != 0),
        Call::Mremap if fourth & (MREMAP_FIXED | MREMAP_DONTUNMAP) == 0 => placed(first, is_resized),
        Call::Mremap => placed(fifth, is_resized || found.vma == 0),
        Call::Mprotect => flags.is_some_and(is_accessible_as_asked).then_some(0),
        Call::Mlock | Call::Mlock2 => is_locked.then_some(0),
        Call::Mlockall => (first & MCL_CURRENT == 0 || is_locked).then_some(0),
        Call::Munlock | Call::Munlockall | Call::Shmdt => Some(0),
        _ => None,
    }
}

/// Where the mappings show whether the call has worked.
#[inline(never)]
fn telling_address(thread: &Thread, user: &UserRegisters) -> u64 {
    let ([first, second, third, ..], area_start) = (user.syscall_arguments(), thread.quiet.area[0].get());
    match call(user.syscall() as u32) {
        Call::Mremap if shrinks_in_place(user) => first + third.next_multiple_of(PAGE),
        Call::Mmap | Call::Shmat | Call::Mremap if area_start != 0 => area_start,
        Call::Mprotect => first.wrapping_add(second).wrapping_sub(1),
        Call::Mlockall => field!(thread.mm.get(), mm_start_code),
        _ => first,
    }
}

#[inline(always)]
fn shrinks_in_place(user: &UserRegisters) -> bool {
    let [_, old_length, new_length, flags, ..] = user.syscall_arguments();
    new_length < old_length && flags & MREMAP_FIXED == 0
}
