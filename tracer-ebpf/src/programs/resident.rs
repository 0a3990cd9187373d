//! Resident levels of each address space, exact to the page, with the fault behind each rise.

use aya_ebpf::macros::{btf_tracepoint, map};
use aya_ebpf::maps::{Array, PerCpuArray};
use aya_ebpf::programs::BtfTracePointContext;
use tracer_ebpf::record::{Level, cause, class, counter, kind, syscall};
use tracer_ebpf::state::MAX_CPUS;

use crate::kernel::{
    PAGE, UserRegisters, at, cpu, current, current_address, entry, field, load, now, of_cpu, read, repeat, setting,
    swap, totals, unpreempted, untracked,
};
use crate::tree::{self, CounterCache, Space, role};
use crate::{fault, lag, lifecycle, ring};

/// Any per-CPU allocation shows how far each CPU's copy lies from the per-CPU pointer.
#[map]
static CPU_YARDSTICK: PerCpuArray<u64> = PerCpuArray::with_max_entries(1, 0);

#[map]
static CPU_OFFSETS: Array<u64> = Array::with_max_entries(MAX_CPUS, 0);

/// The task whose change `rss_stat` has just sent, which its twin is to leave alone.
#[map]
static CHANGE_SENT: PerCpuArray<u64> = PerCpuArray::with_max_entries(1, 0);

#[inline(always)]
pub fn measure_cpu_offsets() {
    repeat(setting!(cpus), measure_cpu_offset, &mut 0u64);
}

extern "C" fn measure_cpu_offset(cpu: u64, _: &mut u64) -> u64 {
    let yardstick = &raw const CPU_YARDSTICK;
    if let (Some(copy), Some(offset)) = (of_cpu(&CPU_YARDSTICK, cpu as u32), entry(CPU_OFFSETS.get_ptr_mut(cpu as u32)))
    {
        *offset = untracked(copy as u64).wrapping_sub(field!(untracked(yardstick as u64), array_percpu_pointers));
    }
    0
}

