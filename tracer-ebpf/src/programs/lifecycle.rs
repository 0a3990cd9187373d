//! Following the tree through fork, exec and exit.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::{btf_tracepoint, tracepoint};
use aya_ebpf::programs::{BtfTracePointContext, TracePointContext};
use aya_log_ebpf::debug;
use tracer_ebpf::record::{MAX_COMMAND_BYTES, Task, cause, change, class, counter, kind, syscall, task_flag};

use crate::kernel::{
    PAGE, PASS_ON, UserRegisters, at, current, field, now, read, record_word, setting, totals, unpreempted,
};
use crate::tree::{self, Thread, role};
use crate::{cgroup, charge, file, python, regions, resident, returns, ring, scratch};

/// The `upid` of the task's process that is as deep as tracer's pid namespace.
#[inline(always)]
pub fn pid_at_tracer_level(task: u64) -> u64 {
    let pid = field!(field!(task, task_leader), task_thread_pid);
    at!(pid, pid_numbers) + u64::from(totals().tracer_pid_level) * u64::from(setting!(layout.upid_size))
}

/// The id of the task's process in tracer's pid namespace.
#[inline(always)]
pub fn visible_pid(task: u64) -> u32 {
    read(pid_at_tracer_level(task))
}

/// Whether the task has such an id. The descendants of one that has always do.
#[inline(always)]
fn is_visible(task: u64) -> bool {
    field!(field!(task, task_thread_pid), pid_level, u32) >= totals().tracer_pid_level
        && field!(pid_at_tracer_level(task), upid_namespace) == totals().tracer_pid_namespace
}

/// Whether tracer holds the current task with ptrace.
#[inline(always)]
pub fn is_held() -> bool {
    setting!(heap) != 0
        && field!(current(), task_ptrace, u32) != 0
        && field!(field!(current(), task_parent), task_tgid, u32) == totals().tracer_process
}

#[inline(always)]
pub fn join(thread: &mut Thread, task: u64, space: u32) {
    (thread.space, thread.mm, thread.id) = (space, field!(task, task_mm), field!(task, task_pid, u32).into());
    thread.role = role::MEMBER;
}

#[inline(never)]
pub fn send_task(change: u8, task: u64, thread: &mut Thread, parent: u32, program: u64) {
    let (signal, user) = (field!(task, task_signal), UserRegisters::current());
    let flags = (u32::from(is_held()) * task_flag::HELD)
        | (u32::from(field!(signal, signal_oom_mm) != 0) * task_flag::OOM_VICTIM)
        | (u32::from(user.is_compat()) * task_flag::COMPAT)
        | (u32::from(user.syscall == syscall::EXIT.into()) * task_flag::EXITS_ALONE)
        | (u32::from(thread.trampoline != 0 && user.ip / PAGE * PAGE == thread.trampoline) * task_flag::AT_TRAMPOLINE);
    let runtime = field!(task, task_runtime);
    let cpu_ns = runtime.wrapping_sub(core::mem::replace(&mut thread.reported_cpu_ns, runtime));
    let time = now();
    ring::send(class::PROCESSES, kind::TASK, change, thread.space, |header| Task {
        header,
        time,
        thread: thread.id as u32,
        process: field!(task, task_tgid, u32),
        parent,
        pid: visible_pid(task),
        flags,
        status: field!(signal, signal_exit_code, u32),
        cpu_ns,
        program,
        program_break: field!(thread.mm, mm_brk),
    });
}

#[btf_tracepoint(function = "task_newtask")]
pub fn task_newtask(context: BtfTracePointContext) {
    if let Some(parent) = tree::member() {
        unpreempted(|| created(parent, context.arg(0)));
    }
}

/// It runs in the creator with interrupts off, just before the task can run, so the kernel never skips it.
#[btf_tracepoint(function = "sched_wakeup_new")]
pub fn task_newtask_twin(context: BtfTracePointContext) {
    if let Some(parent) = tree::member() {
        created(parent, context.arg(0));
    }
}

