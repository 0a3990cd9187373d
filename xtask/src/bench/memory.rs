//! A tool's own memory, sampled from `/proc`: anonymous pages, and BPF maps, which belong to no process.

use std::collections::HashMap;
use std::fs;

use nix::unistd::Pid;
use procfs::process::Process;

use super::process::tree;

/// Maps change slowly, and reading them means reading every descriptor.
const SAMPLES_FOR_EACH_OF_MAPS: u32 = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum Watched {
    /// The first process and its BPF maps.
    Tool,
    /// It and its descendants.
    Tree,
}

#[derive(Default)]
pub struct Peak {
    samples: u32,
    anonymous: u64,
    maps: u64,
}

impl Peak {
    pub fn sample(&mut self, root: Pid, watched: Watched) {
        let processes = match watched {
            Watched::Tool => Vec::from_iter(Process::new(root.as_raw())),
            Watched::Tree => tree(root),
        };
        self.anonymous = self.anonymous.max(processes.iter().map(anonymous_bytes).sum());
        if watched == Watched::Tool && self.samples.is_multiple_of(SAMPLES_FOR_EACH_OF_MAPS) {
            self.maps = self.maps.max(map_bytes(root));
        }
        self.samples += 1;
    }

    pub fn bytes(&self) -> f64 {
        (self.anonymous + self.maps) as f64
    }
}

pub fn anonymous_bytes(process: &Process) -> u64 {
    process.statm().map_or(0, |pages| pages.resident.saturating_sub(pages.shared) * procfs::page_size())
}

pub fn map_bytes(pid: Pid) -> u64 {
    let map = |description: String| {
        let field = |name| description.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<u64>().ok());
        field("map_id:").zip(field("memlock:"))
    };
    let descriptors = fs::read_dir(format!("/proc/{pid}/fdinfo")).into_iter().flatten().flatten();
    let by_id: HashMap<_, _> = descriptors.filter_map(|entry| map(fs::read_to_string(entry.path()).ok()?)).collect();
    by_id.values().sum()
}
