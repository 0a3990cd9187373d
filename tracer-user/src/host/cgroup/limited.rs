//! A memory cgroup of tracer's own, with a limit and no swap.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::Process;

use super::hierarchy::{self, Home, Version, read};
use super::remover::Remover;
use crate::host::clock::now_ns;

/// A process that forks while it is being moved leaves a child behind, so emptying takes rounds.
const EMPTYING_ROUNDS: u32 = 500;

/// It is removed on drop, and any process still in it goes back to tracer's cgroup. If tracer is killed, the
/// processes keep their limit, and it is removed when the last has ended.
pub struct Cgroup {
    version: Version,
    path: PathBuf,
    home: PathBuf,
    /// What was asked for, or the caller's own limit if that is tighter.
    pub limit_bytes: u64,
    _remover: Remover,
}

impl Cgroup {
    pub fn create(limit_bytes: u64) -> Result<Self> {
        let home = Home::of(&Process::myself()?)?;
        let version = home.version;
        // In version 2 a cgroup with processes cannot have limited children, so this one goes beside tracer's.
        let can_hold =
            |folder: &&Path| version == Version::One || read(folder, "cgroup.subtree_control").contains("memory");
        let Some(parent) = home.lineage().find(can_hold) else {
            bail!(
                "no cgroup above {} gives its children the memory controller; in a container, use --cgroupns=host",
                home.folder.display()
            );
        };
        let limit_bytes = home.limit_bytes().map_or(limit_bytes, |own| own.min(limit_bytes));
        // Tracers in different containers can have the same pid.
        let path = parent.join(format!("tracer-{}-{}", std::process::id(), now_ns()));
        let _remover = Remover::start(&path)?;
        fs::create_dir(&path).map_err(|error| {
            let fix = match (error.kind(), version) {
                (ErrorKind::ReadOnlyFilesystem, _) => {
                    "it is mounted read-only, so start the container with --privileged"
                }
                (_, Version::One) => "run tracer with sudo",
                (_, Version::Two) => "run tracer with sudo, or under `systemd-run --user --scope`",
            };
            anyhow!("cannot make a cgroup in {} ({error}); {fix}", parent.display())
        })?;
        let cgroup = Self { version, path, home: home.folder, limit_bytes, _remover };
        cgroup.write(version.limit_file(), limit_bytes)?;
        let no_swap = match version {
            Version::One => [("memory.memsw.limit_in_bytes", limit_bytes), ("memory.swappiness", 0)].to_vec(),
            Version::Two => [("memory.swap.max", 0)].to_vec(),
        };
        for (file, value) in no_swap.into_iter().filter(|(file, _)| cgroup.path.join(file).exists()) {
            cgroup.write(file, value)?;
        }
        if version == Version::One {
            // A child inherits a disabled OOM killer, and would then hang at the limit.
            cgroup.write("memory.oom_control", 0)?;
        }
        Ok(cgroup)
    }

    fn write(&self, file: &str, value: u64) -> Result<()> {
        let path = self.path.join(file);
        fs::write(&path, value.to_string()).with_context(|| format!("cannot write {value} to {}", path.display()))
    }

    pub fn add(&self, pid: u32) -> Result<()> {
        self.write("cgroup.procs", pid.into())
    }

    pub fn oom_kills(&self) -> u64 {
        hierarchy::oom_kills(self.version, &self.path).unwrap_or(0)
    }

    /// Kills what the command has started, and only that. The command may have made cgroups of its own in this one.
    pub fn kill_all(&self) {
        repeat(|| {
            // To `kill`, 0 would mean tracer's own process group.
            let pids: Vec<_> = hierarchy::all_pids(&self.path).into_iter().filter(|&pid| pid != 0).collect();
            pids.iter().for_each(|&pid| _ = kill(Pid::from_raw(pid as i32), Signal::SIGKILL));
            pids.is_empty()
        });
    }
}

/// Runs rounds until one says that it is done, and returns whether any did.
fn repeat(is_done: impl Fn() -> bool) -> bool {
    (0..EMPTYING_ROUNDS).any(|round| {
        std::thread::sleep(Duration::from_millis(round.min(4).into()));
        is_done()
    })
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let is_removed = repeat(|| {
            for pid in hierarchy::own_pids(&self.path).into_iter().filter(|&pid| pid != 0) {
                let _ = fs::write(self.home.join("cgroup.procs"), pid.to_string());
            }
            fs::remove_dir(&self.path).is_ok()
        });
        if !is_removed {
            log::warn!("cannot remove the cgroup {}; remove it with rmdir once it is empty", self.path.display());
        }
    }
}
