//! One thread under ptrace, resumed so that it behaves as it would untraced.

use std::ffi::OsStr;
use std::io::IoSliceMut;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::sys::ptrace;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use tracer_ebpf::arch::untagged;
use tracer_ebpf::call::Call;

use crate::arch::{AUDIT_ARCH, SMALLEST_PAGE, UserRegisters};
use crate::event::Address;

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

/// Where in a system call a tracee has stopped.
pub enum CallStop {
    Entry {
        call: Call,
        arguments: [u64; 6],
    },
    /// With no result if the call has failed.
    Exit {
        result: Option<u64>,
    },
}

impl Tracee {
    /// The options that stop every task of a tree at its start, `exec` and exit.
    pub const FOLLOW_TREE: i32 = libc::PTRACE_O_TRACEFORK
        | libc::PTRACE_O_TRACEVFORK
        | libc::PTRACE_O_TRACECLONE
        | libc::PTRACE_O_TRACEEXEC
        | libc::PTRACE_O_TRACEEXIT
        | libc::PTRACE_O_TRACESYSGOOD;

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

    /// Asks for a [`Stop::Trap`].
    pub fn interrupt(self) {
        let _ = self.request(libc::PTRACE_INTERRUPT, 0);
    }

    /// The number that comes with a stop: a new task's id, or an exit status.
    pub fn message(self) -> nix::Result<u32> {
        ptrace::getevent(self.pid()).map(|message| message as u32)
    }

    /// Decodes the status that `wait` gave for a stop.
    pub fn stop(self, status: i32) -> Stop {
        let (signal, message) = (libc::WSTOPSIG(status), || self.message());
        match status >> 16 {
            libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK | libc::PTRACE_EVENT_CLONE => {
                message().map_or(Stop::Trap, Stop::Created)
            }
            libc::PTRACE_EVENT_EXEC => Stop::Exec { former_thread: message().unwrap_or(self.0) },
            libc::PTRACE_EVENT_SECCOMP => Stop::Syscall,
            libc::PTRACE_EVENT_EXIT => Stop::Exiting,
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => Stop::Group(signal),
            0 if signal == libc::SIGTRAP | 0x80 => Stop::Syscall,
            0 => Stop::Signal(signal),
            _ => Stop::Trap,
        }
    }

    pub fn registers(self) -> nix::Result<UserRegisters> {
        UserRegisters::read(self.pid())
    }

    pub fn set_registers(self, registers: UserRegisters) -> nix::Result<()> {
        registers.write(self.pid())
    }

    /// At a [`Stop::Exiting`]: whether it leaves the other threads of its process running.
    pub fn exits_alone(self) -> bool {
        self.registers().is_ok_and(|user| user.call().0 == Call::ExitThread)
    }

    /// At a [`Stop::Syscall`]. `None` for the calls of 32-bit code.
    pub fn call(self) -> Option<CallStop> {
        const GET_SYSCALL_INFO: u32 = 0x420e;
        // `struct ptrace_syscall_info`: the kind of stop and the architecture, ip, sp, and then what the kind has.
        let mut words = [0u64; 10];
        // SAFETY: the kernel writes no more than the size that it is given.
        Errno::result(unsafe { libc::ptrace(GET_SYSCALL_INFO as _, self.0, size_of_val(&words), words.as_mut_ptr()) })
            .ok()?;
        let [head, _, _, value, mut arguments @ ..] = words;
        match (head as u8, (head >> 32) as u32) {
            (1 | 3, AUDIT_ARCH) => {
                // Only the first two can be addresses with a tag.
                arguments[..2].iter_mut().for_each(|argument| *argument = untagged(*argument));
                Some(CallStop::Entry { call: tracer_ebpf::arch::call(value as u32), arguments })
            }
            (2, AUDIT_ARCH) => Some(CallStop::Exit { result: (arguments[0] as u8 == 0).then_some(value) }),
            _ => None,
        }
    }

