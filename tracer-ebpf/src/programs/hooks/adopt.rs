//! The way into the tree for tasks that exist already: an iterator over the tasks in tracer's pid namespace.
//!
//! For tasks that are traced already, it reports the CPU time so far.

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use tracer_ebpf::record::{cause, change};

use crate::base::file;
use crate::base::kernel::{Visit, field, setting, unpreempted};
use crate::base::shared::{Shared, find};
use crate::tree::{charge, level, space, task, thread};

const NO_WISH: u32 = u32::MAX;
const PF_EXITING: u32 = 4;

/// Processes by their pid in tracer's namespace. The value is 1 until a thread of the process has been found.
#[map]
static WISHES: HashMap<u32, Shared<u32>> = HashMap::with_max_entries(32768, BPF_F_NO_PREALLOC);

#[inline(always)]
pub fn add_wish(pid: u32) -> bool {
    WISHES.insert(pid, Shared::new(1), 0).is_ok()
}

#[inline(always)]
pub fn remove_wish(pid: u32) -> bool {
    WISHES.remove(pid).is_ok()
}

#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
pub extern "C" fn adopt(visit: &Visit) -> i32 {
    let task = visit.task;
    if task != 0 {
        unpreempted(|| consider(task, setting!(attaches) != 0, false));
    }
    0
}

/// The same after a loss. It also reads the levels of the wished processes again, and finds those that have had an `exec`
/// which was missed. The collector loads it only then.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
pub extern "C" fn recover(visit: &Visit) -> i32 {
    let task = visit.task;
    if task != 0 {
        unpreempted(|| consider(task, true, true));
    }
    0
}

#[inline(always)]
fn consider(task: u64, finds: bool, after_loss: bool) -> Option<()> {
    let mm = field!(task, task_mm);
    // A task can still have its memory once its exit has been reported.
    if mm == 0 || field!(task, task_flags, u32) & PF_EXITING != 0 {
        return None;
    }
    // The first thread that is found stands for its process, since the leader may have exited.
    let wish = find(&WISHES, task::visible_pid(task)).map_or(NO_WISH, |wish| wish.replace(0));
    let recovers = after_loss && wish == 1;
    if let Some(thread) = thread::of(task).filter(|thread| thread.is_member() && (!recovers || thread.mm.get() == mm)) {
        task::send(change::CPU, task, thread, 0, 0);
        level::send_all(space::of(mm).filter(|_| recovers)?, cause::OTHER);
        charge::send_totals();
        return None;
    }
    if wish == NO_WISH || !finds {
        return None;
    }
    let thread = thread::enrol(task)?;
    thread.forget_image();
    thread.reported_cpu_ns.set(field!(task, task_runtime));
    let known = space::of(mm);
    let is_new = known.is_none();
    let space = known.or_else(|| space::add(mm))?;
    space.has_forked.set(1);
    // This takes long, and the thread's own records can come as soon as it has joined.
    let program = if wish == 0 { 0 } else { file::announce(field!(mm, mm_exe_file), true) };
    thread.join(task, space.id());
    if wish == 0 {
        task::send(change::THREAD_START, task, thread, 0, 0);
        return None;
    }
    task::send(change::FOUND, task, thread, field!(field!(task, task_real_parent), task_tgid, u32), program);
    if is_new {
        charge::send_anon(0);
        level::send_all(space, cause::START);
    }
    None
}
