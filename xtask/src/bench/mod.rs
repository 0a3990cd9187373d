//! The benchmark. Each part prints Markdown tables for the docs as it goes, and the targets come last.

mod cpus;
mod flood;
mod forks;
mod inspect;
mod lab;
mod leak;
mod limits;
mod measure;
mod memory;
mod page;
mod peers;
mod phases;
mod probes;
mod process;
mod scaling;
mod services;
mod sizes;
mod soak;
mod table;
mod targets;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};

use self::lab::Lab;
use self::peers::{Tool, Workload};
use self::services::Service;
use self::targets::Targets;
use crate::shell::{self, cargo};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// Whole commands under each mode and each peer: time, and the tool's own memory
    Peers,
    /// What a malloc/free pair costs, and what other processes pay
    Probes,
    /// What a page fault costs with 2 and with 128 possible CPUs, in QEMU
    Cpus,
    /// The collector's events a second, and losses when two threads allocate flat out
    Flood,
    /// Time and memory at ten times the blocks, pages, stacks and processes
    Scaling,
    /// 1,000 forks of a 2 GiB parent, which take 6 GiB of memory
    Forks,
    /// Redis and PostgreSQL under load: throughput, attach cycles, and a SIGKILL of tracer
    Services,
    /// What attach says of four warm servers, against their cgroups' own figures
    Sizes,
    /// Whether a planted leak is named within 15 seconds
    Leak,
    /// tracer's own memory over a long attach
    Soak,
    /// suggested_limit against the limit that fit proves
    Limits,
    /// The size and speed of the page for 100,000 stacks, 5,000 processes and 50,000 phases
    Page,
    /// How fast inspect reads heaps of 2 GiB, and what Redis loses meanwhile
    Inspect,
    /// What a mark costs, and the size of 50,000 phases and of the sites over time
    Phases,
    /// The pytest plugin on part of NetworkX's suite: its cost, and how steady a baseline is
    Suite,
}

#[derive(Args)]
pub struct Plan {
    #[arg(default_values = ["peers", "probes", "flood", "scaling", "services", "leak"])]
    parts: Vec<Part>,
    /// How often each timing is repeated
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    repeats: u16,
    /// peers: at most how often for the tools that see every heap call
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    slow_repeats: u16,
    /// Measure this binary, instead of building one
    #[arg(long, value_name = "FILE")]
    tracer: Option<PathBuf>,
    /// peers: the rows [default: all but syscalls]
    #[arg(long, value_delimiter = ',')]
    workloads: Vec<Workload>,
    /// peers: the columns beside native [default: all but massif, bpftrace, seccomp and strace]
    #[arg(long, value_delimiter = ',')]
    tools: Vec<Tool>,
    /// peers: when to give up on one command
    #[arg(long, default_value = "1m", value_parser = humantime::parse_duration)]
    time_limit: Duration,
    /// peers: a bpftrace of version 0.20 or later
    #[arg(long, default_value = "bpftrace", value_name = "PROGRAM")]
    bpftrace: String,
    /// services: the servers
    #[arg(long, value_delimiter = ',', default_values = ["redis", "postgres"])]
    servers: Vec<Service>,
    /// services: how often to attach and detach
    #[arg(long, default_value_t = 200)]
    cycles: u32,
    /// sizes: run in QEMU, on the newest of this series of Debian's kernels
    #[arg(long, value_name = "SERIES")]
    kernel: Option<String>,
    /// soak: how long to stay attached
    #[arg(long, default_value = "20m", value_parser = humantime::parse_duration)]
    length: Duration,
}

pub fn run(plan: &Plan) -> Result<()> {
    ensure!(shell::is_root(), "the benchmark needs root: sudo env \"PATH=$PATH\" cargo xtask bench");
    if plan.tracer.is_none() {
        shell::run(&mut cargo(&["build", "--locked", "--release", "--package=tracer"]))?;
    }
    let tracer = plan.tracer.clone().unwrap_or_else(|| shell::target_folder().join("release/tracer"));
    let lab = Lab::new(&tracer, plan.repeats.into())?;
    let (mut targets, mut failures) = (Targets::default(), 0);
    for part in &plan.parts {
        let outcome = match part {
            Part::Peers => peers::run(&lab, plan, &mut targets),
            Part::Probes => probes::run(&lab, &mut targets),
            Part::Cpus => cpus::run(&lab),
            Part::Flood => flood::run(&lab, &mut targets),
            Part::Scaling => scaling::run(&lab, &mut targets),
            Part::Forks => forks::run(&lab, &mut targets),
            Part::Services => services::run(&lab, plan, &mut targets),
            Part::Sizes => sizes::run(&lab, plan.kernel.as_deref(), &mut targets),
            Part::Leak => leak::run(&lab, &mut targets),
            Part::Soak => soak::run(&lab, plan.length, &mut targets),
            Part::Limits => limits::run(&lab),
            Part::Page => page::run(&lab, &mut targets),
            Part::Inspect => inspect::run(&lab, &mut targets),
            Part::Phases => phases::run(&lab, &mut targets),
            Part::Suite => phases::run_suite(&lab, &mut targets),
        };
        if let Err(error) = outcome {
            eprintln!("error: {error:#}");
            failures += 1;
        }
    }
    targets.print();
    ensure!(failures == 0, "{failures} of the parts could not be measured");
    Ok(())
}
