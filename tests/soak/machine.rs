//! The guest as a whole: pressure on its memory, and what is left in it afterwards.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::support::*;

/// Every few seconds it swaps out, drops caches or moves pages, whoever's they are.
pub fn press_memory_until(is_over: &AtomicBool) {
    let ways = [
        ("/sys/fs/cgroup/memory.reclaim", if has_reclaim_swappiness() { "48M swappiness=200" } else { "48M" }),
        ("/proc/sys/vm/compact_memory", "1"),
        ("/sys/fs/cgroup/memory.reclaim", "48M"),
    ];
    for (file, order) in ways.iter().cycle().take_while(|_| !is_over.load(Ordering::Relaxed)) {
        // The kernel says EAGAIN when it has found less than that.
        if let Err(error) = std::fs::write(file, order) {
            assert_eq!(error.kind(), std::io::ErrorKind::WouldBlock, "{file}");
        }
        std::thread::sleep(Duration::from_secs(5));
    }
}

pub struct Before {
    warnings: Vec<String>,
    things: Vec<String>,
}

/// What the kernel has logged as a warning or worse. An emulator's slow clock is no fault of tracer's.
fn warnings() -> Vec<String> {
    let log = Command::new("dmesg").arg("--level=emerg,alert,crit,err,warn").output().unwrap();
    assert!(log.status.success());
    let is_about_time =
        |line: &&str| ["hrtimer:", "clocksource", "sched: DL replenish"].iter().any(|word| line.contains(word));
    String::from_utf8_lossy(&log.stdout).lines().filter(|line| !is_about_time(line)).map(String::from).collect()
}

/// BPF programs and maps, cgroups, and processes of tracer's or stopped ones.
fn things() -> Vec<String> {
    let programs = aya::programs::loaded_programs().flatten().map(|program| format!("program {}", program.id()));
    let maps = aya::maps::loaded_maps().flatten().map(|map| format!("map {}", map.id()));
    let cgroups = cgroups_made_by(None).into_iter().map(|path| path.display().to_string());
    let processes = procfs::process::all_processes().unwrap().flatten().filter_map(|process| {
        let (stat, program) = (process.stat().ok()?, process.exe().ok()?);
        (program.ends_with("tracer") || "Tt".contains(stat.state)).then(|| format!("{} {}", stat.comm, stat.pid))
    });
    programs.chain(maps).chain(cgroups).chain(processes).collect()
}

impl Before {
    pub fn note() -> Self {
        Self { warnings: warnings(), things: things() }
    }

    /// The kernel frees programs in the background, and tells nobody when it is done.
    pub fn assert_nothing_is_left(&self) {
        let deadline = Instant::now() + HANG;
        while things() != self.things && Instant::now() < deadline {
            std::thread::sleep(Duration::from_secs(1));
        }
        assert_eq!(things(), self.things);
        let new = Vec::from_iter(warnings().into_iter().filter(|line| !self.warnings.contains(line)));
        // The kernel logs the tasks and stacks behind some warnings at a lower level.
        let whole_log = || Command::new("dmesg").output().unwrap().stdout;
        assert!(new.is_empty(), "{new:#?}\n{}", String::from_utf8_lossy(&whole_log()));
    }
}
