//! Six tracers at once, in mixed modes and under abuse, for as long as `cargo xtask soak` says. It runs only in a guest.

mod jobs;
mod machine;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use self::jobs::Job;
use crate::support::*;

const LANES: u64 = 6;

pub fn tests() -> Vec<Test> {
    tests![[Need::Root, Need::Machine("cargo xtask soak", || in_guest() && std::env::var_os(SOAK_PLAN).is_some())] nothing_is_harmed]
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Run(&'static [&'static str]),
    /// One tracer runs another.
    Nested,
    /// A second tracer attaches to the first one's command.
    Overlapping,
    /// To a service that allocates flat out, and that other lanes attach to as well.
    Attach(&'static [&'static str]),
    /// To a cgroup, in which the job starts twice afterwards.
    Follow,
    /// Of that service.
    Inspect,
}

const MODES: [Mode; 12] = [
    Mode::Run(&[]),
    Mode::Run(&[]),
    Mode::Run(&["--no-heap"]),
    Mode::Run(&["--no-hold"]),
    Mode::Run(&["--memory-limit", "1GiB"]),
    Mode::Run(&["--backend", "ptrace"]),
    Mode::Nested,
    Mode::Overlapping,
    Mode::Attach(&["--max-overhead", "100%"]),
    Mode::Attach(&["--max-overhead", "1%"]),
    Mode::Follow,
    Mode::Inspect,
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Abuse {
    None,
    KillTracer,
    /// Shortly after it has been told to end, which is when it removes its probes.
    KillEndingTracer,
    StopTracer,
    StopTarget,
}

const ABUSES: [Abuse; 7] = [
    Abuse::None,
    Abuse::None,
    Abuse::None,
    Abuse::KillTracer,
    Abuse::KillEndingTracer,
    Abuse::StopTracer,
    Abuse::StopTarget,
];

struct Lane<'a> {
    bench: &'a Bench,
    name: String,
    random: Random,
    service: Pid,
    /// Each lane makes its own below this one.
    cgroup: &'a Cgroup,
}

fn nothing_is_harmed(bench: &Bench) {
    let plan = std::env::var(SOAK_PLAN).unwrap();
    let [seconds, seed] = <[&str; 2]>::from(plan.split_once(' ').unwrap()).map(|number| number.parse::<u64>().unwrap());
    let (jobs, cgroup) = (jobs::build(bench), Cgroup::with_memory(bench));
    let before = machine::Before::note();
    let mut service = Started::new(&mut bench.command(bench.build("busy_service")));
    service.hear("ready");
    service.say("\n");
    let (end, is_over) = (Instant::now() + Duration::from_secs(seconds), AtomicBool::new(false));
    let failures: u32 = std::thread::scope(|scope| {
        scope.spawn(|| machine::press_memory_until(&is_over));
        let lane = |index| Lane {
            bench,
            name: format!("lane-{index}"),
            random: Random::new(seed * LANES + index),
            service: service.pid(),
            cgroup: &cgroup,
        };
        let lanes = Vec::from_iter((0..LANES).map(lane).map(|lane| scope.spawn(|| lane.go_on(&jobs, end))));
        let failures = lanes.into_iter().map(|lane| lane.join().unwrap()).sum();
        is_over.store(true, Ordering::Relaxed);
        failures
    });
    before.assert_nothing_is_left();
    assert!(!has_breakpoints(service.pid()));
    service.say("\n");
    service.hear("grown");
    assert_eq!((service.finish().status, failures), (0, 0));
}

