//! The running sums of the physical pages that the tree holds, each counted once.

use tracer_ebpf::record::{Charge, class, counter, kind};

use super::space;
use super::thread::{self, Thread, role};
use crate::base::kernel::{current, field, now};
use crate::base::ring;
use crate::base::shared::Word;

/// Anonymous pages, and shared ones.
static CHARGED: [Word; 2] = [const { Word::new(0) }; _];

/// The current task, if the pages that it adds and releases are the tree's.
#[inline(always)]
pub fn payer() -> Option<&'static Thread> {
    thread::of(current()).filter(|thread| thread.is_member() || is_undertaking(thread))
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

#[inline(always)]
fn total(counter: u8) -> &'static Word {
    &CHARGED[usize::from(counter == counter::SHMEM)]
}

#[inline(never)]
pub fn add(counter: u8, space: u32, delta_pages: i64) {
    total(counter).add(delta_pages as u64);
    // A lone address space shares its anonymous pages with nobody, so its own counter says the same.
    if counter == counter::SHMEM || space::LIVE.get() > 1 {
        send(counter, space, delta_pages);
    }
}

/// What the thread has kept back for a change of the counter that has not come.
#[inline(always)]
pub fn send_held(thread: &Thread) {
    if thread.held_charge.get() != 0 {
        add(counter::ANON, thread.space.get(), thread.held_charge.replace(0).into());
    }
}

/// For the moments at which the number of address spaces changes. `delta_pages` are no one space's.
#[inline(always)]
pub fn send_anon(delta_pages: i64) {
    total(counter::ANON).add(delta_pages as u64);
    send(counter::ANON, 0, 0);
}

/// For a collector that has missed some.
#[inline(always)]
pub fn send_totals() {
    send(counter::ANON, 0, 0);
    send(counter::SHMEM, 0, 0);
}

/// Returns whether the collector will learn that shared memory has gone to swap.
#[inline(always)]
pub fn send_swapped() -> bool {
    send(counter::SWAP, 0, 0)
}

#[inline(always)]
fn send(counter: u8, space: u32, delta_pages: i64) -> bool {
    let time = now();
    ring::send(class::LEVELS, kind::CHARGE, counter, space, |header| Charge {
        header,
        time,
        delta_pages,
        total_pages: total(counter).get() as i64,
    })
}
