//! The kernel's evidence that a SIGKILL came from the OOM killer: the count of kills in the job's cgroup.

use std::path::PathBuf;

#[derive(Default)]
pub struct OomKills {
    file: Option<PathBuf>,
    claimed: u64,
}

fn count(file: &PathBuf) -> Option<u64> {
    std::fs::read_to_string(file).ok()?.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}

impl OomKills {
    /// A container may have its own cgroup mounted at the top, under a path that says otherwise.
    pub fn around(pid: u32) -> Self {
        let groups = procfs::process::Process::new(pid as i32).and_then(|process| process.cgroups());
        let mut files = groups.into_iter().flatten().flat_map(|group| {
            let (mount, name) = match group.hierarchy {
                0 => ("/sys/fs/cgroup", "memory.events"),
                _ if group.controllers.iter().any(|name| name == "memory") => {
                    ("/sys/fs/cgroup/memory", "memory.oom_control")
                }
                _ => return Vec::new(),
            };
            [group.pathname.as_str(), ""].map(|path| PathBuf::from(format!("{mount}{path}/{name}"))).into()
        });
        files.find_map(|file| Some(Self { claimed: count(&file)?, file: Some(file) })).unwrap_or_default()
    }

    /// Whether there has been a kill that no earlier death accounts for.
    pub fn claim(&mut self) -> bool {
        let is_new = self.file.as_ref().and_then(count).is_some_and(|kills| kills > self.claimed);
        self.claimed += u64::from(is_new);
        is_new
    }
}
