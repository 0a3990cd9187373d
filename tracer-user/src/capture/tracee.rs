//! One thread under ptrace, resumed so that it behaves as it would untraced.

use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::Pid;

#[derive(Clone, Copy, Debug)]
pub struct Tracee(pub u32);

/// Why a tracee has stopped.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    /// It has made this process or thread.
    Created(u32),
    Exec {
        former_thread: u32,
    },
    Syscall,
    Exiting,
    /// It is about to receive this signal.
    Signal(i32),
    /// Job control has stopped its process with this signal.
    Group(i32),
    /// Its first stop, or the end of a group stop.
    Trap,
}

impl Tracee {
    fn pid(self) -> Pid {
        Pid::from_raw(self.0 as i32)
    }

    /// nix's wrappers cannot pass on real-time signals.
    fn request(self, request: u32, data: i32) -> nix::Result<()> {
        // SAFETY: none of the requests made here takes a pointer.
        Errno::result(unsafe { libc::ptrace(request, self.0, 0usize, data as usize) }).map(drop)
    }

    pub fn seize(self, options: i32) -> nix::Result<()> {
        self.request(libc::PTRACE_SEIZE, options)
    }

    /// Decodes the status that `wait` gave for a stop.
    pub fn stop(self, status: i32) -> Stop {
        let (signal, message) = (libc::WSTOPSIG(status), || ptrace::getevent(self.pid()).map(|message| message as u32));
        match status >> 16 {
            libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK | libc::PTRACE_EVENT_CLONE => {
                message().map_or(Stop::Trap, Stop::Created)
            }
            libc::PTRACE_EVENT_EXEC => Stop::Exec { former_thread: message().unwrap_or(self.0) },
            libc::PTRACE_EVENT_EXIT => Stop::Exiting,
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => Stop::Group(signal),
            0 if signal == libc::SIGTRAP | 0x80 => Stop::Syscall,
            0 => Stop::Signal(signal),
            _ => Stop::Trap,
        }
    }

    pub fn registers(self) -> nix::Result<libc::user_regs_struct> {
        ptrace::getregs(self.pid())
    }

    pub fn is_thread_of(self, process: u32) -> bool {
        // SAFETY: signal 0 only checks that the thread exists.
        unsafe { libc::syscall(libc::SYS_tgkill, process, self.0, 0) == 0 }
    }

    /// Lets it go on, to its next system call if `step`. It fails only for a thread that has been killed meanwhile.
    pub fn resume(self, stop: Stop, step: bool) {
        let go_on = if step { libc::PTRACE_SYSCALL } else { libc::PTRACE_CONT };
        let _ = match stop {
            Stop::Group(_) => self.request(libc::PTRACE_LISTEN, 0),
            Stop::Signal(signal) => self.request(go_on, signal),
            _ => self.request(go_on, 0),
        };
    }

    pub fn detach(self) {
        let _ = self.request(libc::PTRACE_DETACH, 0);
    }
}
