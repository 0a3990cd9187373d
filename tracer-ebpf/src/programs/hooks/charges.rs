//! The physical pages that the tree's tasks add and release.

use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use tracer_ebpf::hash::mix;
use tracer_ebpf::record::counter;

use super::calls::quiet;
use crate::arch::UserRegisters;
use crate::base::kernel::{current, field, setting, untracked_half};
use crate::base::shared::Word;
use crate::base::totals::CHARGES_SEEN;
use crate::tree::thread::{self, Thread};
use crate::tree::{charge, keeper, space};

#[btf_tracepoint(function = "mod_memcg_lruvec_state")]
pub fn memcg_state(context: BtfTracePointContext) {
    count(&context);
}

/// In its place, where calls are not traced.
#[btf_tracepoint(function = "mod_memcg_lruvec_state")]
pub fn quiet_memcg_state(context: BtfTracePointContext) {
    count(&context);
    let (item, delta) = (context.arg::<u64>(1) as u32, context.arg::<u64>(2) as i32);
    let is_shared = item == setting!(layout.nr_shmem);
    // Pages that are freed lazily move to that list.
    let may_show_call = delta > 0 && (is_shared || item == setting!(layout.nr_inactive_file));
    let Some(thread) = may_show_call.then(thread::member).flatten() else { return };
    if is_shared {
        quiet::note_shared_pages(thread, delta as u64);
    } else if let Some(space) = space::at_address(thread.mm.get()) {
        quiet::note_advice(thread, space);
    }
}

#[inline(always)]
fn count(context: &BtfTracePointContext) {
    let item = context.arg::<u64>(1) as u32;
    let is_anon = item == setting!(layout.nr_anon_mapped);
    if !is_anon && item != setting!(layout.nr_shmem) {
        return;
    }
    // The argument is an int in some kernels and a long in others.
    let delta = context.arg::<u64>(2) as i32;
    if !is_anon && is_swapped_out(context.arg(0), delta) {
        return;
    }
    let Some(thread) = charge::payer() else {
        // tracer makes one such charge itself, to learn whether the kernel reports any.
        if CHARGES_SEEN.get() == 0 {
            CHARGES_SEEN.set(1);
        }
        if is_anon && keeper::is_removing_probes() {
            charge::send_anon(delta.into());
        }
        return;
    };
    if !is_anon {
        note_cgroup(context.arg(0));
        charge::add(counter::SHMEM, thread.space.get(), delta.into());
    } else if counter_follows(thread, delta) {
        thread.held_charge.set(thread.held_charge.get() + delta);
    } else {
        charge::add(counter::ANON, thread.space.get(), (thread.held_charge.replace(0) + delta).into());
    }
}

/// A bit for the hash of each cgroup in which the tree has had shared memory.
static CGROUPS: Word = Word::new(0);

#[inline(always)]
fn bit_of(cgroup: u64) -> u64 {
    1 << (mix(untracked_half(cgroup).into(), 0) % 64)
}

#[inline(always)]
fn note_cgroup(cgroup: u64) {
    let known = CGROUPS.get();
    if known & bit_of(cgroup) == 0 {
        CGROUPS.change(known, known | bit_of(cgroup));
    }
}

/// Shared memory that goes to swap is no release, whichever task reclaims it. Nothing says whose it was, so the collector
/// is told once that the charges may have ceased to add up.
#[inline(always)]
fn is_swapped_out(cgroup: u64, delta: i32) -> bool {
    const PF_MEMALLOC: u32 = 0x800;
    static IS_TOLD: Word = Word::new(0);
    let is_reclaim = delta < 0 && field!(current(), task_flags, u32) & PF_MEMALLOC != 0;
    if is_reclaim && IS_TOLD.get() == 0 && (setting!(attaches) != 0 || CGROUPS.get() & bit_of(cgroup) != 0) {
        IS_TOLD.set(charge::send_swapped().into());
    }
    is_reclaim
}

/// Whether the kernel is about to change the anonymous counter for this page: one that a fault adds, or one of those
/// that it unmaps from a page table, and frees only afterwards.
#[inline(always)]
fn counter_follows(thread: &Thread, delta: i32) -> bool {
    let is_in_fault =
        || thread.fault.get() != 0 && thread.is_in_fault(UserRegisters::with_current(UserRegisters::syscall));
    thread.is_member()
        && match delta {
            1 => thread.held_charge.get() == 0 && thread.awaits_page.get() != 0 && is_in_fault(),
            -1 => thread.held_charge.get() <= 0 && !is_in_fault(),
            _ => false,
        }
}