#[inline(always)]
fn slot(slots: u64, cpu: u32) -> i64 {
    CPU_OFFSETS.get(cpu).map_or(0, |offset| read::<i32>(slots.wrapping_add(*offset)).into())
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
fn pages(counter: u64, cache: &mut CounterCache) -> u64 {
    let count = field!(counter, counter_count, i64);
    if setting!(layout.counter_slots) == 0 {
        return (count + load(&cache.with_threads) as i64).max(0) as u64;
    }
    if cache.slots == 0 {
        cache.slots = field!(counter, counter_slots);
    }
    let (slots, cpu) = (load(&cache.slots), cpu());
    let tag = |count: i64| (count as u64) << 45 | u64::from(cpu + 1) << 32;
    // A change on another CPU comes with its own call here, and a slot that spills changes the count.
    let cached = load(&cache.tagged_rest);
    if load(&cache.last_cpu) == u64::from(cpu) && cached >> 32 == tag(count) >> 32 {
        return (count + i64::from(cached as i32) + slot(slots, cpu)).max(0) as u64;
    }
    swap(&mut cache.last_cpu, cpu.into());
    let mut sum = Sum { counter, slots, count, total: 0, is_steady: 0 };
    repeat(3, try_sum, &mut sum);
    if sum.is_steady != 0 {
        cache.tagged_rest = tag(sum.count) | u64::from((sum.total - slot(slots, cpu)) as u32);
    }
    (sum.count + sum.total).max(0) as u64
}

#[inline(always)]
pub fn counter_pages(member: u8, space: &mut Space) -> u64 {
    let counter = at!(space.mm, mm_rss) + u64::from(member) * u64::from(setting!(layout.rss_stride));
    pages(counter, &mut space.counters[usize::from(member) % 4])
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

    const fn of(cause: u32) -> Self {
        Self { cause: cause as u64, address: 0, stack: 0 }
    }
}

/// Sends one counter, and returns by how many pages it rose.
#[inline(never)]
pub fn send_level(member: u8, space: &mut Space, origin: &Origin) -> u64 {
    let time = now();
    let mut level = u64::MAX;
    ring::send(class::LEVELS, kind::LEVEL, member, space.id as u32, |header| {
        level = counter_pages(member, space);
        let (Origin { cause, address, stack }, page_table_pages) = (*origin, page_table_pages(space.mm));
        Level { header, cause: cause as u32, page_table_pages, time, pages: level, address, stack }
    });
    if level == u64::MAX {
        level = counter_pages(member, space);
    }
    let index = usize::from(member) % 4;
    if level > totals().highest_pages[index] {
        totals().highest_pages[index] = level;
    }
    level.saturating_sub(core::mem::replace(&mut space.counters[index].pages, level))
}

#[inline(always)]
fn page_table_pages(mm: u64) -> u32 {
    (field!(mm, mm_page_tables) / PAGE) as u32
}

extern "C" fn send_fresh_level(member: u64, (space, cause): &mut (&mut Space, u64)) -> u64 {
    space.counters[member as usize % 4].forget();
    send_level(member as u8, space, &Origin::of(*cause as u32));
    0
}

/// Sends every counter: with `cause::START` for a new space, or with `cause::OTHER` after a loss.
#[inline(always)]
pub fn send_levels(space: &mut Space, cause: u32) {
    let (id, mm) = (space.id as u32, space.mm);
    repeat(4, send_fresh_level, &mut (space, u64::from(cause)));
    if setting!(layout.mm_hugetlb) != 0 && field!(mm, mm_hugetlb) != 0 {
        totals().hugetlb_seen = 1;
    }
    send_hugetlb(mm, id, 0);
}

/// No tracepoint follows the hugetlb count, so once the tree uses such pages it is read at each fault and call.
#[inline(always)]
pub fn send_hugetlb(mm: u64, space: u32, address: u64) {
    if setting!(layout.mm_hugetlb) == 0 || totals().hugetlb_seen == 0 {
        return;
    }
    let cause = if address == 0 { cause::OTHER } else { cause::FAULT };
    ring::send(class::LEVELS, kind::LEVEL, counter::HUGETLB, space, |header| {
        let pages = field!(mm, mm_hugetlb);
        Level { header, cause, page_table_pages: page_table_pages(mm), time: now(), pages, address, stack: 0 }
    });
}

#[btf_tracepoint(function = "rss_stat")]
pub fn rss_stat(context: BtfTracePointContext) {
    let Some(space) = tree::space(context.arg(0)) else { return };
    unpreempted(|| {
        changed::<true>(space, context.arg::<u64>(1) as u8 % 4);
        if let Some(sent) = entry(CHANGE_SENT.get_ptr_mut(0)).filter(|_| setting!(twins) != 0) {
            *sent = current_address();
        }
    });
}

/// Nearly every change is made under a lock that rules preemption out, so the two are not both held up on one CPU.
/// Should this one mistake a change for unsent, it only repeats a level. It walks no stack, to load quickly.
#[btf_tracepoint(function = "rss_stat")]
pub fn rss_stat_twin(context: BtfTracePointContext) {
    let Some(space) = tree::space(context.arg(0)) else { return };
    if entry(CHANGE_SENT.get_ptr_mut(0)).is_some_and(|sent| core::mem::take(sent) != current_address()) {
        unpreempted(|| changed::<false>(space, context.arg::<u64>(1) as u8 % 4));
    }
}

#[inline(always)]
fn changed<const WALKS: bool>(space: &mut Space, member: u8) {
    let thread = tree::member();
    let mut origin = if thread.is_some() { Origin::OTHER } else { meet_outsider(space) };
    let mut owner = thread.filter(|thread| thread.mm == space.mm);
    if let Some(thread) = &mut owner {
        if setting!(late_exit) != 0 {
            lifecycle::report_exit_early(thread);
        }
        let user = UserRegisters::current();
        // `exec` counts its arguments under no lock, so the thread can change its CPU on the way here.
        if matches!(user.syscall as u32, syscall::EXECVE | syscall::EXECVEAT) {
            space.counters[usize::from(member) % 4].forget();
        }
        if setting!(layout.task_own_counts) != 0 {
            origin = lag::find_origin(thread, space, member);
        } else if member != counter::SWAP && thread.is_in_fault(user) {
            origin = fault::origin::<WALKS>(thread, user);
        }
    }
    let rise = send_level(member, space, &origin) as u32;
    let Some(thread) = owner.filter(|_| member != counter::SWAP) else { return };
    if origin.address != 0 && rise != 0 {
        thread.fault = 0;
        thread.pages_to_sample = thread.pages_to_sample.saturating_sub(rise);
    } else if member == counter::ANON {
        thread.populated_anon += rise;
    } else {
        thread.populated_backed += rise;
    }
}

/// A task outside the tree changes a counter.
#[inline(always)]
fn meet_outsider(space: &Space) -> Origin {
    if field!(space.mm, mm_users, u32) != 0 {
        return Origin::of(cause::OUTSIDE);
    }
    if let Some(outsider) = tree::enrol(current()) {
        outsider.role = role::UNDERTAKER;
    }
    Origin::OTHER
}
