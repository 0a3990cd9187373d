//! The processes of someone else's cgroup, and of those below it. tracer only ever reads such a cgroup.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::hierarchy::all_pids;
pub use super::place::Place;
use crate::host::{helper, snapshot};

/// How soon a process that is moved into the cgroup is found, unless it calls `exec` first.
pub const POLL_PERIOD: Duration = Duration::from_millis(200);
const FIRST_PID_NAMESPACE: u64 = 0xefff_fffc;

/// What the user has called a cgroup: a kind, such as `unit`, and a name.
pub type Name = (&'static str, String);

/// Its clones have the same place.
#[derive(Clone)]
pub struct Members {
    /// A container's name can pass to another cgroup, or have none yet.
    place: Arc<Mutex<Option<Arc<Place>>>>,
    pub name: Option<Name>,
    /// Whether the trace outlives the processes, and the cgroup.
    pub follows: bool,
}

impl Members {
    /// `given` is the cgroup's folder, or its path inside a hierarchy.
    pub fn open(given: &Path, name: Option<Name>, follows: bool) -> Result<Self> {
        let shown = name.as_ref().map_or(given.display().to_string(), |(kind, name)| format!("{kind} {name}"));
        let members = Self { place: Arc::default(), name, follows };
        let path = &members.move_to(given)?.path;
        let fix = "from a container, tracer needs the host's pid namespace (--pid=host) or the target's own";
        ensure!(!all_pids(path).contains(&0), "{shown} has processes that are hidden here; {fix}");
        // Version 1 does not list a process that is hidden.
        let may_hide =
            Path::new("/proc/self/ns/pid").metadata()?.ino() != FIRST_PID_NAMESPACE && path.join("tasks").exists();
        let other_fix = if may_hide { format!(". If it has any, they are hidden here: {fix}") } else { String::new() };
        ensure!(
            follows || !members.pids().is_empty(),
            "{shown} has no process; add --follow to wait for its next start{other_fix}"
        );
        Ok(members)
    }

    /// Of a cgroup that is followed, and whose path is not known yet.
    pub(super) fn awaited(name: Name) -> Self {
        Self { place: Arc::default(), name: Some(name), follows: true }
    }

    pub(super) fn move_to(&self, given: &Path) -> Result<Arc<Place>> {
        let place = Arc::new(Place::open(given, self.follows)?);
        *self.place.lock().expect("no thread panics with the lock") = Some(place.clone());
        Ok(place)
    }

    pub fn place(&self) -> Option<Arc<Place>> {
        self.place.lock().expect("no thread panics with the lock").clone()
    }

    pub fn path(&self) -> Option<PathBuf> {
        self.place().map(|place| place.path.clone())
    }

    /// Empty once the cgroup is gone. tracer is left out, since it may run in the same container.
    pub fn pids(&self) -> Vec<u32> {
        let mut pids = self.path().map(|path| all_pids(&path)).unwrap_or_default();
        pids.retain(|&pid| pid != 0 && !helper::is_own(pid));
        pids.sort_unstable();
        pids.dedup();
        pids
    }
}

/// Whether a container or a unit could be called so.
pub(super) fn is_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(|letter: char| letter == '/' || letter.is_control())
}

/// Whether it is a container runtime or systemd, on its way to the `exec` of what it starts. That is where a trace begins.
pub fn is_launcher(pid: u32) -> bool {
    let mut command = snapshot::command(pid);
    if command[0].is_empty() {
        snapshot::await_exec(pid);
        command = snapshot::command(pid);
    }
    let program = std::fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
    let runs = |name| program.to_string_lossy().contains(name);
    match &Vec::from_iter(command.iter().map(|word| word.rsplit('/').next().unwrap_or_default()))[..] {
        ["runc", "init"] => true,
        // crun can run from a mount that has no path.
        ["crun", ..] => runs("crun") || program == Path::new("/"),
        // This helper of systemd's calls no `exec`.
        ["(sd-pam)", ..] => false,
        words => words.first().is_some_and(|title| title.starts_with('(')) && runs("/systemd/systemd"),
    }
}
