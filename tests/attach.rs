//! `tracer attach`.

use std::os::unix::fs::FileExt;

use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};

use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [Need::Root] earlier_memory_counts_and_later_calls_have_stacks, detaching_restores_the_code, existing_children_are_included,
            earlier_memory_is_named_by_its_mapping, probes_that_cost_too_much_are_removed, probes_stay_without_a_budget,
            return_probes_are_declined_where_they_could_kill, pages_that_were_shared_before_count_once,
            what_is_freed_after_the_attach_is_slack, a_lease_on_shared_memory_is_not_broken;
        [Need::AnyBackend, ATTACH_ALLOWED] it_ends_with_the_process, a_stopped_process_stays_stopped, no_peak_comes_from_a_half_made_start;
    ]
}

fn service(bench: &Bench) -> Started {
    ready(bench, "service")
}

fn ready(bench: &Bench, program: &str) -> Started {
    let mut service = Started::new(&mut bench.command(bench.path(&bench.build(program))));
    service.hear("ready");
    service
}

fn attach(bench: &Bench, target: &Started, flags: &[&str]) -> Started {
    let pid = target.pid().to_string();
    let mut tracer =
        Started::new(&mut bench.tracer(&[&["attach", "--pid", &pid, "--json", "report.json"], flags].concat()));
    tracer.hear_on_stderr(&format!("tracer: attached to {pid}"));
    tracer
}

fn earlier_memory_counts_and_later_calls_have_stacks(bench: &Bench) {
    let mut service = service(bench);
    std::fs::remove_file(bench.path("service")).unwrap();
    let tracer = attach(bench, &service, &["--folded", "stacks"]);
    service.say("\n");
    service.hear("grown");
    tracer.signal(Signal::SIGINT);
    let run = bench.report(tracer, 0);
    run.mib("peak_anon", 95.5..=97.0)
        .mib("peak_virtual_anon", 96.0..=97.5)
        .exactly("heap_allocations", 32)
        .exactly("heap_unfreed", 32 * MIB);
    assert!(run.report["exit"]["code"].is_null());
    Flame::parse(&bench.read("stacks")).mib(&["main", "grow"], 31.5..=32.0).mib(&["[before attach]"], 63.5..=65.0);
    assert_eq!(service.finish().status, 0);
}

/// Attaches while the target grows.
fn watch_growth(bench: &Bench, mut target: Started, tracer: Started) -> (Run, Flame) {
    target.say("\n");
    target.hear("grown");
    tracer.signal(Signal::SIGINT);
    (bench.report(tracer, 0), Flame::parse(&bench.read("stacks")))
}

fn pages_that_were_shared_before_count_once(bench: &Bench) {
    for without in ["", "charges"] {
        let server = ready(bench, "prefork");
        let flags = ["--json=report.json", "--folded=stacks", "--metric=end_footprint", "--no-heap"];
        let mut command = bench.tracer(&[&["attach", "--pid", &server.pid().to_string()], &flags[..]].concat());
        let mut tracer = Started::new(command.env("TRACER_WITHOUT", without));
        tracer.hear_on_stderr("tracer: attached to");
        let (run, flame) = watch_growth(bench, server, tracer);
        run.mib("peak_footprint", 83.7..=86.5).mib("end_footprint", 83.7..=86.5);
        flame
            .mib(&["[before attach]", "[anonymous mapping of 40.0 MiB]"], 39.8..=40.1)
            .mib(&["[inherited]"], 0.0..=0.0);
        flame.mib(&["rewrite", "[copy on write]"], 11.9..=12.1).mib(&["[shared memory]"], 32.0..=32.0);
        flame.mib(&["[before attach]", "[shared memory]"], 24.0..=24.0).mib(&["fill", "[shared memory]"], 8.0..=8.0);
    }
}

