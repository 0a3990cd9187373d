//! The physical pages that the tree's tasks add and release.

use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use tracer_ebpf::record::counter;

use super::calls::quiet;
use crate::arch::UserRegisters;
use crate::base::kernel::setting;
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
        charge::add(counter::SHMEM, thread.space.get(), delta.into());
    } else if counter_follows(thread, delta) {
        thread.held_charge.set(thread.held_charge.get() + delta);
    } else {
        charge::add(counter::ANON, thread.space.get(), (thread.held_charge.replace(0) + delta).into());
    }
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
