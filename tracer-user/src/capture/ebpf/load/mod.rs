//! Getting the BPF programs into the running kernel, and onto their tracepoints.

pub mod btf;
mod counters;
mod features;
mod hooks;
mod layout;
mod loader;
pub mod logging;
mod maps;
pub mod multi_link;
pub mod object;
pub mod programs;
pub mod skips;
mod tracefs;
