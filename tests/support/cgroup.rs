//! Finding a process's cgroup, and making one for a test.

use std::path::{Path, PathBuf};

use procfs::process::Process;

use super::{Bench, MIB, Started, page_size};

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

pub fn own_cgroup(file_system: &str) -> Option<(PathBuf, PathBuf)> {
    cgroup_of(std::process::id(), file_system)
}

/// A cgroup's figures lag by up to 64 pages for each CPU.
pub fn cgroup_lag_bytes() -> u64 {
    std::thread::available_parallelism().unwrap().get() as u64 * 64 * page_size()
}

/// A cgroup of the test's own, with one below it that is called `inner`.
pub struct Cgroup {
    pub folder: PathBuf,
    /// As `/proc/PID/cgroup` shows it.
    pub name: String,
}

impl Cgroup {
    pub fn new(bench: &Bench, file_system: &str) -> Self {
        let (mount, own) = own_cgroup(file_system).unwrap();
        Self::below(bench, &mount, &own)
    }

    /// In the hierarchy that has the memory controller.
    pub fn with_memory(bench: &Bench) -> Self {
        let (mount, own) = own_cgroup("cgroup").or_else(|| own_cgroup("cgroup2")).unwrap();
        let hands_it_out = |inside: &&Path| {
            let controllers = std::fs::read_to_string(mount.join(inside).join("cgroup.subtree_control"));
            !controllers.is_ok_and(|names| !names.contains("memory"))
        };
        Self::below(bench, &mount, own.ancestors().find(hands_it_out).unwrap())
    }

    fn below(bench: &Bench, mount: &Path, parent: &Path) -> Self {
        let inside = parent.join(bench.path("").file_name().unwrap());
        let cgroup = Self { folder: mount.join(&inside), name: format!("/{}", inside.display()) };
        cgroup.make();
        cgroup
    }

    /// It must be dropped first.
    pub fn child(&self, name: &str) -> Self {
        // Only version 2 has this file, and it may lack the controller.
        let _ = std::fs::write(self.folder.join("cgroup.subtree_control"), "+memory");
        let child = Self { folder: self.folder.join(name), name: format!("{}/{name}", self.name) };
        child.make();
        child
    }

    pub fn make(&self) {
        std::fs::create_dir_all(self.folder.join("inner")).unwrap();
    }

    pub fn remove(&self) {
        let _ = [self.folder.join("inner"), self.folder.clone()].map(std::fs::remove_dir);
    }

    /// With no swap.
    pub fn limit(&self, mebibytes: u64) {
        let bytes = mebibytes * MIB;
        let settings =
            [("limit_in_bytes", bytes), ("memsw.limit_in_bytes", bytes), ("max", bytes), ("swap.max", 0)].into_iter();
        let files = settings.map(|(name, value)| (self.folder.join(format!("memory.{name}")), value));
        files
            .filter(|(file, _)| file.exists())
            .for_each(|(file, value)| std::fs::write(file, value.to_string()).unwrap());
    }

    /// Its usage and its inactive page cache, in MiB. The kernel evicts and promotes such pages even with memory to spare.
    pub fn usage_and_inactive_cache(&self) -> [f64; 2] {
        let read = |name: &str| std::fs::read_to_string(self.folder.join(name));
        let (usage, inactive) = match read("memory.current") {
            Ok(usage) => (usage, "inactive_file "),
            Err(_) => (read("memory.usage_in_bytes").unwrap(), "total_inactive_file "),
        };
        let stat = read("memory.stat").unwrap();
        let inactive = stat.lines().find_map(|line| line.strip_prefix(inactive)).unwrap();
        [usage.trim(), inactive].map(|bytes| bytes.parse::<f64>().unwrap() / MIB as f64)
    }

    /// Starts a program that is in `inner` before its `exec`.
    pub fn start(&self, bench: &Bench, command: &[&str]) -> Started {
        let enter = ["-c", r#"echo 0 > "$0/inner/cgroup.procs" && exec "$@""#, self.folder.to_str().unwrap()];
        Started::new(bench.command("sh").args(enter).args(command))
    }

    pub fn attach(&self, bench: &Bench, flags: &[&str]) -> Started {
        let folder = self.folder.to_str().unwrap();
        let mut tracer = Started::new(
            &mut bench.tracer(&[&["attach", "--cgroup", folder, "--json", "report.json"], flags].concat()),
        );
        tracer.hear_on_stderr("tracer: attached to");
        tracer
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        self.remove();
    }
}
