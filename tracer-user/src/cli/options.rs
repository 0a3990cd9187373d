//! The flags that several commands share.

use std::ffi::OsString;

use anyhow::{Result, ensure};
use clap::Args;

use super::own::OwnFlag;
use crate::binary::OwnFunction;
use crate::capture::{BackendChoice, Options};
use crate::host::caller::Caller;
use crate::launch::{Command, virtualenv};
use crate::metric::parse_size;
use crate::output::console::BadUsage;
use crate::output::text::printable;
use crate::profile::Blame;

#[derive(Args)]
#[command(next_help_heading = "Tracing")]
pub struct Tracing {
    /// How to trace
    #[arg(long, value_enum, ignore_case = true, default_value = "auto")]
    backend: BackendChoice,
    /// Place no probes on the allocator: the same totals and no heap figures, at a cost that follows page faults, not heap calls
    #[arg(long)]
    pub no_heap: bool,
    /// Take no call stacks
    #[arg(long)]
    pub no_stacks: bool,
    /// Whose stack resident memory is shown under [default: allocation, or touch with --no-heap]
    #[arg(long, value_enum, ignore_case = true)]
    blame: Option<Blame>,
    #[command(flatten)]
    pub own: OwnFlag,
    /// Show the interpreter's own C frames among Python's
    #[arg(long)]
    interpreter_frames: bool,
    /// Trace this function of the program as malloc, or as another standard function with NAME=realloc; repeatable
    #[arg(long, value_name = "NAME[=LIKE]", conflicts_with = "no_heap")]
    alloc_fn: Vec<OwnFunction>,
    /// Trace this function of the program as free; repeatable
    #[arg(long, value_name = "NAME", value_parser = OwnFunction::free, conflicts_with = "no_heap")]
    free_fn: Vec<OwnFunction>,
    /// The size of the kernel's event buffer, rounded up to a power of two [default: 8MiB for each CPU, from 16 to 64MiB; half with --no-heap]
    #[arg(long, value_name = "SIZE", value_parser = parse_buffer_size)]
    buffer_size: Option<u64>,
    /// Under sudo, stay root instead of acting as the caller
    #[arg(long)]
    as_root: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Tracing")]
pub struct Launching {
    /// Never hold new processes with ptrace; their heap figures, or without eBPF all figures, are then incomplete
    #[arg(long)]
    no_hold: bool,
    /// Without eBPF, stop only at the system calls that matter. Faster, but a process that outlives tracer breaks
    #[arg(long, conflicts_with = "no_hold")]
    seccomp: bool,
    /// Run the command in a cgroup of its own with this limit and no swap
    #[arg(long, value_name = "SIZE", value_parser = parse_memory_limit)]
    memory_limit: Option<u64>,
    /// Switch address randomisation off for the command, which makes the figures of a small job steadier
    #[arg(long)]
    fixed_addresses: bool,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND", help_heading = None)]
    command: Vec<OsString>,
}

fn parse_buffer_size(text: &str) -> Result<u64> {
    let bytes = parse_size(text)?;
    ensure!((16 << 10..=1 << 30).contains(&bytes), "it must be between 16KiB and 1GiB");
    Ok(bytes)
}

fn parse_memory_limit(text: &str) -> Result<u64> {
    let bytes = parse_size(text)?;
    ensure!(bytes >= 1 << 20, "no program starts in {bytes} bytes; give at least 1MiB, and mind the unit");
    Ok(bytes)
}

impl Tracing {
    pub fn caller(&self) -> Result<Caller> {
        Caller::detect(self.as_root)
    }

    pub fn asks_for_holders(&self) -> bool {
        self.blame == Some(Blame::Allocation)
    }

    pub fn options(&self) -> Options {
        Options {
            backend: self.backend,
            heap: !self.no_heap,
            stacks: !self.no_stacks,
            blame: self.blame.unwrap_or(if self.no_heap { Blame::Touch } else { Blame::Allocation }),
            interpreter_frames: self.interpreter_frames,
            own_code: self.own.globs(),
            own_functions: [self.alloc_fn.as_slice(), &self.free_fn].concat(),
            buffer_bytes: self.buffer_size,
            ..Options::TOTALS
        }
    }
}

impl Launching {
    pub fn prepare(self, tracing: &Tracing) -> Result<(Command, Options)> {
        let reason = "--seccomp is for the ptrace backend; leave it out, or leave out --backend ebpf";
        ensure!(!self.seccomp || tracing.backend != BackendChoice::Ebpf, BadUsage(reason.to_owned()));
        let options = Options {
            hold: !self.no_hold,
            seccomp: self.seccomp,
            memory_limit_bytes: self.memory_limit,
            fixed_addresses: self.fixed_addresses,
            ..tracing.options()
        };
        Ok((command(self.command, tracing.caller()?), options))
    }
}

pub fn command(arguments: Vec<OsString>, caller: Caller) -> Command {
    let command = Command { arguments, caller };
    if let Some(folder) = virtualenv::left_behind(&command) {
        log::warn!(
            "sudo has reset PATH, so the command runs outside your Python environment {}; to stay in it, run: \
             sudo env \"PATH=$PATH\" tracer ...",
            printable(&folder.display().to_string())
        );
    }
    command
}
