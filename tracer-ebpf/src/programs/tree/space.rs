//! Which address spaces are traced, and what is remembered about each.

use core::mem::zeroed;

use aya_ebpf::bindings::{BPF_F_NO_PREALLOC, BPF_NOEXIST};
use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use tracer_ebpf::arch::SERIALS_REPEAT;
use tracer_ebpf::hash::mix;
use tracer_ebpf::record::{SpaceGone, class, kind};

use crate::base::failure::{self, Failure};
use crate::base::kernel::{current, field, now, setting, untracked_half};
use crate::base::ring;
use crate::base::shared::{MapValue, Word, find};
use crate::base::totals::lose;

/// The part of a per-CPU counter's sum that does not change while one CPU alone uses it.
#[repr(C)]
pub struct CounterCache {
    pub last_cpu: Word,
    pub tagged_rest: Word,
    pub pages: Word,
    /// The counter's per-CPU pointer, as read with `tagged_rest`.
    pub slots: Word,
    /// Before Linux 6.2: what threads have counted by themselves, and not handed over.
    pub with_threads: Word,
}

impl CounterCache {
    /// The counter may have changed on another CPU with no call of `rss_stat` there.
    #[inline(always)]
    pub fn forget(&self) {
        self.last_cpu.set(u64::MAX);
    }
}

#[repr(C)]
pub struct Space {
    id: Word,
    /// Its key, as a plain number.
    pub mm: Word,
    /// Tells it from a later address space at the same address, should its end have been missed. 0 until it is set up.
    serial: Word,
    /// It is a fork or has one, or was found running.
    pub has_forked: Word,
    /// Its latest list of buffers was not empty.
    pub had_buffers: Word,
    /// What the kernel said of its mappings at the latest release of their lock.
    mapped_pages: Word,
    locks: Word,
    counters: [CounterCache; 4],
}

// SAFETY: each field is shared.
unsafe impl MapValue for Space {}

/// What has happened to the mappings since the latest release of their lock.
#[derive(Clone, Copy)]
pub struct Changes {
    pub is_resized: bool,
    pub has_other_locks: bool,
}

impl Space {
    #[inline(always)]
    pub fn take_changes(&self) -> Changes {
        let mm = self.mm.get();
        let (pages, locks) = (field!(mm, mm_total_vm), mix(field!(mm, mm_locked_vm) << 32, field!(mm, mm_new_flags)));
        Changes {
            is_resized: self.mapped_pages.replace(pages) != pages,
            has_other_locks: self.locks.replace(locks) != locks,
        }
    }

    #[inline(always)]
    pub fn id(&self) -> u32 {
        self.id.get() as u32
    }

    #[inline(always)]
    pub fn is_present(&self) -> bool {
        self.serial.get() == serial_of(self.mm.get())
    }

    #[inline(always)]
    pub fn counter(&self, member: u8) -> &CounterCache {
        &self.counters[usize::from(member) % 4]
    }

    #[inline(always)]
    pub fn remove(&self, mapped_pages: u64) {
        let mm = self.mm.get();
        ring::send(class::PROCESSES, kind::SPACE_GONE, 0, self.id(), |header| SpaceGone {
            header,
            time: now(),
            mapped_pages,
        });
        if SPACES.remove(mm).is_ok() {
            LIVE.add(u64::MAX);
            near(mm).add(u64::MAX);
        }
    }
}

/// By the address of the `mm_struct`, because other tasks change its counters too.
#[map]
static SPACES: HashMap<u64, Space> = HashMap::with_max_entries(32768, BPF_F_NO_PREALLOC);

// SAFETY: a space is integers.
static NEW: Space = unsafe { zeroed() };
static MADE: Word = Word::new(0);
pub static LIVE: Word = Word::new(0);

/// The base of the mappings is drawn anew for each program.
#[inline(always)]
fn serial_of(mm: u64) -> u64 {
    field!(mm, mm_serial) ^ if SERIALS_REPEAT { field!(mm, mm_mmap_base) } else { 0 }
}

#[inline(always)]
pub fn of(mm: u64) -> Option<&'static Space> {
    at_address(mm).filter(|space| space.is_present())
}

/// It may be an earlier one at that address.
#[inline(always)]
pub fn at_address(mm: u64) -> Option<&'static Space> {
    if near(mm).get() == 0 { None } else { find(&SPACES, mm) }
}

/// How many spaces have an address with this one's hash. It spares nearly every other process the search.
#[inline(always)]
fn near(mm: u64) -> &'static Word {
    static COUNTS: [Word; 256] = [const { Word::new(0) }; _];
    &COUNTS[mix(untracked_half(mm).into(), 0) as u8 as usize]
}

#[inline(always)]
pub fn is_current_traced() -> bool {
    of(field!(current(), task_mm)).is_some()
}

/// Starts to follow an address space under an id that is never used again.
#[inline(always)]
pub fn add(mm: u64) -> Option<&'static Space> {
    let serial = serial_of(mm);
    if let Some(stale) = find(&SPACES, mm).filter(|space| ![0, serial].contains(&space.serial.get())) {
        failure::note(Failure::SpaceEndMissed);
        stale.remove(0);
    }
    if SPACES.insert(mm, &NEW, BPF_NOEXIST.into()).is_err() {
        lose(class::PROCESSES, Failure::SpacesFull);
        return None;
    }
    let space = find(&SPACES, mm)?;
    space.id.set(MADE.add(1) + 1);
    space.mm.set(mm);
    if setting!(quiet) != 0 {
        space.take_changes();
    }
    LIVE.add(1);
    near(mm).add(1);
    space.serial.swap(serial);
    Some(space)
}
