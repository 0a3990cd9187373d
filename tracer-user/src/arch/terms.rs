//! The terms in which each architecture describes itself.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    Direct(u64),
    /// The address that is stored at this one.
    Slot(u64),
    /// Only the running program knows.
    Computed,
}

/// Where an instruction leads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flow {
    Next,
    Return,
    Jump(Goal),
    /// It goes there or to the next instruction.
    Branch(Goal),
    Call(Goal),
    /// It raises a signal.
    Trap,
}

/// Where the kernel tells of a page fault.
#[derive(Clone, Copy)]
#[allow(dead_code, reason = "each architecture has one kind")]
pub enum FaultEvent {
    Tracepoint(&'static str),
    /// One of perf's software events.
    Counter(u64),
}

/// What return probes can clash with, where their trampoline makes a system call.
pub struct ReturnCall {
    pub number: libc::c_long,
    /// The line of `/proc/PID/status` that lists a shadow stack, and the word for one there and in `GLIBC_TUNABLES`.
    pub shadow_stack_line: &'static str,
    pub shadow_stack_word: &'static str,
}