    /// If this call of the tracee's makes a task.
    pub fn clone_flags(self, call: Call, [first, ..]: [u64; 6]) -> Option<i32> {
        match call {
            Call::Vfork => Some(libc::CLONE_VM),
            Call::Clone => Some(first as i32),
            Call::Clone3 => self.word(first).map(|flags| flags as i32),
            _ => None,
        }
    }

    /// Fills all of `bytes` from its memory, or fails.
    pub fn read(self, address: Address, bytes: &mut [u8]) -> Option<()> {
        let remote = RemoteIoVec { base: address as usize, len: bytes.len() };
        (process_vm_readv(self.pid(), &mut [IoSliceMut::new(bytes)], &[remote]) == Ok(remote.len)).then_some(())
    }

    pub fn word(self, address: Address) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes).map(|()| u64::from_le_bytes(bytes))
    }

    pub fn set_word(self, address: Address, word: u64) -> nix::Result<()> {
        ptrace::write(self.pid(), address as _, word as i64)
    }

    /// The link in `/proc` for one of its descriptors.
    pub fn descriptor(self, number: u64) -> PathBuf {
        format!("/proc/{}/fd/{}", self.0, number as i32).into()
    }

    /// Up to `length` bytes, for as far as there is memory.
    pub fn readable(self, address: Address, length: u64) -> Vec<u8> {
        // The kernel copies up to the first page that it cannot read.
        let (mut bytes, remote) =
            (vec![0; length as usize], RemoteIoVec { base: address as usize, len: length as usize });
        let copied = process_vm_readv(self.pid(), &mut [IoSliceMut::new(&mut bytes)], &[remote]);
        bytes.truncate(copied.unwrap_or(0));
        bytes
    }

    /// The text at `address`, up to its zero or to the length of a path.
    pub fn text(self, address: Address) -> Option<Vec<u8>> {
        // Reading the next page would make it resident, so that waits until the text runs into it.
        let mut bytes = self.readable(address, SMALLEST_PAGE - address % SMALLEST_PAGE);
        if !bytes.is_empty() && !bytes.contains(&0) {
            bytes = self.readable(address, libc::PATH_MAX as u64);
        }
        bytes.split(|&letter| letter == 0).next().filter(|_| !bytes.is_empty()).map(Vec::from)
    }

    /// A path by which tracer reaches what the tracee means by the name at `address`, from the descriptor `folder`.
    pub fn path(self, folder: u64, address: Address) -> Option<PathBuf> {
        let text = self.text(address)?;
        let name = Path::new(OsStr::from_bytes(&text));
        let own = PathBuf::from(format!("/proc/{}", self.0));
        Some(match (name.strip_prefix("/proc/self"), name.strip_prefix("/")) {
            (Ok(rest), _) => own.join(rest),
            (_, Ok(rest)) => own.join("root").join(rest),
            _ if folder as i32 == libc::AT_FDCWD => own.join("cwd").join(name),
            _ if name.as_os_str().is_empty() => self.descriptor(folder),
            _ => self.descriptor(folder).join(name),
        })
    }

    /// The `si_code` of the signal that it has stopped for. It fails for a thread that is not under ptrace.
    pub fn signal_code(self) -> nix::Result<i32> {
        ptrace::getsiginfo(self.pid()).map(|info| info.si_code)
    }

    /// True also when its mask cannot be read.
    pub fn blocks(self, signal: u32) -> bool {
        let mut mask = u64::MAX;
        // SAFETY: the kernel writes as many bytes as the third argument says, to a local of that size.
        unsafe { libc::ptrace(libc::PTRACE_GETSIGMASK, self.0, size_of::<u64>(), &raw mut mask) };
        mask & 1 << (signal - 1) != 0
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

    /// Lets go of it. A signal that it has stopped for still arrives.
    pub fn detach(self, stop: Stop) {
        let _ = self.request(libc::PTRACE_DETACH, if let Stop::Signal(signal) = stop { signal } else { 0 });
    }
}
