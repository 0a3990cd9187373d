//! `tracer run` changes nothing for the command or for its caller.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;

use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};

use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [Need::AnyBackend] arguments_streams_and_status_pass_through, a_command_that_cannot_start_has_a_shells_status,
            descriptors_signals_limits_and_umask_are_inherited, a_killed_command_still_gets_a_report, each_signal_arrives_once,
            the_job_stops_and_continues, a_terminal_and_its_ctrl_c_reach_the_command, a_closed_pipe_ends_the_command,
            the_command_runs_on_when_tracer_is_killed, a_full_disk_costs_only_that_output, hostile_text_stays_text,
            an_argument_may_name_an_output_with_nothing_to_lose;
        [Need::Root] under_sudo_the_caller_runs_the_command, under_sudo_outputs_have_the_callers_rights,
            figures_and_pids_hold_in_a_pid_namespace;
        [] an_unwritable_output_fails_before_the_command_starts, no_output_replaces_a_file_of_the_command,
            bad_usage_is_explained, the_schema_in_the_docs_is_current;
    ]
}

fn arguments_streams_and_status_pass_through(bench: &Bench) {
    let script = r#"cat; printf "<%s>" "$@"; echo own >&2; exit 7"#;
    let mut tracer = Started::new(&mut bench.runner(&[], &["sh", "-c", script, "sh", "two words", "", "--json"]));
    tracer.say("input");
    let run = bench.report(tracer, 7);
    assert_eq!(run.stdout, "input<two words><><--json>");
    assert!(run.stderr.contains("own\n") && run.stderr.contains("peak_footprint"));
    assert_eq!(run.report["exit"], serde_json::json!({"code": 7, "signal": null, "oom_killed": false}));
    assert_eq!(run.report["processes"][0]["command"], run.report["command"]);
}

fn an_argument_may_name_an_output_with_nothing_to_lose(bench: &Bench) {
    bench.run(&["--csv", "/dev/null"], &["echo", "report.json", "/dev/null"]);
    let run = bench.call(&["run", "--json", "-", "--", "echo", "-", "/dev/stdout"]);
    assert!(run.stdout.starts_with("- /dev/stdout\n{") && !bench.path("-").exists(), "{}", run.stderr);
}

fn a_command_that_cannot_start_has_a_shells_status(bench: &Bench) {
    bench.write("plain", "");
    bench.write("old.json", "earlier");
    bench.tool("chmod", &["a+w", "old.json"]);
    assert_eq!(bench.call(&["run", "--json", "new.json", "--", "no-such-command"]).status, 127);
    assert_eq!(bench.call(&["run", "--json", "old.json", "--", "./plain"]).status, 126);
    assert!(!bench.path("new.json").exists() && bench.read("old.json") == "earlier");
    for (name, fix) in
        [("plain", "write ./plain"), ("sh plain", "leave out the quotes"), ("HOME=/a b", "env NAME=VALUE")]
    {
        let run = bench.call(&["run", name, "true"]);
        assert!(run.status == 127 && run.stderr.contains(fix), "{name}: {}", run.stderr);
    }
}

fn descriptors_signals_limits_and_umask_are_inherited(bench: &Bench) {
    bench.write("state", "ls /proc/self/fd; nice; grep -E 'Umask|Sig(Blk|Ign)' /proc/self/status; cat /proc/self/limits; env | grep -v ^_=");
    let under = |wrapper: &str| {
        let set_up =
            "ulimit -Sn 200; umask 027; exec 7</dev/null <&-; exec env --ignore-signal=HUP --block-signal=USR1";
        bench.tool("sh", &["-c", &format!("{set_up} {wrapper} bash state")])
    };
    let tracer = bench.tracer(&["run"]);
    let words: Vec<_> =
        [tracer.get_program()].into_iter().chain(tracer.get_args()).map(|word| word.to_str().unwrap()).collect();
    assert_eq!(under(&(words.join(" ") + " --")), under(""));
}

fn a_killed_command_still_gets_a_report(bench: &Bench) {
    let run = bench.report(
        Started::new(&mut bench.runner(&[], &["sh", "-c", &format!("{} 20; kill -9 $$", bench.build("hold"))])),
        137,
    );
    assert_eq!(run.report["exit"], serde_json::json!({"code": null, "signal": 9, "oom_killed": false}));
    run.mib("peak_anon", 19.7..=22.0);
}