fn no_peak_comes_from_a_half_made_start(bench: &Bench) {
    let server = ready(bench, "prefork");
    let run = bench.report(attach(bench, &server, &["--duration=50ms", "--report-above=70MiB"]), 0);
    assert!(!run.stderr.contains("saved"), "{}", run.stderr);
    // Only root can measure shared memory that nobody has mapped.
    if nix::unistd::geteuid().is_root() {
        run.mib("peak_footprint", 63.7..=67.0);
    } else {
        assert_eq!(run.mib("peak_footprint", 39.7..=43.0).quality("peak_footprint"), "incomplete");
    }
    for process in run.processes() {
        let own_peak = &process["metrics"]["peak_footprint"]["value"];
        assert!(process["share_at_peak_bytes"].as_u64().unwrap() <= own_peak.as_u64().unwrap(), "{process}");
    }
}

fn what_is_freed_after_the_attach_is_slack(bench: &Bench) {
    let target = ready(bench, "arena");
    let tracer = attach(bench, &target, &["--heap", "--folded=stacks", "--metric=end_anon"]);
    let (_, flame) = watch_growth(bench, target, tracer);
    flame.mib(&["[allocator slack]"], 23.2..=23.8).mib(&["[before attach]"], 0.0..=0.5);
}

fn a_lease_on_shared_memory_is_not_broken(bench: &Bench) {
    let path = tempfile::NamedTempFile::new_in("/dev/shm").unwrap().into_temp_path();
    let mut holder = Started::new(bench.command(bench.build("leased")).arg(&path));
    holder.hear("ready");
    bench.report(attach(bench, &holder, &["--duration=1ms"]), 0).mib("peak_footprint", 8.0..=9.0);
    assert_eq!(holder.finish().status, 0);
}

fn libc_code(target: &Started) -> Vec<u8> {
    let process = procfs::process::Process::new(target.pid().as_raw()).unwrap();
    let is_code = |map: &procfs::process::MemoryMap| {
        map.perms.as_str() == "r-xp" && format!("{:?}", map.pathname).contains("libc.so")
    };
    let (start, end) = process.maps().unwrap().into_iter().find(is_code).unwrap().address;
    let mut code = vec![0; (end - start) as usize];
    process.mem().unwrap().read_exact_at(&mut code, start).unwrap();
    code
}

fn detaching_restores_the_code(bench: &Bench) {
    let service = service(bench);
    let original = libc_code(&service);
    for ending in [Signal::SIGTERM, Signal::SIGKILL] {
        let tracer = attach(bench, &service, &[]);
        assert!(libc_code(&service) != original);
        if ending == Signal::SIGKILL {
            tracer.kill_with_probes();
        } else {
            tracer.signal(ending);
            tracer.finish();
        }
        assert!(libc_code(&service) == original, "breakpoints remain after {ending}");
    }
    assert_eq!(service.finish().stdout, "grown\n");
}

fn it_ends_with_the_process(bench: &Bench) {
    let service = service(bench);
    let tracer = attach(bench, &service, &[]);
    service.finish();
    let run = bench.report(tracer, 0);
    assert_eq!((&run.report["exit"]["code"], run.quality("peak_virtual")), (&0.into(), "exact"));
}

fn a_stopped_process_stays_stopped(bench: &Bench) {
    let mut service = service(bench);
    service.suspend();
    // It would grow if it ran.
    service.say("\n");
    bench.report(attach(bench, &service, &["--duration", "10ms"]), 0).mib("peak_anon", 63.7..=65.0);
    // Its state in /proc can be `R` for now, since a detach wakes it for the way back into its stop.
    let continued = || waitpid(service.pid(), Some(WaitPidFlag::WCONTINUED | WaitPidFlag::WNOHANG)).unwrap();
    assert_eq!(continued(), WaitStatus::StillAlive);
    service.signal(Signal::SIGCONT);
    assert_eq!(continued(), WaitStatus::Continued(service.pid()));
    service.hear("grown");
}

fn existing_children_are_included(bench: &Bench) {
    let mut shell = Started::new(bench.command("sh").args(["-c", &format!("{}; echo over", bench.build("service"))]));
    shell.hear("ready");
    let tracer = attach(bench, &shell, &[]);
    shell.finish();
    let run = bench.report(tracer, 0);
    run.mib("peak_footprint", 95.5..=98.0);
    let child = &run.processes()[1];
    assert_eq!((&child["parent_id"], &child["metrics"]["peak_heap"]["value"]), (&0.into(), &(32 * MIB).into()));
}

