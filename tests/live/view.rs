//! `attach --live`.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;

use nix::sys::signal::{Signal, kill};
use nix::sys::termios::{FlowArg, Termios, tcflow, tcgetattr};
use nix::unistd::Pid;

use super::tmux::Tmux;
use super::{fetch, grow, ready, series, service, start_attach};
use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [] without_a_terminal_it_is_bad_usage;
        [Need::Root, Need::Installed("tmux")] each_key_works, a_leak_comes_to_the_top, any_size_is_usable,
            every_ending_restores_the_terminal, job_control_works, a_stalled_terminal_stalls_nothing_else,
            a_hangup_leaves_the_report;
    ]
}

const FOOTER: &str = "q quit";

/// Starts the view, and returns tracer's pid. When tracer stops or ends, the shell prints `status N`.
fn watch(bench: &Bench, tmux: &mut Tmux, target: &Started, flags: &str) -> Pid {
    bench.write("watch", format!("echo $$ > pid; exec ./tracer attach --live --pid {} {flags}", target.pid()));
    tmux.type_line("printf '\\033[H\\033[2J'; sh watch; echo status $?");
    tmux.shows(FOOTER);
    Pid::from_raw(bench.read("pid").trim().parse().unwrap())
}

fn terminal(tmux: &Tmux) -> File {
    File::options().read(true).custom_flags(libc::O_NOCTTY).open(tmux.ask("pane_tty")).unwrap()
}

#[track_caller]
fn assert_restored(tmux: &Tmux, modes: &Termios) {
    assert_eq!([tmux.ask("alternate_on"), tmux.ask("cursor_flag")], ["0", "1"]);
    assert_eq!(&tcgetattr(terminal(tmux)).unwrap(), modes);
}

fn without_a_terminal_it_is_bad_usage(bench: &Bench) {
    let service = service(bench);
    let done = start_attach(bench, service.pid(), &["--live"]).finish();
    assert!(done.status == 2 && done.stderr.contains("needs a terminal") && done.stdout.is_empty(), "{}", done.stderr);
}

fn each_key_works(bench: &Bench) {
    let (mut service, mut tmux) = (service(bench), Tmux::start(bench));
    watch(bench, &mut tmux, &service, "--verbose");
    grow(&mut service);
    let screen = tmux.shows("32.0 MiB  grow (service.c:");
    for part in ["heap 32.0 MiB", "█ anonymous 96.", "████", "Processes: 1", &service.pid().to_string()] {
        assert!(screen.contains(part) && screen.starts_with("tracer: "), "{part} in {screen}");
    }
    tmux.press(&["Tab", "Down", "Enter"]);
    let screen = tmux.shows("Stack in service");
    assert!(screen.contains("footprint 32.0 MiB") && screen.contains("programs/service.c:"), "{screen}");
    tmux.press(&["Left", "f"]);
    tmux.until(|screen| screen.contains("file-backed") && screen.contains("[file /"));
    tmux.press(&["f", "b"]);
    tmux.until(|screen| !screen.contains("[file /") && screen.contains("Largest sites, by first touch"));
    tmux.press(&["?"]);
    tmux.shows("Save a report");
    tmux.press(&["Escape"]);
    tmux.shows("Largest sites");
    tmux.press(&["s", "w", "NPage", "NPage", "NPage"]);
    tmux.until(|screen| screen.contains("Warnings and messages") && screen.contains("tracer: saved ./tracer-"));
    tmux.press(&["q"]);
    tmux.shows("status 0");
    let printed = tmux.call(&["capture-pane", "-p", "-J", "-S", "-"]);
    let stem = printed.split_once("tracer: saved ").unwrap().1.split_once(".{").unwrap().0;
    assert!(bench.path(&format!("{stem}.html")).exists() && printed.contains("peak_footprint"), "{printed}");
}

fn a_leak_comes_to_the_top(bench: &Bench) {
    let (mut target, mut tmux) = (ready(bench, &[&bench.build("leak"), "heap"]), Tmux::start(bench));
    watch(bench, &mut tmux, &target, "--listen 0 --max-overhead 1% 2> log");
    target.say("\n");
    let is_first = |screen: &str| screen.lines().any(|line| line.starts_with("> ") && line.contains("lose (leak.c:"));
    tmux.until(|screen| screen.contains("possible leak") && is_first(screen) && screen.contains("no longer traced"));
    tmux.press(&["w"]);
    tmux.shows("so heap figures end at");
    let log = bench.read("log");
    let metrics = fetch(log.split_once("http://").unwrap().1.lines().next().unwrap(), "/metrics");
    let rates =
        metrics.lines().filter(|line| line.starts_with("tracer_leak_bytes_per_second{") && line.contains("lose ("));
    assert_mib(&metrics, rates.map(|line| series(line, "")).sum(), 0.5..=1.5);
}

