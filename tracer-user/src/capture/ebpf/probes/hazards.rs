//! The processes that heap probes would kill, and which therefore get none.

use std::io::{Read, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, bail, ensure};
use libc::{BPF_JEQ, SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO};
use nix::sys::signal::{SigSet, Signal};
use procfs::process::Process;

use crate::arch::{RETURN_CALL, ReturnCall};
use crate::binary::Probes;
use crate::host::idle_fork::IdleFork;
use crate::host::kernel;
use crate::host::rights::own_status;
use crate::host::seccomp::{self, NUMBER, answer, load, unless};
use crate::host::switch::Switch;

#[derive(Default)]
pub struct Hazards {
    /// A return probe makes a system call that a seccomp filter may answer by killing the process.
    returns_break_seccomp: bool,
    /// The release that brought that call also taught return probes to update a shadow stack.
    returns_break_shadow_stacks: bool,
}

impl Hazards {
    pub fn find() -> Self {
        static TRIAL: OnceLock<[bool; 2]> = OnceLock::new();
        let Some(call) = RETURN_CALL else {
            return Self { returns_break_seccomp: Switch::SafeReturns.is_off(), ..Self::default() };
        };
        let is_new = !kernel::is_before(6, 11);
        let [arrives, passes_a_filter] = *TRIAL.get_or_init(|| try_return_call(call.number).unwrap_or([is_new, false]));
        // A filter that tracer has inherited hides whether the kernel has the call, unless the call passes filters.
        let may_be_hidden = || is_new && own_status().is_none_or(|status| status.seccomp != Some(0));
        let is_filtered = !passes_a_filter && (arrives || may_be_hidden());
        Self {
            returns_break_seccomp: is_filtered || Switch::SafeReturns.is_off(),
            returns_break_shadow_stacks: !arrives,
        }
    }

    /// The error says why the process must do without these probes.
    pub fn check(&self, pid: u32, probes: &Probes) -> Result<()> {
        ensure!(
            !self.returns_break_seccomp || !has_seccomp(pid)?,
            "on this kernel they can kill a process that has a seccomp filter; Linux 6.12.14 mends that"
        );
        if (self.returns_break_shadow_stacks || probes.is_on_call) && wants_shadow_stack(pid) {
            let cause = if probes.is_on_call {
                "an allocator function starts with a call"
            } else {
                "the kernel is older than 6.11"
            };
            bail!("{cause}, so they would kill a process that has a shadow stack; run it without one");
        }
        Ok(())
    }
}

/// Makes the call in a child, before and after that installs a filter to refuse it, and returns whether it got through.
/// The kernel then finds that it has not come from the trampoline, and raises SIGILL.
fn try_return_call(number: libc::c_long) -> Result<[bool; 2]> {
    static WAS_SIGNALLED: AtomicBool = AtomicBool::new(false);
    extern "C" fn note(_: i32) {
        WAS_SIGNALLED.store(true, Ordering::Relaxed);
    }
    let refusal = answer(SECCOMP_RET_ERRNO | libc::EPERM as u32);
    let filter = [load(NUMBER), unless(BPF_JEQ, number as u32, 1), refusal, answer(SECCOMP_RET_ALLOW)];
    let (mut reader, writer) = std::io::pipe()?;
    // SAFETY: the child makes only raw system calls, and its handler only sets a flag.
    let child = unsafe {
        IdleFork::start(c"return-trial", writer, |mut writer| {
            // A filter that tracer has inherited may kill it.
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            libc::signal(libc::SIGILL, note as extern "C" fn(i32) as usize);
            let _ = SigSet::from(Signal::SIGILL).thread_unblock();
            let call = || {
                libc::syscall(number);
                WAS_SIGNALLED.swap(false, Ordering::Relaxed)
            };
            let _ = writer.write(&[call(), seccomp::install(&filter).is_ok() && call()].map(u8::from));
        })
    }?;
    child.wait();
    let mut result = [0; 2];
    reader.read_exact(&mut result)?;
    Ok(result.map(|byte| byte == 1))
}

/// A filter can belong to one thread alone.
fn has_seccomp(pid: u32) -> Result<bool> {
    let mut threads = Process::new(pid as i32)?.tasks()?.flatten();
    Ok(threads.any(|thread| thread.status().is_ok_and(|status| status.seccomp.is_some_and(|mode| mode != 0))))
}

/// glibc switches it on only when a tunable asks for it, and only after it has mapped the libraries.
fn wants_shadow_stack(pid: u32) -> bool {
    let Some(ReturnCall { shadow_stack_line, shadow_stack_word, .. }) = RETURN_CALL else { return false };
    let read =
        |file| String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default()).into_owned();
    let (status, environment) = (read("status"), read("environ"));
    let features = status.lines().filter_map(|line| line.strip_prefix(shadow_stack_line));
    let tunables = environment.split('\0').filter_map(|variable| variable.strip_prefix("GLIBC_TUNABLES="));
    let mut words = features.chain(tunables).flat_map(|text| text.split([' ', '\t', ':', '=', ',']));
    words.any(|word| word.eq_ignore_ascii_case(shadow_stack_word))
}
