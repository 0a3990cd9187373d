//! Following the tree through fork, exec and exit.

use aya_ebpf::macros::{btf_tracepoint, tracepoint};
use aya_ebpf::programs::{BtfTracePointContext, TracePointContext};
use tracer_ebpf::record::{MAX_COMMAND_BYTES, cause, change, class};

use crate::base::kernel::{PASS_ON, current, field, read_user_word, record_word, setting, unpreempted};
use crate::base::shared::Word;
use crate::base::{file, ring, scratch};
use crate::stack::python;
use crate::tree::thread::{self, Thread, role};
use crate::tree::{cgroup, charge, level, regions, returns, space, task};

#[btf_tracepoint(function = "task_newtask")]
pub fn task_newtask(context: BtfTracePointContext) {
    match thread::member() {
        Some(parent) => unpreempted(|| created(parent, context.arg(0))),
        None => thread::note_if_hidden(class::PROCESSES, space::is_current_traced),
    }
}

/// It runs in the creator with interrupts off, just before the task can run, so the kernel never skips it.
#[btf_tracepoint(function = "sched_wakeup_new")]
pub fn task_newtask_twin(context: BtfTracePointContext) {
    if let Some(parent) = thread::member() {
        created(parent, context.arg(0));
    }
}

#[inline(always)]
fn created(parent: &Thread, task: u64) {
    let Some(thread) = thread::enrol(task).filter(|thread| !thread.is_member()) else { return };
    let (creator, mm) = (field!(current(), task_tgid, u32), field!(current(), task_mm));
    thread.trampoline.set(returns::trampoline(mm));
    if field!(task, task_mm) == mm {
        thread.join(task, parent.space.get());
        let change = if field!(task, task_tgid, u32) == creator { change::THREAD_START } else { change::FORK };
        return task::send(change, task, thread, creator, 0);
    }
    let Some(space) = space::add(field!(task, task_mm)) else { return };
    thread.join(task, space.id());
    space.has_forked.set(1);
    space::of(mm).iter().for_each(|own| own.has_forked.set(1));
    python::inherit(parent.space.get(), space.id());
    charge::send_anon(0);
    task::send(change::FORK, task, thread, creator, 0);
    level::send_all(space, cause::START);
}

#[btf_tracepoint(function = "sched_process_exec")]
pub fn process_exec(_: BtfTracePointContext) {
    unpreempted(executed);
}

#[tracepoint]
pub fn process_exec_twin(_: TracePointContext) -> u32 {
    executed();
    PASS_ON
}

#[inline(always)]
fn executed() {
    let task = current();
    let Some(thread) = thread::member().or_else(|| newcomer(task)) else {
        return thread::note_if_hidden(class::PROCESSES, has_traced_parent);
    };
    let mm = field!(task, task_mm);
    // The other twin has been here, or `adopt` has found it halfway through this call.
    if thread.is_member() && thread.mm.get() == mm {
        return;
    }
    thread.role.set(role::OUTSIDER);
    let Some(space) = space::add(mm) else { return };
    thread.forget_image();
    thread.forget_pointer();
    thread.join(task, space.id());
    let program = file::announce(field!(mm, mm_exe_file), true);
    let start = field!(mm, mm_arg_start);
    let end = field!(mm, mm_arg_end).min(start + MAX_COMMAND_BYTES);
    scratch::with(|scratch| scratch.window.send(thread.id.get(), start, end));
    charge::send_anon(thread.held_charge.replace(0).into());
    task::send(change::EXEC, task, thread, 0, program);
    regions::send_all(mm, space.id());
    level::send_all(space, cause::START);
    ring::wake_for_code();
}

/// The sign of a task of the tree's whose new address space is not traced yet.
#[inline(always)]
fn has_traced_parent() -> bool {
    let parent = field!(current(), task_real_parent);
    task::is_tracer(parent) || space::of(field!(parent, task_mm)).is_some()
}

/// The pid of tracer's child, until it has become the command.
pub static EXPECTED: Word = Word::new(0);

/// The command is traced from its `exec`, and so is a process that has entered the cgroup from outside.
#[inline(always)]
fn newcomer(task: u64) -> Option<&'static Thread> {
    let is_tracers_child = || task::is_tracer(field!(task, task_real_parent));
    let is_wanted = if setting!(attaches) == 0 {
        EXPECTED.get() != 0 && is_tracers_child() && EXPECTED.change(task::visible_pid(task).into(), 0)
    } else {
        cgroup::holds_current() && task::is_visible(task) && !is_tracers_child() && !is_runc_init(task)
    };
    let thread = is_wanted.then(|| thread::enrol(task))??;
    thread.reported_cpu_ns.set(field!(task, task_runtime));
    Some(thread)
}

/// Whether its arguments end with `runc init`. runc 1.1 runs itself again inside the cgroup that it is setting up.
#[inline(always)]
fn is_runc_init(task: u64) -> bool {
    let end = field!(field!(task, task_mm), mm_arg_end);
    read_user_word(end - 10) == u64::from_le_bytes(*b"runc\0ini")
        && read_user_word(end - 8) == u64::from_le_bytes(*b"nc\0init\0")
}

#[btf_tracepoint(function = "sched_process_exit")]
pub fn process_exit(_: BtfTracePointContext) {
    if let Some(thread) = thread::member() {
        unpreempted(|| task::send_exit(thread));
    }
}

#[tracepoint]
pub fn process_exit_twin(_: TracePointContext) -> u32 {
    if let Some(thread) = thread::member() {
        task::send_exit(thread);
    }
    PASS_ON
}

/// An address space outlives its process for as long as anyone holds a reference, so it has an end of its own.
#[btf_tracepoint(function = "exit_mmap")]
pub fn exit_mmap(context: BtfTracePointContext) {
    unpreempted(|| torn_down(context.arg(0)));
}

#[tracepoint]
pub fn exit_mmap_twin(context: TracePointContext) -> u32 {
    torn_down(record_word(&context, 1));
    PASS_ON
}

#[inline(always)]
fn torn_down(mm: u64) {
    let Some(space) = space::of(mm) else { return };
    charge::send_anon(0);
    space.remove(field!(space.mm.get(), mm_total_vm));
}
