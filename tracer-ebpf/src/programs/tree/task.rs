//! Tasks as tracer sees them, and the records about their lives.

use tracer_ebpf::call::Call;
use tracer_ebpf::record::{Task, change, class, kind, task_flag};

use super::thread::Thread;
use crate::arch::UserRegisters;
use crate::base::calls::call;
use crate::base::kernel::{at, current, field, now, page_size, read, setting};
use crate::base::ring;
use crate::base::shared::{Shared, Word};

static TRACER_PROCESS: Shared<u32> = Shared::new(0);
static TRACER_PID_LEVEL: Shared<u32> = Shared::new(0);
static TRACER_PID_NAMESPACE: Word = Word::new(0);

/// To be called in tracer's own context.
#[inline(always)]
pub fn meet_tracer() {
    TRACER_PROCESS.set(field!(current(), task_tgid, u32));
    TRACER_PID_LEVEL.set(field!(field!(current(), task_thread_pid), pid_level, u32));
    TRACER_PID_NAMESPACE.set(field!(pid_at_tracer_level(current()), upid_namespace));
}

#[inline(always)]
pub fn is_tracer(task: u64) -> bool {
    field!(task, task_tgid, u32) == TRACER_PROCESS.get()
}

/// The `upid` of the task's process that is as deep as tracer's pid namespace.
#[inline(always)]
fn pid_at_tracer_level(task: u64) -> u64 {
    let pid = field!(field!(task, task_leader), task_thread_pid);
    at!(pid, pid_numbers) + u64::from(TRACER_PID_LEVEL.get()) * u64::from(setting!(layout.upid_size))
}

/// The id of the task's process in tracer's pid namespace.
#[inline(always)]
pub fn visible_pid(task: u64) -> u32 {
    read(pid_at_tracer_level(task))
}

/// Whether the task has such an id. The descendants of one that has always do.
#[inline(always)]
pub fn is_visible(task: u64) -> bool {
    field!(field!(task, task_thread_pid), pid_level, u32) >= TRACER_PID_LEVEL.get()
        && field!(pid_at_tracer_level(task), upid_namespace) == TRACER_PID_NAMESPACE.get()
}

/// Whether tracer holds the current task with ptrace.
#[inline(always)]
pub fn is_held() -> bool {
    setting!(heap) != 0 && field!(current(), task_ptrace, u32) != 0 && is_tracer(field!(current(), task_parent))
}

#[inline(never)]
pub fn send(change: u8, task: u64, thread: &Thread, parent: u32, program: u64) {
    let (signal, trampoline) = (field!(task, task_signal), thread.trampoline.get());
    let flags = UserRegisters::with_current(|user| {
        (u32::from(is_held()) * task_flag::HELD)
            | (u32::from(field!(signal, signal_oom_mm) != 0) * task_flag::OOM_VICTIM)
            | (u32::from(user.is_compat()) * task_flag::COMPAT)
            | (u32::from(matches!(call(user.syscall() as u32), Call::ExitThread)) * task_flag::EXITS_ALONE)
            | (u32::from(trampoline != 0 && user.ip() / page_size() * page_size() == trampoline)
                * task_flag::AT_TRAMPOLINE)
    });
    let runtime = field!(task, task_runtime);
    let cpu_ns = runtime.wrapping_sub(thread.reported_cpu_ns.replace(runtime));
    let time = now();
    ring::send(class::PROCESSES, kind::TASK, change, thread.space.get(), |header| Task {
        header,
        time,
        thread: thread.id.get() as u32,
        process: field!(task, task_tgid, u32),
        parent,
        pid: visible_pid(task),
        flags,
        status: field!(signal, signal_exit_code, u32),
        cpu_ns,
        program,
        program_break: field!(thread.mm.get(), mm_brk),
        name: field!(task, task_name, [u64; 2]),
    });
}

#[inline(always)]
pub fn is_process_over() -> bool {
    field!(field!(current(), task_signal), signal_live, u32) == 0
}

/// Once for each thread, whoever calls this first.
#[inline(always)]
pub fn send_exit(thread: &Thread) {
    if thread.exit_sent.replace(1) == 0 {
        send(if is_process_over() { change::EXIT } else { change::THREAD_EXIT }, current(), thread, 0, 0);
    }
}
