//! A memory cgroup of tracer's own, with a limit and no swap.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::janitor::Janitor;
use super::now_ns;

/// A process that forks while it is being moved leaves a child behind, so emptying takes rounds.
const EMPTYING_ROUNDS: u32 = 500;

#[derive(Clone, Copy, PartialEq)]
enum Version {
    One,
    Two,
}

/// It is removed on drop, and any process still in it goes back to tracer's cgroup. If tracer is killed, the
/// processes keep their limit, and it is removed when the last has ended.
pub struct Cgroup {
    version: Version,
    path: PathBuf,
    home: PathBuf,
    /// What was asked for, or the caller's own limit if that is tighter.
    pub limit_bytes: u64,
    _janitor: Janitor,
}

/// The mount of the hierarchy that has the memory controller, and tracer's cgroup in it.
fn find_home() -> Result<(Version, PathBuf, PathBuf)> {
    let myself = procfs::process::Process::myself()?;
    let memberships = myself.cgroups()?.0;
    let first = memberships.iter().find(|group| group.controllers.iter().any(|name| name == "memory"));
    let version = if first.is_some() { Version::One } else { Version::Two };
    let own =
        first.or(memberships.iter().find(|group| group.hierarchy == 0)).context("this system has no memory cgroups")?;
    let found = myself.mountinfo()?.into_iter().find_map(|mount| {
        let right_kind = match version {
            Version::One => mount.fs_type == "cgroup" && mount.super_options.contains_key("memory"),
            Version::Two => mount.fs_type == "cgroup2",
        };
        let inside = Path::new(&own.pathname).strip_prefix(&mount.root).ok().filter(|_| right_kind)?;
        Some((version, mount.mount_point.clone(), mount.mount_point.join(inside)))
    });
    found.context("the memory cgroup's file system is not mounted")
}

fn read(folder: &Path, file: &str) -> String {
    fs::read_to_string(folder.join(file)).unwrap_or_default()
}

impl Cgroup {
    pub fn create(limit_bytes: u64) -> Result<Self> {
        let (version, mount, home) = find_home()?;
        let lineage = || home.ancestors().take_while(|folder| folder.starts_with(&mount));
        // In version 2 a cgroup with processes cannot have limited children, so this one goes beside tracer's.
        let can_hold =
            |folder: &&Path| version == Version::One || read(folder, "cgroup.subtree_control").contains("memory");
        let Some(parent) = lineage().find(can_hold) else {
            bail!(
                "no cgroup above {} gives its children the memory controller; in a container, use --cgroupns=host",
                home.display()
            );
        };
        let limit_file = if version == Version::One { "memory.limit_in_bytes" } else { "memory.max" };
        let limit_bytes =
            lineage().filter_map(|folder| read(folder, limit_file).trim().parse().ok()).fold(limit_bytes, u64::min);
        // Tracers in different containers can have the same pid.
        let path = parent.join(format!("tracer-{}-{}", std::process::id(), now_ns()));
        let _janitor = Janitor::start(&path)?;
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
        let cgroup = Self { version, path, home, limit_bytes, _janitor };
        cgroup.write(limit_file, limit_bytes)?;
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
        let events =
            read(&self.path, if self.version == Version::One { "memory.oom_control" } else { "memory.events" });
        events.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok()).unwrap_or(0)
    }

    fn members(&self) -> Vec<i32> {
        read(&self.path, "cgroup.procs").lines().filter_map(|line| line.parse().ok()).filter(|&pid| pid > 0).collect()
    }

    /// Kills what the command has started, and only that.
    pub fn kill_all(&self) {
        self.empty(|pid| _ = kill(Pid::from_raw(pid), Signal::SIGKILL), || self.members().is_empty());
    }

    fn empty(&self, expel: impl Fn(i32), done: impl Fn() -> bool) -> bool {
        (0..EMPTYING_ROUNDS).any(|round| {
            std::thread::sleep(Duration::from_millis(round.min(4).into()));
            self.members().into_iter().for_each(&expel);
            done()
        })
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let send_home = |pid: i32| drop(fs::write(self.home.join("cgroup.procs"), pid.to_string()));
        if !self.empty(send_home, || fs::remove_dir(&self.path).is_ok()) {
            log::warn!("cannot remove the cgroup {}; remove it with rmdir once it is empty", self.path.display());
        }
    }
}