fn earlier_memory_is_named_by_its_mapping(bench: &Bench) {
    let _data = bench.cached_data(12);
    let mut service = Started::new(&mut bench.command(bench.build("settled")));
    service.hear("ready");
    let tracer = attach(bench, &service, &["--folded", "stacks", "--metric", "peak_rss"]);
    service.say("\n");
    service.hear("grown");
    tracer.signal(Signal::SIGINT);
    let scaled_down = bench.report(tracer, 0).mib("peak_anon", 82.0..=83.0).rss_scaled_down();
    let (flame, data) = (Flame::parse(&bench.read("stacks")), bench.path("data"));
    let earlier = |mapping: &str, range| flame.mib(&["[before attach]", mapping], range);
    earlier("[heap]", 8.0..=8.2);
    earlier("[anonymous mapping of 4.0 MiB]", 3.9..=4.0);
    earlier("[anonymous mapping of 1.0 GiB]", 16.0..=16.0);
    earlier("[anonymous mapping of 32.0 MiB]", 0.0..=0.0);
    earlier(&format!("[data of {}]", data.display()), 6.0..=6.0);
    earlier(&format!("[file {}]", data.display()), 12.0 - scaled_down..=12.0);
    flame.mib(&["main", "later"], 48.0..=48.0).mib(&["[unattributed]"], 0.0..=0.3);
}

fn probes_that_cost_too_much_are_removed(bench: &Bench) {
    let mut service = Started::new(&mut bench.command(bench.build("busy_service")));
    service.hear("ready");
    let original = libc_code(&service);
    let mut tracer = attach(bench, &service, &[ROOMY_BUFFER, "--folded", "stacks", "--verbose"]);
    service.say("\n");
    tracer.hear_on_stderr("more than 10% of the target's time");
    tracer.hear_on_stderr("every probe is gone");
    assert!(libc_code(&service) == original);
    service.say("\n");
    service.hear("grown");
    tracer.signal(Signal::SIGINT);
    let run = bench.report(tracer, 0);
    run.mib("peak_anon", 32.0..=33.0);
    assert_eq!((run.quality("peak_heap"), run.quality("peak_anon")), ("incomplete", run.quality("peak_rss")));
    assert!(run.warns("--max-overhead") && run.report["settings"]["blame"] == "touch");
    Flame::parse(&bench.read("stacks")).mib(&["main", "grow"], 31.5..=32.5);
}

fn probes_stay_without_a_budget(bench: &Bench) {
    let mut service = Started::new(&mut bench.command(bench.build("flood")));
    service.hear("ready");
    let tracer = attach(bench, &service, &[ROOMY_BUFFER, "--max-overhead", "100%"]);
    service.finish();
    bench.report(tracer, 0).beside_mappings("heap_allocations", 100_000);
    for (budget, fix) in [("0%", "--no-heap"), ("10", "like 5%"), ("101%", "100%")] {
        let run = bench.call(&["attach", "--pid", "1", "--max-overhead", budget]);
        assert!(run.status == 2 && run.stderr.contains(fix), "{budget}: {}", run.stderr);
    }
}

fn return_probes_are_declined_where_they_could_kill(bench: &Bench) {
    let mut service = Started::new(bench.command(bench.build("filtered")).arg(bench.build("service")));
    service.hear("ready");
    let (original, pid) = (libc_code(&service), service.pid().to_string());
    let mut command = bench.tracer(&["attach", "--pid", &pid, "--json", "report.json"]);
    let mut tracer = Started::new(command.env("TRACER_WITHOUT", "safe-returns"));
    tracer.hear_on_stderr("tracer: attached to");
    assert!(libc_code(&service) == original);
    assert_eq!(service.finish().status, 0);
    let run = bench.report(tracer, 0);
    run.mib("peak_anon", 95.5..=97.0);
    assert!(run.quality("peak_heap") == "incomplete" && run.report["metrics"].to_string().contains("seccomp"));
}
