//! The way into the tree for tasks that exist already: an iterator over the tasks in tracer's pid namespace.
//!
//! It runs in tracer's own context, so it also learns who tracer is. For tasks that are traced already, it reports
//! the CPU time so far.

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use tracer_ebpf::record::{cause, change};
use tracer_ebpf::state::wish;

use crate::kernel::{Visit, current, entry, field, totals, unpreempted};
use crate::lifecycle::{join, pid_at_tracer_level, send_task, visible_pid};
use crate::tree::{self, role};
use crate::{file, resident};

/// The [`wish`] for each process, by its pid in tracer's namespace. It becomes 0 once a thread of it has been found.
#[map]
static WISHES: HashMap<u32, u32> = HashMap::with_max_entries(32768, BPF_F_NO_PREALLOC);

#[inline(always)]
pub fn add_wish(pid: u32, wish: u32) -> bool {
    WISHES.insert(pid, wish, 0).is_ok()
}

#[inline(always)]
pub fn remove_wish(pid: u32) -> bool {
    WISHES.remove(pid).is_ok()
}

#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
pub extern "C" fn adopt(visit: &Visit) -> i32 {
    if totals().tracer_process == 0 {
        totals().tracer_process = field!(current(), task_tgid, u32);
        totals().tracer_pid_level = field!(field!(current(), task_thread_pid), pid_level, u32);
        totals().tracer_pid_namespace = field!(pid_at_tracer_level(current()), upid_namespace);
        resident::measure_cpu_offsets();
    }
    let task = visit.task;
    if task != 0 {
        unpreempted(|| consider(task));
    }
    0
}

#[inline(always)]
fn consider(task: u64) -> Option<()> {
    let mm = field!(task, task_mm);
    if mm == 0 {
        return None;
    }
    let wanted = entry(WISHES.get_ptr_mut(visible_pid(task)));
    let recovers = wanted.as_deref() == Some(&wish::RECOVER);
    // A thread with another address space than it had has been through an `exec` that was missed.
    if let Some(thread) =
        tree::thread(task).filter(|thread| thread.role == role::MEMBER && (!recovers || thread.mm == mm))
    {
        // The process is known, so any other thread of it that is found is only a thread.
        wanted.map(core::mem::take);
        send_task(change::CPU, task, thread, 0, 0);
        resident::send_levels(tree::space(mm).filter(|_| recovers)?, cause::OTHER);
        return None;
    }
    let wanted = wanted?;
    let thread = tree::enrol(task)?;
    if *wanted == wish::LAUNCH {
        thread.role = role::LAUNCHER;
        return None;
    }
    thread.forget_image();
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
        resident::send_levels(space, cause::START);
    }
    None
}
