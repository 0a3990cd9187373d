//! Finding a process's cgroup.

use std::path::{Path, PathBuf};

use procfs::process::Process;

/// The mount and the process's place in it: of the unified hierarchy, or of the memory controller's older one.
pub fn cgroup_of(pid: u32, file_system: &str) -> Option<(PathBuf, PathBuf)> {
    let (process, unified) = (Process::new(pid as i32).ok()?, file_system == "cgroup2");
    let mut mounts = process.mountinfo().ok()?.into_iter();
    let mount =
        mounts.find(|mount| mount.fs_type == file_system && (unified || mount.super_options.contains_key("memory")))?;
    let mut groups = process.cgroups().ok()?.0.into_iter();
    let own = groups.find(|own| if unified { own.hierarchy == 0 } else { own.controllers == ["memory"] })?;
    Some((mount.mount_point, Path::new(&own.pathname).strip_prefix(mount.root).ok()?.into()))
}

/// The cgroups that this tracer has made, or with no pid any tracer.
pub fn cgroups_made_by(tracer: Option<&str>) -> Vec<PathBuf> {
    fn search(folder: &Path, prefix: &str) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        let within = |folder: std::fs::DirEntry| match folder.file_name().to_string_lossy().starts_with(prefix) {
            true => vec![folder.path()],
            false => search(&folder.path(), prefix),
        };
        entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).flat_map(within).collect()
    }
    search(Path::new("/sys/fs/cgroup"), &tracer.map_or("tracer-".to_owned(), |pid| format!("tracer-{pid}-")))
}
