//! Programs that only pass their work to a daemon, whose memory is then no part of the trace.

use std::fmt;

use crate::profile::{Mode, Process, Report, base_name};

const BY_CONTAINER: &str = "tracer attach --container NAME";
const BY_PID: &str = "tracer attach --pid PID";

/// A client's names, the words of which its arguments have one if any are listed, and how to trace the real work.
const CLIENTS: [(&[&str], &[&str], &str); 5] = [
    (&["docker", "docker-compose", "nerdctl", "podman-remote"], &["run", "exec", "start", "up"], BY_CONTAINER),
    (&["docker", "nerdctl", "buildctl"], &["build"], "tracer attach --unit docker"),
    (&["kubectl"], &["run", "exec"], "tracer attach --cgroup PATH"),
    (&["systemd-run", "systemctl"], &["start", "restart", "--wait", "--pipe", "--pty"], "tracer attach --unit NAME"),
    (&["bazel", "bazelisk", "bazel-real", "buck2", "gradle", "gradlew", "mvnd", "sccache"], &[], BY_PID),
];
/// With one of these, a build tool does the work itself.
const OWN_WORK: [&str; 2] = ["--batch", "--no-daemon"];

pub struct Client<'a> {
    process: &'a Process,
    advice: &'static str,
}

/// A daemon that the job has started itself is part of it, and is still running at its end.
pub fn find<'a>(report: &'a Report) -> Option<Client<'a>> {
    let is_whole = report.settings.mode == Mode::Run && report.processes.iter().all(|it| it.end_ns.is_some());
    let client = |process: &'a Process| {
        let command = &process.command;
        let has = |words: &[&str]| command.iter().skip(1).any(|word| words.contains(&word.as_str()));
        // A script comes after its shell.
        let program = command.iter().map(|word| base_name(word)).take(2).find(|name| !["sh", "bash"].contains(name))?;
        let is_named = |names: &[&str]| names.contains(&program);
        let found = CLIENTS.into_iter().find(|&(names, words, _)| is_named(names) && (words.is_empty() || has(words)));
        found.filter(|_| !has(&OWN_WORK)).map(|(.., advice)| Client { process, advice })
    };
    report.processes.iter().filter(|_| is_whole).find_map(client)
}

impl fmt::Display for Client<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "{} hands its work to a daemon, whose memory is not in these figures. To measure that, run `{}` while it works.",
            self.process.with_pid(),
            self.advice
        )
    }
}
