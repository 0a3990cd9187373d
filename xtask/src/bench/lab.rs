//! The folder in which the benchmark runs.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use crate::shell;

/// A folder on disk with tracer and the built workloads. Commands are shell lines that run in it.
pub struct Lab {
    folder: TempDir,
    pub repeats: usize,
}

impl Lab {
    pub fn new(tracer: &Path, repeats: usize) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("tracer-bench-").tempdir_in("/var/tmp")?;
        // The servers do not run as root.
        fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
        let lab = Self { folder, repeats };
        shell::run(Command::new("cp").arg("-r").args([shell::root().join("xtask/workloads/."), lab.path("")]))?;
        fs::copy(tracer, lab.path("tracer")).with_context(|| format!("cannot copy {}", tracer.display()))?;
        lab.output("for source in *.c; do gcc -O2 -g -pthread $source -o ${source%.c} || exit; done")?;
        Ok(lab)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new("sh");
        // cargo sets LD_LIBRARY_PATH, which would slow the start of every process.
        command.args(["-c", line]).current_dir(&self.folder).env_remove("SUDO_UID").env_remove("LD_LIBRARY_PATH");
        command.stdin(Stdio::null());
        command
    }

    /// The line's stdout. Its stderr is shown only if it fails.
    pub fn output(&self, line: &str) -> Result<String> {
        let done = self.command(line).output()?;
        ensure!(done.status.success(), "`{line}` failed: {}", String::from_utf8_lossy(&done.stderr));
        Ok(String::from_utf8_lossy(&done.stdout).into_owned())
    }

    /// The number that the line prints.
    pub fn printed(&self, line: &str) -> Result<f64> {
        self.output(line)?.trim().parse().with_context(|| format!("`{line}` printed no number"))
    }

    pub fn json(&self, name: &str) -> Result<Value> {
        Ok(serde_json::from_slice(&fs::read(self.path(name))?)?)
    }

    /// A trace that lost events did less than its work, so its time does not count.
    pub fn check_nothing_lost(&self) -> Result<()> {
        let lost = &self.json("report.json")?["lost_events"];
        ensure!(lost == 0, "tracer lost {lost} events");
        Ok(())
    }
}
