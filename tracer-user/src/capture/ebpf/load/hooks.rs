//! The tracepoints, the programs on each, and what is lost when the kernel skips those.
//!
//! The kernel skips a program that is running on that CPU already. From Linux 7.0 a tracepoint's program can be
//! preempted, and is then skipped for every task that runs in its stead. So each that matters gets a twin, which is
//! skipped for other reasons or for none. Whichever of the two sees an event first handles it.

use crate::arch::{FAULT_ENDS, FAULT_STARTS, FaultEvent};
use crate::event::Loss;

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// With arguments that the verifier knows the types of.
    Typed(&'static str),
    Untyped(&'static str),
    /// `GROUP/TRACEPOINT`, through perf, which allows no preemption. It skips a program only while a task on that CPU is
    /// preempted inside a system call on a BPF map.
    Perf(&'static str),
    /// One of perf's software events, on each CPU. It skips a program for the same reason, and does not count that.
    Counter(u64),
}

#[derive(Clone, Copy)]
pub struct Hook {
    pub program: &'static str,
    pub place: Place,
    pub twin: Option<Place>,
    pub losses: &'static [Loss],
}

impl Hook {
    const fn alone(program: &'static str, place: Place) -> Self {
        Self { program, place, twin: None, losses: &[] }
    }

    const fn twinned(program: &'static str, tracepoint: &'static str, twin: Place, losses: &'static [Loss]) -> Self {
        Self { program, place: Place::Typed(tracepoint), twin: Some(twin), losses }
    }

    /// Each program's name, and its place.
    pub fn programs(&self) -> impl Iterator<Item = (String, Place)> + use<> {
        let twin = self.twin.map(|place| (format!("{}_twin", self.program), place));
        [(self.program.to_owned(), self.place)].into_iter().chain(twin)
    }
}

/// None of them can be preempted. Threads count their own faults before Linux 6.2, so that the counters lag.
pub fn faults(is_lagging: bool) -> Vec<Hook> {
    let on = |events: &'static [FaultEvent], program| {
        events.iter().map(move |event| match *event {
            FaultEvent::Tracepoint(name) => Hook::alone(program, Place::Untyped(name)),
            FaultEvent::Counter(number) => Hook::alone(program, Place::Counter(number)),
        })
    };
    let starts = on(FAULT_STARTS, if is_lagging { "lagging_page_fault" } else { "page_fault" });
    let switches = is_lagging.then_some(Hook::alone("lagging_switch", Place::Untyped("sched_switch")));
    on(FAULT_ENDS, "fault_served").chain(starts).chain(switches).collect()
}

/// It fires with preemption off. Interrupts cause skips, but only over pages that tracer does not count.
pub const CHARGES: Hook = Hook::alone("memcg_state", Place::Typed("mod_memcg_lruvec_state"));
/// An allocator gets its probes when it is seen being mapped.
const CALL_LOSSES: &[Loss] = &[Loss::Mappings, Loss::Heap];
pub const CALLS: Hook = Hook::twinned("sys_exit", "sys_exit", Place::Perf("raw_syscalls/sys_exit"), CALL_LOSSES);
/// In place of those two. Only a call that changes memory passes any of them.
pub const QUIET: [Hook; 4] = [
    Hook::alone("quiet_memcg_state", CHARGES.place),
    Hook::twinned("area_found", "vm_unmapped_area", Place::Typed("vm_unmapped_area"), CALL_LOSSES),
    Hook::twinned("lock_released", "mmap_lock_released", Place::Perf("mmap_lock/mmap_lock_released"), CALL_LOSSES),
    // It gives only a bound.
    Hook::alone("inode_stamped", Place::Typed("ctime_ns_xchg")),
];
/// Those that start to follow something come after all others, and after those that see it end.
pub const ALWAYS: [Hook; 6] = [
    Hook::twinned("exit_mmap", "exit_mmap", Place::Perf("mmap/exit_mmap"), &[Loss::Processes]),
    Hook::twinned("process_exit", "sched_process_exit", Place::Perf("sched/sched_process_exit"), &[Loss::Processes]),
    Hook::twinned("rss_stat", "rss_stat", Place::Typed("rss_stat"), &[Loss::Levels]),
    // It only shrinks the files that are named, and fires with interrupts off.
    Hook::alone("page_cache_delete", Place::Typed("mm_filemap_delete_from_page_cache")),
    Hook::twinned("task_newtask", "task_newtask", Place::Typed("sched_wakeup_new"), &[Loss::Processes]),
    Hook::twinned("process_exec", "sched_process_exec", Place::Perf("sched/sched_process_exec"), &[Loss::Processes]),
];
