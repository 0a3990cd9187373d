//! Reading the kernel's per-CPU counters to the page.

use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, PerCpuArray};
use tracer_ebpf::arch::KEEPS_ORDER;
use tracer_ebpf::state::MAX_CPUS;

use super::space::{CounterCache, Space};
use crate::base::kernel::{at, cpu, field, read, repeat, setting, untracked};
use crate::base::shared::{Word, of_cpu, unknown_zero};

/// How often a sum is taken while slots move into the count.
const TRIES: u32 = 3;

/// Any per-CPU allocation shows how far each CPU's copy lies from the per-CPU pointer.
#[map]
static CPU_YARDSTICK: PerCpuArray<Word> = PerCpuArray::with_max_entries(1, 0);

#[map]
static CPU_OFFSETS: Array<Word> = Array::with_max_entries(MAX_CPUS, 0);

/// 1 more than the highest CPU that has been online. The slots of the others hold nothing.
static CPUS_IN_USE: Word = Word::new(0);

#[inline(always)]
pub fn measure_cpus() {
    CPUS_IN_USE.set(setting!(online_cpus).into());
    repeat(setting!(cpus), measure_cpu_offset, &mut 0u64);
}

#[inline(always)]
pub fn cpus_in_use() -> u32 {
    CPUS_IN_USE.get() as u32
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

#[inline(always)]
fn address(member: u8, space: &Space) -> u64 {
    at!(space.mm.get(), mm_rss) + u64::from(member) * u64::from(setting!(layout.rss_stride))
}

struct Sum {
    counter: u64,
    slots: u64,
    cpus: u64,
    count: i64,
    /// Of the slots so far.
    total: i64,
    /// Not 0 if a slot may have moved into the count meanwhile.
    unrest: u64,
    barrier: Word,
}

impl Sum {
    /// `percpu_counter_add_batch` moves a slot into the count under the lock, which is the first field.
    #[inline(always)]
    fn read_lock(&self) -> u64 {
        // Pairs with `raw_spin_unlock_irqrestore` there.
        let keep_order = || KEEPS_ORDER || self.barrier.swap(0) == 0;
        keep_order();
        let lock = read::<u32>(self.counter);
        keep_order();
        lock.into()
    }
}

/// One loop for the slots and the tries, since the verifier's work multiplies with each loop inside another.
extern "C" fn add_slot(round: u64, sum: &mut Sum) -> u64 {
    let cpu = round.checked_rem(sum.cpus).unwrap_or(0);
    if cpu == 0 {
        (sum.unrest, sum.total) = (sum.read_lock(), 0);
    }
    sum.total += slot(sum.slots, cpu as u32);
    if cpu + 1 < sum.cpus {
        return 0;
    }
    // The slot's change can show ahead of the count's, but not once the lock is free.
    if !KEEPS_ORDER {
        sum.unrest |= sum.read_lock();
    }
    let before = core::mem::replace(&mut sum.count, field!(sum.counter, counter_count, i64));
    sum.unrest |= (before ^ sum.count) as u64;
    u64::from(sum.unrest == 0)
}

#[inline(always)]
fn tag(count: i64, cpu: u32) -> u64 {
    (count as u64) << 45 | u64::from(cpu + 1) << 32
}

/// The counter's shared count plus every CPU's slot.
#[inline(always)]
pub fn pages(member: u8, space: &Space) -> u64 {
    sum(address(member, space), space.counter(member))
}

#[inline(never)]
fn sum(counter: u64, cache: &CounterCache) -> u64 {
    let count = field!(counter, counter_count, i64);
    if setting!(layout.counter_slots) == 0 {
        return (count + cache.with_threads.get() as i64).max(0) as u64;
    }
    // A change on another CPU comes with its own call here, and a slot that spills changes the count.
    let (cpu, cached) = (cpu(), cache.tagged_rest.get());
    if cache.last_cpu.get() == u64::from(cpu) && cached >> 32 == tag(count, cpu) >> 32 {
        return (count + i64::from(cached as i32) + slot(cache.slots.get(), cpu)).max(0) as u64;
    }
    cache.slots.set(field!(counter, counter_slots));
    cache.last_cpu.swap(cpu.into());
    if u64::from(cpu) >= CPUS_IN_USE.get() {
        CPUS_IN_USE.set(u64::from(cpu) + 1);
    }
    let (slots, cpus, zero) = (cache.slots.get(), CPUS_IN_USE.get(), unknown_zero());
    let mut sum = Sum { counter, slots, cpus, count, total: zero as i64, unrest: zero, barrier: Word::new(zero) };
    repeat(TRIES * cpus as u32, add_slot, &mut sum);
    if sum.unrest == 0 {
        cache.tagged_rest.set(tag(sum.count, cpu) | u64::from((sum.total - slot(slots, cpu)) as u32));
    }
    (sum.count + sum.total).max(0) as u64
}

/// Whether this CPU alone has changed the counter since it was last read, and has brought it to `expected`.
#[inline(always)]
pub fn has_come_to(member: u8, space: &Space, expected: u64) -> bool {
    let (cache, cpu) = (space.counter(member), cpu());
    let (count, cached) = (field!(address(member, space), counter_count, i64), cache.tagged_rest.get());
    let is_own = cache.last_cpu.get() == u64::from(cpu) && (cached >> 32) as u16 & 0x1fff == cpu as u16 + 1;
    is_own && count + i64::from(cached as i32) + slot(cache.slots.get(), cpu) == expected as i64
}
