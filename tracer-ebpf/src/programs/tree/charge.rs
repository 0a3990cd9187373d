//! The running sums of the physical pages that the tree holds, each counted once.

use tracer_ebpf::record::{Charge, class, counter, kind};

use crate::base::kernel::now;
use crate::base::ring;
use crate::base::shared::Word;

/// Anonymous pages, and shared ones.
static CHARGED: [Word; 2] = [const { Word::new(0) }; _];

#[inline(always)]
pub fn total(counter: u8) -> &'static Word {
    &CHARGED[usize::from(counter == counter::SHMEM)]
}

#[inline(always)]
pub fn send(counter: u8, space: u32, delta_pages: i64) {
    let time = now();
    ring::send(class::LEVELS, kind::CHARGE, counter, space, |header| Charge {
        header,
        time,
        delta_pages,
        total_pages: total(counter).get() as i64,
    });
}
