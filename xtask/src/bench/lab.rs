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

#[derive(Clone, Copy)]
pub enum Verb {
    Run,
    Attach,
}

impl Verb {
    /// A line that runs `line` while tracer, whose pid is `$tracer`, traces a process that sleeps.
    pub fn beside(self, line: &str) -> String {
        // The target sleeps until its input is closed, which the end of the braces does.
        let tracer = match self {
            Self::Run => "./tracer run --backend ebpf -- sh -c 'echo >&2; exec cat' 2> told < idle &",
            Self::Attach => "cat idle & ./tracer attach --backend ebpf --pid $! 2> told &",
        };
        format!(
            "rm -f idle told; mkfifo idle told; {tracer} tracer=$!; {{ read -r _ && {line}; exec 3>&-; cat > /dev/null; }} < told 3> idle"
        )
    }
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
        command.env_remove("DEBUGINFOD_URLS").stdin(Stdio::null());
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

    /// Makes the environment `python/` if need be, which is kept between runs. Its interpreter is the distribution's own:
    /// what `PATH` finds may be a wrapper script, which some peers would trace in its place.
    pub fn install_in_python(&self, package: &str) -> Result<()> {
        let home = shell::target_folder().join("bench-python");
        let make = format!("test -x python/bin/pip || /usr/bin/python3 -m venv '{}'", home.display());
        let line =
            format!("ln -sfn '{}' python && {{ {make}; }} && python/bin/pip -q install {package}", home.display());
        self.output(&line).map(drop).context("install what it needs with `apt-get install python3-venv`")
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

    /// The words that run a command with an empty program on each tracepoint that this verb of tracer's uses here.
    pub fn with_empty_hooks(&self, verb: Verb) -> Result<String> {
        let list = "sed -n 's/^tp_name:\\s*//p' /proc/$tracer/fdinfo/* | sort -u | paste -sd,";
        let names = self.output(&verb.beside(list))?;
        ensure!(!names.trim().is_empty(), "tracer has no link to a tracepoint");
        Ok(format!("./empty_hooks {}", names.trim()))
    }
}
