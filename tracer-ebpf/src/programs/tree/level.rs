//! The resident levels of an address space, exact to the page.

use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, PerCpuArray};
use tracer_ebpf::arch::PAGE;
use tracer_ebpf::record::{Level, cause, class, counter, kind};
use tracer_ebpf::state::MAX_CPUS;

use super::space::{CounterCache, Space};
use crate::base::kernel::{at, cpu, field, now, read, repeat, setting, untracked};
use crate::base::ring;
use crate::base::shared::{Word, of_cpu};
use crate::base::totals::{HIGHEST_PAGES, HUGETLB_SEEN};

/// Any per-CPU allocation shows how far each CPU's copy lies from the per-CPU pointer.
#[map]
static CPU_YARDSTICK: PerCpuArray<Word> = PerCpuArray::with_max_entries(1, 0);

#[map]
static CPU_OFFSETS: Array<Word> = Array::with_max_entries(MAX_CPUS, 0);

#[inline(always)]
pub fn measure_cpu_offsets() {
    repeat(setting!(cpus), measure_cpu_offset, &mut 0u64);
}

extern "C" fn measure_cpu_offset(cpu: u64, _: &mut u64) -> u64 {
    if let (Some(copy), Some(offset)) = (of_cpu(&CPU_YARDSTICK, cpu as u32), CPU_OFFSETS.get(cpu as u32)) {
        offset.set(untracked(copy).wrapping_sub(field!(untracked(&CPU_YARDSTICK), array_percpu_pointers)));
    }
    0
}

#[inline(always)]
fn slot(slots: u64, cpu: u32) -> i64 {
    CPU_OFFSETS.get(cpu).map_or(0, |offset| read::<i32>(slots.wrapping_add(offset.get())).into())
}

struct Sum {
    counter: u64,
    slots: u64,
    count: i64,
    /// Of the slots.
    total: i64,
    /// No slot moved into the count meanwhile.
    is_steady: u64,
}

extern "C" fn try_sum(_: u64, sum: &mut Sum) -> u64 {
    // `percpu_counter_add_batch` moves a slot into the count under the lock, which is the first field.
    let locked = read::<u32>(sum.counter) != 0;
    sum.total = 0;
    repeat(setting!(cpus), add_slot, sum);
    let before = core::mem::replace(&mut sum.count, field!(sum.counter, counter_count, i64));
    sum.is_steady = u64::from(!locked && before == sum.count);
    u64::from(sum.is_steady != 0)
}

extern "C" fn add_slot(cpu: u64, sum: &mut Sum) -> u64 {
    sum.total += slot(sum.slots, cpu as u32);
    0
}

/// The exact value of the kernel's counter at `counter`: its shared count plus every CPU's slot.
#[inline(never)]
fn sum_counter(counter: u64, cache: &CounterCache) -> u64 {
    let count = field!(counter, counter_count, i64);
    if setting!(layout.counter_slots) == 0 {
        return (count + cache.with_threads.get() as i64).max(0) as u64;
    }
    if cache.slots.get() == 0 {
        cache.slots.set(field!(counter, counter_slots));
    }
    let (slots, cpu) = (cache.slots.get(), cpu());
    let tag = |count: i64| (count as u64) << 45 | u64::from(cpu + 1) << 32;
    // A change on another CPU comes with its own call here, and a slot that spills changes the count.
    let cached = cache.tagged_rest.get();
    if cache.last_cpu.get() == u64::from(cpu) && cached >> 32 == tag(count) >> 32 {
        return (count + i64::from(cached as i32) + slot(slots, cpu)).max(0) as u64;
    }
    cache.last_cpu.swap(cpu.into());
    let mut sum = Sum { counter, slots, count, total: 0, is_steady: 0 };
    repeat(3, try_sum, &mut sum);
    if sum.is_steady != 0 {
        cache.tagged_rest.set(tag(sum.count) | u64::from((sum.total - slot(slots, cpu)) as u32));
    }
    (sum.count + sum.total).max(0) as u64
}

#[inline(always)]
pub fn pages(member: u8, space: &Space) -> u64 {
    let counter = at!(space.mm.get(), mm_rss) + u64::from(member) * u64::from(setting!(layout.rss_stride));
    sum_counter(counter, space.counter(member))
}

/// Why a level changed.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Origin {
    pub cause: u64,
    pub address: u64,
    pub stack: u64,
}

impl Origin {
    pub const OTHER: Self = Self::of(cause::OTHER);

    pub const fn of(cause: u32) -> Self {
        Self { cause: cause as u64, address: 0, stack: 0 }
    }
}

/// Sends one counter, and returns by how many pages it rose.
#[inline(never)]
pub fn send(member: u8, space: &Space, origin: &Origin) -> u64 {
    let time = now();
    let mut level = u64::MAX;
    ring::send(class::LEVELS, kind::LEVEL, member, space.id(), |header| {
        level = pages(member, space);
        let (Origin { cause, address, stack }, page_table_pages) = (*origin, page_table_pages(space.mm.get()));
        Level { header, cause: cause as u32, page_table_pages, time, pages: level, address, stack }
    });
    if level == u64::MAX {
        level = pages(member, space);
    }
    let highest = &HIGHEST_PAGES[usize::from(member) % 4];
    if level > highest.get() {
        highest.set(level);
    }
    level.saturating_sub(space.counter(member).pages.replace(level))
}

#[inline(always)]
fn page_table_pages(mm: u64) -> u32 {
    (field!(mm, mm_page_tables) / PAGE) as u32
}

extern "C" fn send_afresh(member: u64, (space, cause): &mut (&Space, u64)) -> u64 {
    space.counter(member as u8).forget();
    send(member as u8, space, &Origin::of(*cause as u32));
    0
}

/// Sends every counter: with `cause::START` for a new space, or with `cause::OTHER` after a loss.
#[inline(always)]
pub fn send_all(space: &Space, cause: u32) {
    repeat(4, send_afresh, &mut (space, u64::from(cause)));
    if setting!(layout.mm_hugetlb) != 0 && field!(space.mm.get(), mm_hugetlb) != 0 {
        HUGETLB_SEEN.set(1);
    }
    send_hugetlb(space.mm.get(), space.id(), 0);
}

/// No tracepoint follows the hugetlb count, so once the tree uses such pages it is read at each fault and call.
#[inline(always)]
pub fn send_hugetlb(mm: u64, space: u32, address: u64) {
    if setting!(layout.mm_hugetlb) == 0 || HUGETLB_SEEN.get() == 0 {
        return;
    }
    let cause = if address == 0 { cause::OTHER } else { cause::FAULT };
    ring::send(class::LEVELS, kind::LEVEL, counter::HUGETLB, space, |header| {
        let pages = field!(mm, mm_hugetlb);
        Level { header, cause, page_table_pages: page_table_pages(mm), time: now(), pages, address, stack: 0 }
    });
}
