//! A process under test: lines in and out for handshakes, and a watchdog in case one never comes.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStderr, ChildStdout, Command, Stdio};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::Duration;

use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{PidfdFlags, pidfd_open};

use super::compiler::in_guest;
use super::{NOBODY, Run};

pub const HANG: Duration = Duration::from_secs(180);
const HANG_IN_GUEST: Duration = Duration::from_secs(540);
/// `SECONDS SEED`
pub const SOAK_PLAN: &str = "TRACER_TESTS_SOAK";

/// It has a process group of its own, which is killed if it is dropped unfinished.
pub struct Started {
    child: Child,
    stdout: BufReader<ChildStdout>,
    stderr: BufReader<ChildStderr>,
    _watchdog: Sender<()>,
}

fn await_line(stream: &mut impl BufRead, text: &str) -> String {
    let mut seen = String::new();
    let found = stream.lines().map_while(Result::ok).inspect(|line| seen += line).find(|line| line.contains(text));
    found.unwrap_or_else(|| panic!("{text:?} never came, only: {seen}"))
}

fn rest(stream: &mut impl Read) -> String {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

impl Started {
    pub fn new(command: &mut Command) -> Self {
        let mut child = command
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (group, (watchdog, finished)) = (Pid::from_raw(child.id() as i32), channel());
        let hang = if in_guest() { HANG_IN_GUEST } else { HANG };
        // A soak's processes outlast any such time. One that is stuck leaves the guest silent, which fails the soak.
        let hang = if std::env::var_os(SOAK_PLAN).is_some() { Duration::MAX } else { hang };
        std::thread::spawn(move || {
            (finished.recv_timeout(hang) == Err(RecvTimeoutError::Timeout)).then(|| killpg(group, Signal::SIGKILL))
        });
        let (stdout, stderr) =
            (BufReader::new(child.stdout.take().unwrap()), BufReader::new(child.stderr.take().unwrap()));
        Self { child, stdout, stderr, _watchdog: watchdog }
    }

    /// As `nobody` if the tests run as root.
    pub fn unprivileged(command: &mut Command) -> Self {
        if nix::unistd::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        Self::new(command)
    }

    /// With the variables that sudo sets for `nobody`.
    pub fn as_if_sudo(command: &mut Command) -> Self {
        let id = NOBODY.to_string();
        Self::new(command.env("SUDO_UID", &id).env("SUDO_GID", &id).env("SUDO_USER", "nobody"))
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    /// The helper of this tracer's that closes its links.
    pub fn keeper(&self) -> Pid {
        let is_keeper = |stat: &procfs::process::Stat| stat.ppid == self.pid().as_raw() && stat.comm == "link-keeper";
        let keeper = procfs::process::all_processes().unwrap().filter_map(|it| it.ok()?.stat().ok()).find(is_keeper);
        Pid::from_raw(keeper.unwrap().pid)
    }

    /// Kills this tracer, and waits until its keeper has removed the probes.
    pub fn kill_with_probes(self) -> Run {
        let keeper =
            pidfd_open(rustix::process::Pid::from_raw(self.keeper().as_raw()).unwrap(), PidfdFlags::empty()).unwrap();
        self.signal(Signal::SIGKILL);
        assert_eq!(poll(&mut [PollFd::new(&keeper, PollFlags::IN)], Some(&HANG.try_into().unwrap())), Ok(1));
        self.finish()
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    /// Stops it, and returns once it has stopped.
    pub fn suspend(&self) {
        self.signal(Signal::SIGSTOP);
        waitpid(self.pid(), Some(WaitPidFlag::WUNTRACED)).unwrap();
        // This read, where it is allowed, returns once the process has left its CPU.
        let _ = std::fs::read(format!("/proc/{}/syscall", self.pid()));
    }

    pub fn say(&mut self, text: &str) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    /// Reads stdout up to a line that holds `text`, and returns that line.
    pub fn hear(&mut self, text: &str) -> String {
        await_line(&mut self.stdout, text)
    }

    /// Reads stdout up to `text`, for a program that draws a screen and ends no line.
    pub fn hear_bytes(&mut self, text: &str) {
        let mut seen = Vec::new();
        let found = (&mut self.stdout).bytes().map_while(Result::ok).any(|byte| {
            seen.push(byte);
            seen.ends_with(text.as_bytes())
        });
        assert!(found, "{text:?} never came, only: {}", String::from_utf8_lossy(&seen));
    }

    pub fn hear_on_stderr(&mut self, text: &str) -> String {
        await_line(&mut self.stderr, text)
    }

    /// Closes its stdin, and takes the rest of its output and its status as a shell reports it.
    pub fn finish(mut self) -> Run {
        drop(self.child.stdin.take());
        let (stdout, stderr) = std::thread::scope(|scope| {
            let stderr = scope.spawn(|| rest(&mut self.stderr));
            (rest(&mut self.stdout), stderr.join().unwrap())
        });
        let status = self.child.wait().unwrap();
        let status = status.code().unwrap_or_else(|| 128 + status.signal().unwrap());
        Run { status, stdout, stderr, report: serde_json::Value::Null }
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = killpg(self.pid(), Signal::SIGKILL);
            let _ = self.child.wait();
        }
    }
}

/// Whether any of its code differs from the file that it came from.
pub fn has_breakpoints(pid: Pid) -> bool {
    let process = procfs::process::Process::new(pid.as_raw()).unwrap();
    let differs = |map: procfs::process::MemoryMap| {
        let procfs::process::MMapPath::Path(path) = &map.pathname else { return false };
        let mut code = vec![0; (map.address.1 - map.address.0) as usize];
        process.mem().unwrap().read_exact_at(&mut code, map.address.0).unwrap();
        std::iter::zip(&std::fs::read(path).unwrap()[map.offset as usize..], &code).any(|(file, memory)| file != memory)
    };
    process.maps().unwrap().into_iter().filter(|map| map.perms.as_str() == "r-xp").any(differs)
}
