//! tracer watches a program from outside, and says how much memory it really needs and which code holds it.
//!
//! Its interface is the command line and the JSON report. docs/architecture.md gives each module's job, and the order in
//! which they may import each other.

mod analysis;
mod arch;
mod binary;
mod capture;
mod cli;
mod doctor;
mod event;
mod fit;
#[cfg(fuzzing)]
pub mod fuzzing;
mod host;
mod inspect;
mod launch;
mod live;
mod metric;
mod model;
mod output;
mod profile;
mod session;
mod symbolize;

/// Runs the `tracer` command with this process's arguments.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
