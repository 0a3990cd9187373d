//! How the collector writes and reads the maps while a trace is under way.
//!
//! It could do so with system calls. But a task that is preempted in one makes the kernel skip, on that CPU, every
//! program that perf has attached: tracer's twins, and those of other tools.

use tracer_ebpf::python::Interpreter;
use tracer_ebpf::state::errand::*;

use crate::kernel::{Visit, heap_off, load, totals};
use crate::{adopt, cgroup, meter, python, rules};

const _: () = assert!(size_of::<Interpreter>() == (WORDS - 2) * 8);

/// It is attached to nothing, and the collector runs it. It returns 1 on success.
#[unsafe(no_mangle)]
#[unsafe(link_section = "raw_tp/errand")]
pub extern "C" fn errand(words: &[u64; WORDS]) -> u32 {
    // The verifier wants each word read at a fixed offset.
    let [what, first, rest @ ..] = words.each_ref().map(load);
    let done = match what {
        ADD_RULE => rules::add_rule(first, rest[0], rest[1]),
        // SAFETY: an interpreter is integers, and has this size.
        ADD_INTERPRETER => python::add_interpreter(first as u32, &unsafe {
            core::mem::transmute::<[u64; WORDS - 2], Interpreter>(rest)
        }),
        REMOVE_INTERPRETER => python::remove_interpreter(first as u32),
        ADD_WISH => adopt::add_wish(first as u32, rest[0] as u32),
        REMOVE_WISH => adopt::remove_wish(first as u32),
        WATCH_CGROUP => cgroup::watch(first),
        END_HEAP => {
            *heap_off() = 1;
            true
        }
        _ => false,
    };
    done.into()
}

/// The collector runs it for one task, whichever.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
pub extern "C" fn read_totals(visit: &Visit) -> i32 {
    if visit.task != 0 {
        visit.answer(totals());
        visit.answer(&meter::sum());
    }
    0
}
