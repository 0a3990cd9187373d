//! The physical pages that the tree's tasks add and release.

use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use tracer_ebpf::record::counter;

use crate::base::kernel::{current, field, setting};
use crate::base::totals::CHARGES_SEEN;
use crate::tree::thread::{self, Thread, role};
use crate::tree::{charge, space};

#[btf_tracepoint(function = "mod_memcg_lruvec_state")]
pub fn memcg_state(context: BtfTracePointContext) {
    let item = context.arg::<u64>(1) as u32;
    if item == setting!(layout.nr_anon_mapped) {
        if CHARGES_SEEN.get() == 0 {
            CHARGES_SEEN.set(1);
        }
        count(&context, counter::ANON);
    } else if item == setting!(layout.nr_shmem) {
        count(&context, counter::SHMEM);
    }
}

#[inline(always)]
fn count(context: &BtfTracePointContext, counter: u8) {
    let Some(thread) = thread::of(current()).filter(|thread| thread.is_member() || is_undertaking(thread)) else {
        return;
    };
    // The argument is an int in some kernels and a long in others.
    let delta = i64::from(context.arg::<u64>(2) as i32);
    charge::total(counter).add(delta as u64);
    // A lone address space shares its anonymous pages with nobody, so its own counter says the same.
    if counter == counter::SHMEM || space::LIVE.get() > 1 {
        charge::send(counter, thread.space.get(), delta);
    }
}

/// A task that only reclaimed a page of a dying address space never sees its end, so the role lapses here.
#[inline(always)]
fn is_undertaking(thread: &Thread) -> bool {
    if thread.role.get() != role::UNDERTAKER {
        return false;
    }
    let is_dying = space::of(thread.mm.get()).is_some() && field!(thread.mm.get(), mm_users, u32) == 0;
    if !is_dying {
        thread.role.set(role::OUTSIDER);
    }
    is_dying
}