fn any_size_is_usable(bench: &Bench) {
    let (service, mut tmux) = (service(bench), Tmux::start(bench));
    watch(bench, &mut tmux, &service, "");
    let resize = |tmux: &Tmux, width, height| tmux.call(&["resize-window", "-x", width, "-y", height]);
    resize(&tmux, "40", "8");
    tmux.press(&["Tab", "Tab"]);
    tmux.until(|screen| screen.contains("Processes: 1") && !screen.contains("sites") && screen.contains(FOOTER));
    for (width, height) in [("1", "1"), ("5", "30"), ("12", "3")] {
        resize(&tmux, width, height);
        tmux.press(&["Enter", "Down", "?", "?", "C-l"]);
    }
    tmux.shows("? help");
    resize(&tmux, "150", "50");
    tmux.until(|screen| {
        screen.contains("Largest sites") && screen.lines().nth(49).is_some_and(|line| line.contains(FOOTER))
    });
}

fn every_ending_restores_the_terminal(bench: &Bench) {
    let (service, mut tmux) = (service(bench), Tmux::start(bench));
    let modes = tcgetattr(terminal(&tmux)).unwrap();
    let mut ends = |flags: &str, last_words: &str, end: &dyn Fn(&Tmux, Pid)| {
        let tracer = watch(bench, &mut tmux, &service, flags);
        assert!(tcgetattr(terminal(&tmux)).unwrap() != modes);
        end(&tmux, tracer);
        tmux.until(|screen| screen.contains(last_words) && !screen.contains(FOOTER));
        assert_restored(&tmux, &modes);
    };
    ends("", "\nstatus 0", &|tmux, _| tmux.press(&["C-c"]));
    ends("--json /dev/full", "\nstatus 125", &|tmux, _| tmux.press(&["q"]));
    for signal in [Signal::SIGTERM, Signal::SIGHUP] {
        ends("", "\nstatus 0", &|_, tracer| kill(tracer, signal).unwrap());
    }
    ends("", "\nstatus 0", &|_, _| service.signal(Signal::SIGKILL));
}

fn job_control_works(bench: &Bench) {
    let (mut service, mut tmux) = (service(bench), Tmux::start(bench));
    let modes = tcgetattr(terminal(&tmux)).unwrap();
    watch(bench, &mut tmux, &service, "--listen 0 2> log");
    let address = bench.read("log").split_once("http://").unwrap().1.lines().next().unwrap().to_owned();
    tmux.press(&["C-z"]);
    tmux.shows("\nstatus 148");
    assert_restored(&tmux, &modes);
    tmux.type_line("bg");
    grow(&mut service);
    assert_eq!(series(&fetch(&address, "/metrics"), "tracer_heap_bytes "), 32 * MIB);
    assert_restored(&tmux, &modes);
    tmux.type_line("fg; echo status $?");
    tmux.shows("heap 32.0 MiB");
    tmux.press(&["q"]);
    tmux.shows("\nstatus 0");
    assert_restored(&tmux, &modes);
}

fn a_stalled_terminal_stalls_nothing_else(bench: &Bench) {
    let (mut service, mut tmux) = (service(bench), Tmux::start(bench));
    bench.tool("mkfifo", &["pipe"]);
    let reader = Started::new(bench.command("cat").arg("pipe"));
    let tracer = watch(bench, &mut tmux, &service, "--listen 0 --verbose --json pipe");
    tmux.press(&["w"]);
    let address = tmux.shows("http://").split_once("http://").unwrap().1.lines().next().unwrap().to_owned();
    tcflow(terminal(&tmux), FlowArg::TCOOFF).unwrap();
    tmux.press(&["?"]);
    grow(&mut service);
    assert_eq!(series(&fetch(&address, "/metrics"), "tracer_heap_bytes "), 32 * MIB);
    kill(tracer, Signal::SIGTERM).unwrap();
    assert!(reader.finish().stdout.contains("tracer-report"));
    tcflow(terminal(&tmux), FlowArg::TCOON).unwrap();
    tmux.shows("\nstatus 0");
}

fn a_hangup_leaves_the_report(bench: &Bench) {
    let (service, mut tmux) = (service(bench), Tmux::start(bench));
    bench.tool("mkfifo", &["pipe"]);
    let reader = Started::new(bench.command("cat").arg("pipe"));
    watch(bench, &mut tmux, &service, "--json pipe");
    drop(tmux);
    assert!(reader.finish().stdout.contains("tracer-report"));
}
