//! The process that features are tried on. It is tracer itself, the one program that is sure to be there.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use anyhow::{Context, Result};
use clap::ValueEnum;
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, fork};

use crate::host::caller::Caller;
use crate::launch::Command;
use crate::launch::tracee::Tracee;

pub const BLOCK_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Role {
    /// Fill a heap block, and share it with a fork
    Worker,
    /// Print the pid, and wait for the end of input
    Child,
    /// The same, in a fork whose parent exits, so that it is no descendant of tracer
    Orphan,
}

impl Role {
    pub(super) fn command(self) -> Command {
        let role = self.to_possible_value().expect("no role is skipped");
        let arguments = ["/proc/self/exe", "doctor", "--test-child", role.get_name()];
        Command { arguments: arguments.map(Into::into).into(), caller: Caller::default() }
    }

    /// The test child's side.
    pub fn play(self) -> Result<()> {
        // SAFETY: the test child has one thread.
        let split = || unsafe { fork() };
        if self == Self::Worker {
            let _block = std::hint::black_box(vec![1u8; BLOCK_BYTES]);
            if let ForkResult::Parent { child } = split()? {
                waitpid(child, None)?;
            }
        } else if self == Self::Child || split()?.is_child() {
            println!("{}", std::process::id());
            std::io::stdin().read_to_end(&mut Vec::new())?;
        }
        Ok(())
    }
}

/// Starts a test child that waits, and puts it under ptrace for a moment.
pub fn seize(role: Role) -> Result<()> {
    let words = role.command().arguments;
    let mut command = std::process::Command::new(&words[0]);
    let mut child = command.args(&words[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (input, mut pid) = (child.stdin.take(), String::new());
    BufReader::new(child.stdout.take().context("it is piped")?).read_line(&mut pid)?;
    if role == Role::Orphan {
        child.wait()?;
    }
    let tracee = Tracee(pid.trim().parse().context("a child did not start")?);
    // The kernel lets go of a tracee when the thread that seized it ends.
    let seized = std::thread::spawn(move || tracee.seize(0)).join().expect("seizing does not panic");
    drop(input);
    child.wait()?;
    seized.context("a sandbox or a security module such as SELinux or AppArmor refuses ptrace; allow it there")
}
