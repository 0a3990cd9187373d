//! How the collector writes and reads the maps while a trace is under way.
//!
//! It could do so with system calls. But a task that is preempted in one makes the kernel skip, on that CPU, every
//! program that perf has attached: tracer's twins, and those of other tools.

use tracer_ebpf::state::errand::*;

use super::{adopt, lifecycle, memory_files, meter};
use crate::base::kernel::{Visit, load};
use crate::base::{failure, file, ring, totals};
use crate::stack::{python, rules};
use crate::tree::{cgroup, counter, returns, task};

/// It is attached to nothing, and the collector runs it. It returns 1 on success.
#[unsafe(no_mangle)]
#[unsafe(link_section = "raw_tp/errand")]
pub extern "C" fn errand(words: &[u64; WORDS]) -> u32 {
    // The verifier wants each word read at a fixed offset.
    let [what, first, rest @ ..] = words.each_ref().map(load);
    let mut is_done = true;
    match what {
        ADD_RULE => is_done = rules::add(first, rest[0], rest[1]),
        ADD_INTERPRETER => is_done = python::add_interpreter(first as u32, rest),
        REMOVE_INTERPRETER => is_done = python::remove_interpreter(first as u32),
        ADD_WISH => is_done = adopt::add_wish(first as u32),
        REMOVE_WISH => is_done = adopt::remove_wish(first as u32),
        WATCH_CGROUP => is_done = cgroup::watch(first, rest[0], rest[1]),
        FOLLOW_FILE => is_done = memory_files::follow(file::of_descriptor(first), rest[0], 0).is_some(),
        END_HEAP => totals::HEAP_OFF.set(1),
        MEET => {
            task::meet_tracer();
            counter::measure_cpus();
        }
        EXPECT => lifecycle::EXPECTED.set(first),
        TICK => ring::tick(),
        WAKE => ring::wake_for_code(),
        _ => is_done = false,
    }
    is_done.into()
}

/// Likewise, and only under `--verbose`, since it takes long to load.
#[unsafe(no_mangle)]
#[unsafe(link_section = "raw_tp/log_failures")]
pub extern "C" fn log_failures(_: &()) -> u32 {
    failure::log();
    1
}

/// The collector runs it for one task, whichever.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
pub extern "C" fn read_totals(visit: &Visit) -> i32 {
    if visit.task != 0 {
        visit.answer(&totals::read());
        visit.answer(&meter::sum());
    }
    0
}

/// The collector runs it for one thread, which ptrace has stopped.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
pub extern "C" fn read_returns(visit: &Visit) -> i32 {
    let task = visit.task;
    if task != 0 {
        visit.answer(&returns::of(task));
    }
    0
}
