//! The kernel's evidence that a SIGKILL came from the OOM killer: the count of kills in the job's cgroup.

use procfs::process::Process;

use crate::host::cgroup::hierarchy::{self, Home};

#[derive(Default)]
pub struct OomKills {
    home: Option<Home>,
    claimed: u64,
}

/// In version 2, a cgroup without the memory controller is charged to the nearest one above it that has it.
fn count(home: &Home) -> Option<u64> {
    home.lineage().find_map(|folder| hierarchy::oom_kills(home.version, folder))
}

impl OomKills {
    pub fn around(pid: u32) -> Self {
        let home = Process::new(pid as i32).ok().and_then(|process| Home::of(&process).ok());
        home.and_then(|home| Some(Self { claimed: count(&home)?, home: Some(home) })).unwrap_or_default()
    }

    /// Whether there has been a kill that no earlier death accounts for.
    pub fn claim(&mut self) -> bool {
        let is_new = self.home.as_ref().and_then(count).is_some_and(|kills| kills > self.claimed);
        self.claimed += u64::from(is_new);
        is_new
    }
}