fn each_signal_arrives_once(bench: &Bench) {
    let mut tracer = Started::new(&mut bench.runner(&[], &[&bench.build("signals")]));
    tracer.hear("ready");
    for (signal, name, to_group) in
        [(Signal::SIGINT, "INT", true), (Signal::SIGTERM, "TERM", true), (Signal::SIGTERM, "TERM", false)]
    {
        if to_group {
            killpg(tracer.pid(), signal).unwrap()
        } else {
            tracer.signal(signal)
        }
        assert_eq!(tracer.hear(""), name);
        // tracer takes signals in numerical order, so a second copy would come before this one.
        tracer.signal(Signal::SIGWINCH);
        assert_eq!(tracer.hear(""), "WINCH");
    }
    assert_eq!(bench.report(tracer, 0).stdout, "");
}

fn the_job_stops_and_continues(bench: &Bench) {
    for flags in [&[][..], &["--no-heap"]] {
        let mut tracer = Started::new(&mut bench.runner(flags, &["sh", "-c", "echo $$; exec cat"]));
        let command = procfs::process::Process::new(tracer.hear("").parse().unwrap()).unwrap();
        killpg(tracer.pid(), Signal::SIGTSTP).unwrap();
        assert_eq!(
            waitpid(tracer.pid(), Some(WaitPidFlag::WUNTRACED)),
            Ok(WaitStatus::Stopped(tracer.pid(), Signal::SIGTSTP))
        );
        assert!("tT".contains(command.stat().unwrap().state));
        killpg(tracer.pid(), Signal::SIGCONT).unwrap();
        tracer.say("again\n");
        tracer.hear("again");
        bench.report(tracer, 0);
    }
}