#[inline(always)]
fn created(parent: &Thread, task: u64) {
    let Some(thread) = tree::enrol(task).filter(|thread| thread.role != role::MEMBER) else { return };
    let (creator, mm) = (field!(current(), task_tgid, u32), field!(current(), task_mm));
    thread.trampoline = returns::trampoline(mm);
    if field!(task, task_mm) == mm {
        join(thread, task, parent.space);
        let change = if field!(task, task_tgid, u32) == creator { change::THREAD_START } else { change::FORK };
        return send_task(change, task, thread, creator, 0);
    }
    let Some(space) = tree::add_space(field!(task, task_mm)) else { return };
    join(thread, task, space.id as u32);
    python::inherit(parent.space, thread.space);
    charge::send_total(counter::ANON, 0, 0);
    send_task(change::FORK, task, thread, creator, 0);
    resident::send_levels(space, cause::START);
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
    let known = tree::thread(task).filter(|thread| matches!(thread.role, role::LAUNCHER | role::MEMBER));
    let Some(thread) = known.or_else(|| newcomer(task)) else { return };
    let mm = field!(task, task_mm);
    // The other twin has been here, or `adopt` has found it halfway through this call.
    if thread.role == role::MEMBER && thread.mm == mm {
        return;
    }
    if thread.role == role::LAUNCHER {
        thread.reported_cpu_ns = field!(task, task_runtime);
    }
    thread.role = role::OUTSIDER;
    let Some(space) = tree::add_space(mm) else { return };
    thread.forget_image();
    join(thread, task, space.id as u32);
    let program = file::announce(field!(mm, mm_exe_file), true);
    let start = field!(mm, mm_arg_start);
    let end = field!(mm, mm_arg_end).min(start + MAX_COMMAND_BYTES);
    scratch::with(|scratch| scratch.send_memory(thread.id, start, end));
    charge::send_total(counter::ANON, 0, 0);
    send_task(change::EXEC, task, thread, 0, program);
    regions::send_all(mm, thread.space);
    resident::send_levels(space, cause::START);
    // The collector must open the program while it exists, and announce an interpreter before that runs any code.
    ring::wake();
}

/// A process that has entered the cgroup from outside is traced from its `exec`, as a launched command is.
#[inline(always)]
fn newcomer(task: u64) -> Option<&'static mut Thread> {
    let is_helper = || field!(field!(task, task_real_parent), task_tgid, u32) == totals().tracer_process;
    if setting!(attaches) == 0 || !cgroup::holds_current() || !is_visible(task) || is_helper() {
        return None;
    }
    let thread = tree::enrol(task)?;
    thread.role = role::LAUNCHER;
    Some(thread)
}

#[btf_tracepoint(function = "sched_process_exit")]
pub fn process_exit(_: BtfTracePointContext) {
    unpreempted(exited);
}

#[tracepoint]
pub fn process_exit_twin(_: TracePointContext) -> u32 {
    exited();
    PASS_ON
}

#[inline(always)]
fn exited() {
    let Some(thread) = tree::member().filter(|thread| thread.exit_sent == 0) else { return };
    thread.exit_sent = 1;
    send_task(if is_process_over() { change::EXIT } else { change::THREAD_EXIT }, current(), thread, 0, 0);
}

#[inline(always)]
fn is_process_over() -> bool {
    field!(field!(current(), task_signal), signal_live, u32) == 0
}

/// Before Linux 6.16 that tracepoint fires once the memory is gone, so the first page that goes stands in for it.
#[inline(always)]
pub fn report_exit_early(thread: &mut Thread) {
    if thread.exit_sent == 0 && field!(thread.mm, mm_users, u32) == 0 && is_process_over() {
        thread.exit_sent = 1;
        send_task(change::EXIT, current(), thread, 0, 0);
    }
}

/// An address space outlives its process for as long as anyone holds a reference, so it has an end of its own.
#[btf_tracepoint(function = "exit_mmap")]
pub fn exit_mmap(context: BtfTracePointContext) {
    unpreempted(|| torn_down(&context, context.arg(0)));
}

#[tracepoint]
pub fn exit_mmap_twin(context: TracePointContext) -> u32 {
    torn_down(&context, record_word(&context, 1));
    PASS_ON
}

#[inline(always)]
fn torn_down(context: &impl EbpfContext, mm: u64) {
    let Some(space) = tree::space(mm) else { return };
    if let Some(outsider) = tree::thread(current()).filter(|thread| thread.role == role::UNDERTAKER) {
        debug!(context, "a task outside the tree tore down address space {}", space.id);
        outsider.role = role::OUTSIDER;
    }
    charge::send_total(counter::ANON, 0, 0);
    tree::remove_space(space, field!(space.mm, mm_total_vm));
}
