//! This machine: `/proc`, cgroups, rights, signals, and opening a target's files.

pub mod caller;
pub mod cgroup;
pub mod clock;
pub mod confinement;
pub mod courtesy;
pub mod description;
pub mod directory;
pub mod file;
pub mod helper;
pub mod idle_fork;
pub mod kernel;
pub mod line;
mod marking;
pub mod pace;
pub mod pagemap;
pub mod path;
pub mod pollable;
pub mod priority;
pub mod rights;
pub mod root;
pub mod seccomp;
pub mod signals;
pub mod snapshot;
pub mod switch;
pub mod target;
pub mod tmpfs;
mod tool;

/// Those of the machine, which may be more than tracer may use.
pub fn online_cpus() -> u32 {
    nix::unistd::sysconf(nix::unistd::SysconfVar::_NPROCESSORS_ONLN).ok().flatten().unwrap_or(1) as u32
}
