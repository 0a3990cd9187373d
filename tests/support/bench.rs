//! One test's scratch folder, with tracer and the programs that it builds.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::compiler::compile;
use super::{Cached, Flame, MIB, Run, Started, page_size};

pub const NOBODY: u32 = 65534;
/// For a test that floods the ring, or starts a large runtime: nothing is lost or cut, however late the collector comes.
pub const ROOMY_BUFFER: &str = "--buffer-size=64MiB";

/// It is on disk, so that its files are file-backed, and any user may write to it.
pub struct Bench {
    folder: TempDir,
    /// What `--backend` is given. With none, tracer chooses.
    backend: Option<&'static str>,
}

impl Bench {
    pub fn new(backend: Option<&'static str>) -> Self {
        let folder = tempfile::Builder::new().prefix("tracer-test-").tempdir_in("/var/tmp").unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
        let bench = Self { folder, backend };
        // Another user may not reach the build folder. A copy made by this process could fail with ETXTBSY.
        let binary = env!("CARGO_BIN_EXE_tracer");
        if fs::hard_link(binary, bench.path("tracer")).is_err() {
            bench.tool("cp", &[binary, "tracer"]);
        }
        bench
    }

    pub fn is_ebpf(&self) -> bool {
        self.backend != Some("ptrace")
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Makes the file `data`.
    pub fn data(&self, mebibytes: u64) {
        self.write("data", vec![7; (mebibytes * MIB) as usize]);
    }

    /// The same, for a test that counts the file's resident pages.
    pub fn cached_data(&self, mebibytes: u64) -> Cached {
        self.data(mebibytes);
        Cached::new(&self.path("data"))
    }

    /// A command that runs in the folder, with nothing of a surrounding sudo, and no debuginfod server to ask.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder);
        let is_foreign =
            |name: &OsStr| ["SUDO_", "DEBUGINFOD_"].iter().any(|it| name.to_string_lossy().starts_with(it));
        for (name, _) in std::env::vars_os().filter(|(name, _)| is_foreign(name)) {
            command.env_remove(name);
        }
        command
    }

    /// Runs another program, which must succeed, and returns its stdout.
    pub fn tool(&self, program: &str, arguments: &[&str]) -> String {
        let done = Started::new(self.command(program).args(arguments)).finish();
        assert_eq!(done.status, 0, "{program}: {}{}", done.stdout, done.stderr);
        done.stdout
    }

    /// Compiles `tests/programs/NAME`, and returns the program's path as `./STEM`.
    pub fn build_with(&self, name: &str, flags: &[&str]) -> String {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/programs").join(name);
        let (stem, ending) = name.rsplit_once('.').unwrap();
        let common = [
            "-O2",
            "-g",
            "-fomit-frame-pointer",
            &format!("-DPAGE_SIZE_BYTES={}", page_size()),
            "-pthread",
            "-Wall",
            "-Wextra",
            "-Werror",
            source.to_str().unwrap(),
            "-o",
            stem,
        ];
        compile(self, if ending == "c" { "gcc" } else { "g++" }, &[&common, flags].concat());
        format!("./{stem}")
    }

    /// Compiles `tests/programs/STEM.c`.
    pub fn build(&self, stem: &str) -> String {
        self.build_with(&format!("{stem}.c"), &[])
    }

    pub fn tracer(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(self.path("tracer"));
        match (arguments, self.backend) {
            ([verb @ ("run" | "attach" | "gate"), rest @ ..], Some(backend)) => {
                command.args([verb, "--backend", backend]).args(rest)
            }
            _ => command.args(arguments),
        };
        command
    }

    /// Runs tracer, whatever comes of it.
    pub fn call(&self, arguments: &[&str]) -> Run {
        Started::new(&mut self.tracer(arguments)).finish()
    }

    /// `tracer run`, writing `report.json`.
    pub fn runner(&self, flags: &[&str], command: &[&str]) -> Command {
        self.tracer(&[&["run", "--json", "report.json"], flags, &["--"], command].concat())
    }

    /// Waits for a tracer that writes `report.json`, and must exit with `status`.
    pub fn report(&self, tracer: Started, status: i32) -> Run {
        self.report_in("report.json", tracer, status)
    }

    pub fn report_in(&self, file: &str, tracer: Started, status: i32) -> Run {
        let mut run = tracer.finish();
        assert_eq!(run.status, status, "{}", run.stderr);
        run.report = serde_json::from_str(&self.read(file)).unwrap();
        run
    }

    /// Traces a command that must succeed.
    pub fn run(&self, flags: &[&str], command: &[&str]) -> Run {
        self.report(Started::new(&mut self.runner(flags, command)), 0)
    }

    /// The same for one that passes 15 MiB and then waits for the end of its input. That comes once a saved report shows that
    /// the collector knows all its code so far.
    pub fn run_in_step(&self, flags: &[&str], command: &[&str]) -> Run {
        let mut tracer = Started::new(&mut self.runner(&[&["--report-above=15MiB"], flags].concat(), command));
        tracer.hear_on_stderr("tracer: saved");
        self.report(tracer, 0)
    }

    /// Builds and traces one of the C programs.
    pub fn case(&self, stem: &str, arguments: &[&str]) -> Run {
        self.run(&[], &[&[self.build(stem).as_str()], arguments].concat())
    }

    /// The stacks behind a metric, which must add up to it.
    pub fn flame(&self, metric: &str, flags: &[&str], command: &[&str]) -> (Flame, Run) {
        self.flame_of(metric, flags, |flags| self.run(flags, command))
    }

    pub fn flame_in_step(&self, metric: &str, flags: &[&str], command: &[&str]) -> (Flame, Run) {
        self.flame_of(metric, flags, |flags| self.run_in_step(flags, command))
    }

    fn flame_of(&self, metric: &str, flags: &[&str], trace: impl Fn(&[&str]) -> Run) -> (Flame, Run) {
        let run = trace(&[&[ROOMY_BUFFER, "--folded", "stacks.folded", "--metric", metric], flags].concat());
        let flame = Flame::parse(&self.read("stacks.folded"));
        assert_eq!(flame.under(&[]), run.value(metric), "the stacks do not add up to {metric}");
        (flame, run)
    }
}
