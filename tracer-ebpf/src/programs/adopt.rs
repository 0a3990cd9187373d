//! The way into the tree for tasks that exist already: an iterator over the tasks in tracer's pid namespace.
//!
//! It runs in tracer's own context, so it also learns who tracer is. For tasks that are traced already, it reports
//! the CPU time so far.

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use tracer_ebpf::record::change;

use crate::kernel::{current, entry, field, setting, totals};
use crate::lifecycle::{join, pid_at_tracer_level, send_task, visible_pid};
use crate::tree::{self, role};
use crate::{cgroup, file, resident};

/// Processes by their pid in tracer's namespace: running ones, or else tracer's child, to be traced from its `exec`.
/// The value is 1 until a thread of the process has been found.
#[map]
static WANTED: HashMap<u32, u32> = HashMap::with_max_entries(32768, BPF_F_NO_PREALLOC);

/// The kernel's `bpf_iter__task`.
#[repr(C)]
pub struct Visit {
    _meta: u64,
    task: u64,
}

#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
pub extern "C" fn adopt(visit: &Visit) -> i32 {
    if totals().tracer_process == 0 {
        totals().tracer_process = field!(current(), task_tgid, u32);
        totals().tracer_pid_level = field!(field!(current(), task_thread_pid), pid_level, u32);
        totals().tracer_pid_namespace = field!(pid_at_tracer_level(current()), upid_namespace);
        cgroup::find_watched();
        resident::measure_cpu_offsets();
    }
    if visit.task != 0 {
        consider(visit.task);
    }
    0
}

#[inline(always)]
fn consider(task: u64) -> Option<()> {
    let mm = field!(task, task_mm);
    if mm == 0 {
        return None;
    }
    let wanted = entry(WANTED.get_ptr_mut(visible_pid(task)));
    if let Some(thread) = tree::thread(task).filter(|thread| thread.role == role::MEMBER) {
        // The process is known, so any other thread of it that is found is only a thread.
        wanted.map(core::mem::take);
        send_task(change::CPU, task, thread, 0, 0);
        return None;
    }
    let wanted = wanted?;
    let thread = tree::enrol(task)?;
    if setting!(attaches) == 0 {
        thread.role = role::LAUNCHER;
        return None;
    }
    thread.reported_cpu_ns = field!(task, task_runtime);
    let known = tree::space(mm);
    let new = known.is_none();
    let space = known.or_else(|| tree::add_space(mm))?;
    join(thread, task, space.id as u32);
    // The first thread that is found stands for its process, since the leader may have exited.
    if core::mem::take(wanted) == 0 {
        send_task(change::THREAD_START, task, thread, 0, 0);
        return None;
    }
    let parent = field!(field!(task, task_real_parent), task_tgid, u32);
    send_task(change::FOUND, task, thread, parent, file::announce(field!(mm, mm_exe_file), true));
    if new {
        resident::send_first_levels(space);
    }
    None
}
