//! `--container` and `--unit`, on cgroups that are named as engines name them. `recipes.rs` has the real ones.

use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;

use nix::sys::signal::Signal;

use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [Need::Root] a_containers_name_is_followed_to_its_successor, a_container_is_found_by_its_id_alone,
            a_unit_is_found_without_its_manager, a_start_begins_after_the_runtimes_set_up,
            a_newcomer_is_found_whatever_it_calls_itself;
        [] what_is_not_found_gets_advice;
    ]
}

/// A cgroup inside `parent` whose name has a new id, and the id.
fn container(parent: &Cgroup, number: u8) -> (Cgroup, String) {
    let unique = String::from_iter(parent.name.bytes().rev().take(6).map(|byte| format!("{byte:02x}")));
    let id = format!("{number:02x}{unique:0<62}");
    (parent.child(&format!("docker-{id}.scope")), id)
}

/// tracer, with a `PATH` on which `docker` answers with the file `answer`, if there is one.
fn attach(bench: &Bench, flags: &[&str]) -> Started {
    if std::fs::create_dir(bench.path("bin")).is_ok() {
        // The shell takes the first argument, `container`, for its script.
        symlink("/bin/sh", bench.path("bin/docker")).unwrap();
        bench.write("container", "read -r said 2> /dev/null < answer && echo $said || echo No such container >&2");
    }
    let mut tracer = bench.tracer(&[&["attach", "--json", "report.json"], flags].concat());
    Started::new(tracer.env("PATH", bench.path("bin")))
}

fn a_containers_name_is_followed_to_its_successor(bench: &Bench) {
    let (parent, program) = (Cgroup::with_memory(bench), bench.build("service"));
    let mut tracer = attach(bench, &["--container", "web", "--follow", "--no-heap"]);
    tracer.hear_on_stderr("docker says: No such container");
    tracer.hear_on_stderr("attached to container web");
    let (bystander, _) = container(&parent, 0);
    let _other = bystander.start(bench, &[&program]);
    for number in 1..=2 {
        let (cgroup, id) = container(&parent, number);
        cgroup.remove();
        bench.write("answer", format!("{id} running\n"));
        cgroup.make();
        let mut service = cgroup.start(bench, &[&program]);
        service.hear("ready");
        tracer.hear_on_stderr(&format!("start {number} has begun"));
        service.finish();
        tracer.hear_on_stderr(&format!("start {number} has ended"));
    }
    tracer.signal(Signal::SIGINT);
    let run = bench.report(tracer, 0);
    let starts = run.report["starts"].as_array().unwrap();
    assert_eq!((starts.len(), &run.report["command"]), (2, &serde_json::json!(["container", "web"])));
    for start in starts {
        assert_mib("a start", start["peak_footprint_bytes"].as_u64().unwrap(), 95.5..=98.0);
    }
}

fn a_container_is_found_by_its_id_alone(bench: &Bench) {
    let (parent, program) = (Cgroup::with_memory(bench), bench.build("service"));
    let (cgroup, id) = container(&parent, 1);
    // Page cache that has been used only once is no part of the working set.
    // It is written from the cgroup itself, whose statistics can be late with what happens in `inner`.
    let script =
        format!("echo 0 > {}/cgroup.procs; head -c 32M /dev/zero > data; exec {program}", cgroup.folder.display());
    let mut service = Started::new(bench.command("sh").args(["-c", &script]));
    service.hear("ready");
    let slack = 1.0 + cgroup_lag_bytes() as f64 / MIB as f64;
    for name in [format!("containerd://{id}"), id[..14].to_uppercase()] {
        let before = cgroup.usage_and_inactive_cache();
        let run = bench.report(attach(bench, &["--container", &name, "--duration=1ms"]), 0);
        let after = cgroup.usage_and_inactive_cache();
        let [usage, inactive] = [0, 1].map(|at| before[at].min(after[at]) - slack..=before[at].max(after[at]) + slack);
        let bytes = |name: &str| run.report["cgroup"][name].as_u64().unwrap();
        run.mib("peak_footprint", 63.7..=66.0);
        assert_mib("the usage", bytes("usage_bytes"), usage);
        assert_mib("what is not in the working set", bytes("usage_bytes") - bytes("working_set_bytes"), inactive);
        assert!(run.stderr.contains("as docker stats and kubectl top show it"), "{}", run.stderr);
    }
}

fn a_unit_is_found_without_its_manager(bench: &Bench) {
    let parent = Cgroup::with_memory(bench);
    let name = parent.name.rsplit('/').next().unwrap();
    let cgroup = parent.child(&format!("{name}.service"));
    let mut service = cgroup.start(bench, &[&bench.build("service")]);
    service.hear("ready");
    bench.report(attach(bench, &["--unit", name, "--duration=1ms"]), 0).mib("peak_footprint", 63.7..=66.0);
}

fn a_start_begins_after_the_runtimes_set_up(bench: &Bench) {
    let (cgroup, program) = (Cgroup::with_memory(bench), bench.build("service"));
    let tracer = cgroup.attach(bench, &["--follow", "--no-heap"]);
    let mut runc = bench.command(bench.build("runc"));
    let mut service =
        Started::new(runc.arg("init").env("PROGRAM", program).env("PROCS", cgroup.folder.join("inner/cgroup.procs")));
    service.hear("ready");
    service.finish();
    tracer.signal(Signal::SIGINT);
    let run = bench.report(tracer, 0);
    assert!(run.processes().len() == 1 && run.report["starts"][0]["program"] == "service", "{}", run.stderr);
}

/// systemd's children are not traced until their `exec`, and Squid's workers have titles like theirs.
fn a_newcomer_is_found_whatever_it_calls_itself(bench: &Bench) {
    let cgroup = Cgroup::with_memory(bench);
    let mut tracer = cgroup.attach(bench, &["--follow", "--no-heap"]);
    let mut service = Started::new(bench.command(bench.build("service")).arg0("(squid-1)"));
    service.hear("ready");
    std::fs::write(cgroup.folder.join("inner/cgroup.procs"), service.pid().to_string()).unwrap();
    tracer.hear_on_stderr("start 1 has begun");
    tracer.signal(Signal::SIGINT);
    bench.report(tracer, 0).mib("peak_footprint", 63.7..=66.0);
}

fn what_is_not_found_gets_advice(bench: &Bench) {
    bench.write("answer", format!("{} exited\n", "f".repeat(64)));
    for (flags, advice) in [
        (["--container", "web"], "docker lists it as exited); check the name, or attach with --follow"),
        (["--container", " "], "`docker ps` lists them"),
        (["--unit", "../web"], "a path goes to --cgroup"),
        (["--unit", "no-such-thing"], "there is no unit no-such-thing.service; `systemctl list-units`"),
    ] {
        let run = attach(bench, &flags).finish();
        assert!(run.status == 125 && run.stderr.contains(advice), "{}", run.stderr);
    }
}