impl Lane<'_> {
    /// Returns how many rounds have failed.
    fn go_on(mut self, jobs: &[Job], end: Instant) -> u32 {
        let mut failures = 0;
        while Instant::now() < end {
            let (mode, abuse, job) = (*self.random.pick(&MODES), *self.random.pick(&ABUSES), self.random.pick(jobs));
            let started = Instant::now();
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| match mode {
                Mode::Attach(flags) => self.attach(flags, abuse),
                Mode::Follow => self.follow(abuse, job),
                Mode::Inspect => self.inspect(abuse),
                _ => self.run(mode, abuse, job),
            }));
            failures += u32::from(outcome.is_err());
            let target = if matches!(mode, Mode::Attach(_) | Mode::Inspect) { "the service" } else { job.name };
            println!(
                "soak: {target}, {mode:?}, {abuse:?}, {:.0?}: {}",
                started.elapsed(),
                outcome.unwrap_or("FAILED".into())
            );
        }
        failures
    }

    fn pause(&mut self, most_ms: u64) {
        std::thread::sleep(Duration::from_millis(self.random.below(most_ms)));
    }

    /// Returns whether tracer is dead.
    fn abuse(&mut self, abuse: Abuse, tracer: &Started, target: Pid) -> bool {
        self.pause(if abuse == Abuse::KillEndingTracer { 400 } else { 4000 });
        let victim = if abuse == Abuse::StopTarget { target } else { tracer.pid() };
        match abuse {
            Abuse::None => {}
            Abuse::KillTracer | Abuse::KillEndingTracer => tracer.signal(Signal::SIGKILL),
            Abuse::StopTracer | Abuse::StopTarget => {
                kill(victim, Signal::SIGSTOP).unwrap();
                self.pause(2000);
                kill(victim, Signal::SIGCONT).unwrap();
            }
        }
        matches!(abuse, Abuse::KillTracer | Abuse::KillEndingTracer)
    }

    fn attached(&self, pid: Pid, flags: &[&str], report: &str) -> Started {
        let mut tracer =
            Started::new(self.bench.tracer(&["attach", "--pid", &pid.to_string(), "--json", report]).args(flags));
        tracer.hear_on_stderr("attached to");
        tracer
    }

    fn attach(&mut self, flags: &[&str], abuse: Abuse) -> String {
        let report = format!("{}.json", self.name);
        let tracer = self.attached(self.service, flags, &report);
        if abuse == Abuse::KillEndingTracer {
            tracer.signal(Signal::SIGINT);
        }
        if self.abuse(abuse, &tracer, self.service) {
            tracer.finish();
            return "killed".into();
        }
        tracer.signal(Signal::SIGINT);
        jobs::SERVICE.check(&self.bench.report_in(&report, tracer, 0))
    }

    fn follow(&mut self, abuse: Abuse, job: &Job) -> String {
        let (report, cgroup) = (format!("{}.json", self.name), self.cgroup.child(&self.name));
        let attach = ["attach", "--follow", "--cgroup", cgroup.folder.to_str().unwrap(), "--json", &report];
        let mut tracer = Started::new(&mut self.bench.tracer(&attach));
        tracer.hear_on_stderr("attached to");
        let script = format!("read go; {} > /dev/null && read end", job.command);
        let mut is_dead = false;
        for abuse in [Abuse::None, abuse] {
            let mut shell = cgroup.start(self.bench, &["sh", "-c", &script]);
            shell.say("\n");
            is_dead = self.abuse(abuse, &tracer, shell.pid());
            shell.say("\n");
            assert_eq!(shell.finish().status, 0);
        }
        if is_dead {
            tracer.finish();
            return "killed".into();
        }
        tracer.signal(Signal::SIGINT);
        job.check_peaks(&self.bench.report_in(&report, tracer, 0))
    }

    fn inspect(&mut self, abuse: Abuse) -> String {
        let (report, pid) = (format!("{}.json", self.name), self.service.to_string());
        let tracer = Started::new(&mut self.bench.tracer(&["inspect", "--hurry", "--pid", &pid, "--json", &report]));
        if self.abuse(abuse, &tracer, self.service) {
            tracer.finish();
            return "killed".into();
        }
        let run = self.bench.report_in(&report, tracer, 0);
        let process = &run.processes()[0];
        let sum: u64 = process["parts"].as_object().unwrap().values().map(|bytes| bytes.as_u64().unwrap()).sum();
        assert!(process["anonymous_bytes"] == sum && sum < MIB, "{process}");
        "its parts add up".into()
    }

    /// The shell outlasts the abuse, so that its pid stays its own, and tells the job's status even if tracer cannot.
    fn run(&mut self, mode: Mode, abuse: Abuse, job: &Job) -> String {
        let [report, other] = ["", "-other"].map(|suffix| format!("{}{suffix}.json", self.name));
        let script =
            format!(r#"echo "pid $$"; read go; {} > /dev/null; echo "status $?"; read end; true"#, job.command);
        let flags = match mode {
            Mode::Run(flags) => flags,
            _ => &[],
        };
        let inner: &[&str] = if mode == Mode::Nested { &["./tracer", "run", "--json", &other, "--"] } else { &[] };
        let words = [&["run", "--json", &report], flags, &["--"], inner, &["sh", "-c", &script]].concat();
        let mut tracer = Started::new(&mut self.bench.tracer(&words));
        let shell = Pid::from_raw(tracer.hear("pid ")[4..].parse().unwrap());
        let second = (mode == Mode::Overlapping).then(|| self.attached(shell, &[], &other));
        tracer.say("\n");
        let mut is_dead = abuse != Abuse::KillEndingTracer && self.abuse(abuse, &tracer, shell);
        assert_eq!(tracer.hear("status "), "status 0");
        tracer.say("\n");
        is_dead |= abuse == Abuse::KillEndingTracer && self.abuse(abuse, &tracer, shell);
        let second = second.map(|second| job.check(&self.bench.report_in(&other, second, 0)));
        if is_dead {
            tracer.finish();
            return second.unwrap_or("killed".into());
        }
        let outer = self.bench.report_in(&report, tracer, 0);
        let inner = || Run { report: serde_json::from_str(&self.bench.read(&other)).unwrap(), ..Run::default() };
        job.check(&if mode == Mode::Nested { inner() } else { outer })
    }
}
