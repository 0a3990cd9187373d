//! tracer watches a program from outside, and says how much memory it really needs and which code holds it.
//!
//! Its interface is the command line and the JSON report. Data flows one way through the modules: each imports only
//! from those before it in `metric`, `event`, `profile`, `symbols`, `model`, `capture`, `compare`, `output`, `cli`.

mod capture;
mod cli;
mod compare;
mod event;
#[cfg(fuzzing)]
pub mod fuzzing;
mod metric;
mod model;
mod output;
mod profile;
mod symbols;

/// Runs the `tracer` command with this process's arguments.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
