//! The processes that the benchmark starts.

use std::fs::{self, File};
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use anyhow::{Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::Process;

use super::Lab;

/// It stays in the terminal's process group, so that Ctrl-C ends it too. Dropped, it is killed with its descendants.
pub struct Running(Child);

/// The process and its descendants, parents first.
pub fn tree(root: Pid) -> Vec<Process> {
    let mut found = Vec::from_iter(Process::new(root.as_raw()));
    let mut visited = 0;
    while let Some(parent) = found.get(visited) {
        let children: Vec<_> =
            parent.tasks().into_iter().flatten().flatten().flat_map(|task| task.children()).collect();
        found.extend(children.concat().into_iter().flat_map(|pid| Process::new(pid as i32)));
        visited += 1;
    }
    found
}

impl Running {
    pub fn start(command: &mut Command) -> Result<Self> {
        Ok(Self(command.spawn()?))
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.0.id() as i32)
    }

    pub fn has_ended(&mut self) -> Result<bool> {
        Ok(self.0.try_wait()?.is_some())
    }

    pub fn wait(&mut self) -> Result<ExitStatus> {
        Ok(self.0.wait()?)
    }

    pub fn end(&mut self, signal: Signal) -> Result<ExitStatus> {
        ensure!(!self.has_ended()?, "it ended early, with {}", self.wait()?);
        kill(self.pid(), signal)?;
        self.wait()
    }

    pub fn kill_tree(root: Pid) {
        for process in tree(root) {
            let _ = kill(Pid::from_raw(process.pid), Signal::SIGKILL);
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if matches!(self.has_ended(), Ok(false)) {
            Self::kill_tree(self.pid());
            let _ = self.wait();
        }
    }
}

/// `tracer attach` with its defaults, writing `report.json`.
pub struct Attached<'a> {
    lab: &'a Lab,
    pub tracer: Running,
}

impl<'a> Attached<'a> {
    const LOG: &'static str = "attach.log";

    /// Returns once the probes are live.
    pub fn to(lab: &'a Lab, target: Pid) -> Result<Self> {
        let mut command = lab.command(&format!("exec ./tracer attach --pid {target} --json report.json"));
        let mut attached = Self { lab, tracer: Running::start(command.stderr(File::create(lab.path(Self::LOG))?))? };
        while !attached.log()?.contains("tracer: attached to") {
            ensure!(!attached.tracer.has_ended()?, "tracer could not attach: {}", attached.log()?);
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(attached)
    }

    /// Returns the report.
    pub fn detach(mut self) -> Result<serde_json::Value> {
        let status = self.tracer.end(Signal::SIGINT);
        ensure!(matches!(status, Ok(status) if status.success()), "tracer failed: {status:?}: {}", self.log()?);
        self.lab.json("report.json")
    }

    fn log(&self) -> Result<String> {
        Ok(fs::read_to_string(self.lab.path(Self::LOG))?)
    }
}