fn a_terminal_and_its_ctrl_c_reach_the_command(bench: &Bench) {
    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut tracer = bench.runner(&[], &["sh", "-c", "test -t 0 && test -t 1 && echo terminal </dev/tty && exec cat"]);
    tracer.stdin(terminal.slave.try_clone().unwrap()).stdout(terminal.slave).stderr(std::process::Stdio::null());
    // SAFETY: the calls are async-signal-safe. A shell makes its background jobs ignore SIGINT, which is undone here.
    let mut child = unsafe {
        tracer.pre_exec(|| {
            Ok(_ = (libc::signal(libc::SIGINT, libc::SIG_DFL), libc::setsid(), libc::ioctl(0, libc::TIOCSCTTY, 0)))
        })
    }
    .spawn()
    .unwrap();
    drop(tracer);
    let mut keyboard = File::from(terminal.master);
    assert_eq!(BufReader::new(&keyboard).lines().next().unwrap().unwrap(), "terminal");
    keyboard.write_all(b"\x03").unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert!(bench.read("report.json").contains(r#""signal": 2"#));
}

fn a_closed_pipe_ends_the_command(bench: &Bench) {
    let (_, writer) = std::io::pipe().unwrap();
    let status = bench.runner(&[], &["yes"]).stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
    assert_eq!(status.code(), Some(141));
    assert!(bench.read("report.json").contains(r#""signal": 13"#));
}

fn the_command_runs_on_when_tracer_is_killed(bench: &Bench) {
    let mut tracer = Started::new(&mut bench.runner(&[], &[&bench.build("service")]));
    tracer.hear("ready");
    tracer.signal(Signal::SIGKILL);
    assert_eq!(tracer.finish().stdout, "grown\n");
}

fn a_full_disk_costs_only_that_output(bench: &Bench) {
    let run = bench.report(Started::new(&mut bench.runner(&["--folded", "/dev/full"], &["echo", "ran"])), 125);
    assert!(run.stdout == "ran\n" && run.stderr.contains("could not write /dev/full: No space left"), "{}", run.stderr);
}

fn hostile_text_stays_text(bench: &Bench) {
    let name = "./a;b\n\x1b[2J";
    std::fs::rename(bench.path(&bench.build("hold")), bench.path(name)).unwrap();
    let mut tracer = bench.runner(&["--folded", "stacks", "--metric", "peak_rss"], &[name, "20"]);
    let run = bench
        .report(Started::new(tracer.arg(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(b"\xff"))), 0);
    assert_eq!(run.report["processes"][0]["command"], serde_json::json!([name, "20", "\u{fffd}"]));
    assert!(!run.stderr.contains("\x1b[2J") && !bench.read("stacks").contains('\x1b'));
    assert_eq!(Flame::parse(&bench.read("stacks")).under(&[r"a,b\n\u{1b}[2J"]), run.value("peak_rss"));
}

fn under_sudo_the_caller_runs_the_command(bench: &Bench) {
    let script = r#"echo $(id -u) $(id -ru) $(id -G) $USER $LOGNAME $HOME $(env | grep -c ^SUDO_)"#;
    let run = bench.report(Started::as_if_sudo(&mut bench.runner(&[], &["sh", "-c", script])), 0);
    let home = nix::unistd::User::from_uid(NOBODY.into()).unwrap().unwrap().dir;
    assert_eq!(run.stdout, format!("{NOBODY} {NOBODY} {NOBODY} nobody nobody {} 0\n", home.display()));
    assert_eq!(bench.path("report.json").metadata().unwrap().uid(), NOBODY);
    assert_eq!(Started::as_if_sudo(&mut bench.tracer(&["run", "--as-root", "--", "id", "-u"])).finish().stdout, "0\n");
    assert!(
        Started::as_if_sudo(&mut bench.tracer(&["run", "--", "no-such-command"]))
            .finish()
            .stderr
            .contains(r#"sudo env "PATH=$PATH""#)
    );
}

fn under_sudo_outputs_have_the_callers_rights(bench: &Bench) {
    bench.write("roots", "private");
    std::os::unix::fs::symlink("roots", bench.path("report.json")).unwrap();
    assert_eq!(Started::as_if_sudo(&mut bench.runner(&[], &["true"])).finish().status, 125);
    assert_eq!(bench.read("roots"), "private");
}

fn figures_and_pids_hold_in_a_pid_namespace(bench: &Bench) {
    let script = format!("echo $$; exec {} 20", bench.build("hold"));
    let inside =
        ["--pid", "--fork", "--mount-proc", "./tracer", "run", "--json", "report.json", "--", "sh", "-c", &script];
    let run = bench.report(Started::new(bench.command("unshare").args(inside)), 0);
    run.mib("peak_anon", 19.7..=21.0).exactly("peak_heap", 20 * MIB);
    assert_eq!(run.processes()[0]["pid"].to_string(), run.stdout.trim());
}

fn an_unwritable_output_fails_before_the_command_starts(bench: &Bench) {
    let run = bench.call(&["run", "--json", "missing/report.json", "--", "echo", "ran"]);
    assert_eq!((run.status, run.stdout.as_str()), (125, ""));
    assert!(run.stderr.contains("cannot write missing/report.json"), "{}", run.stderr);
}

fn no_output_replaces_a_file_of_the_command(bench: &Bench) {
    bench.write("job", "touch ran");
    bench.tool("chmod", &["a+rwx", "job"]);
    let outputs = [
        ("run --record", 125),
        ("fit --json", 2),
        ("gate --max peak_anon=1G --json", 2),
        ("gate --max peak_anon=1G --junit", 2),
    ];
    let path = format!("{}:{}", bench.path("").display(), std::env::var("PATH").unwrap());
    for (flags, status) in outputs {
        for command in ["./job", "job", "sh job", "true --input=./job"] {
            let line = format!("{flags} job -- {command}");
            let run = Started::new(bench.tracer(&line.split(' ').collect::<Vec<_>>()).env("PATH", &path)).finish();
            assert!(run.status == status && run.stderr.contains("its own file"), "{line}: {}", run.stderr);
        }
    }
    assert!(bench.read("job") == "touch ran" && !bench.path("ran").exists());
}

fn bad_usage_is_explained(bench: &Bench) {
    let cases: [(&[&str], i32, &str); 9] = [
        (&["./job", "two words"], 2, "tracer run -- ./job 'two words'"),
        (&["1234"], 2, "tracer attach --pid 1234"),
        (&["attach", "1234"], 2, "tracer attach --pid 1234"),
        (&["attach", "nginx"], 2, "name it with --pid"),
        (&["run", "--memory-limit", "512", "--", "true"], 125, "mind the unit"),
        (&["run", "--metric", "peak_swap", "--", "true"], 125, "peak_swap has no stacks"),
        (&["run", "--json", "same", "--folded", "./same", "--", "true"], 125, "give each its own file"),
        (&["attach", "--pid", "1", "--duration", "5"], 2, "write one like"),
        (&["attach", "--pid", "2147483647"], 125, "there is no process"),
    ];
    for (arguments, status, message) in cases {
        let run = bench.call(arguments);
        assert!(run.status == status && run.stderr.contains(message), "{arguments:?}: {}: {}", run.status, run.stderr);
    }
    assert!(!bench.call(&["atach"]).stderr.contains("tracer run"));
    assert!(bench.call(&["run", "--help"]).stdout.contains("faults"), "--no-heap has a cost");
}

fn the_schema_in_the_docs_is_current(bench: &Bench) {
    let current = bench.call(&["schema"]).stdout == include_str!("../docs/report.schema.json");
    assert!(current, "run: tracer schema > docs/report.schema.json");
}
