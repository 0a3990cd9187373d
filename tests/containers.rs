//! `attach` to a cgroup, and across namespaces.

use std::process::Command;

use nix::sys::signal::Signal;

use crate::support::*;

const UNIFIED: Need = Need::Machine("cgroup v2", || own_cgroup("cgroup2").is_some());
const LEGACY: Need = Need::Machine("cgroup v1", || own_cgroup("cgroup").is_some());
const UNSHARE: Need = Need::Installed("unshare");

pub fn tests() -> Vec<Test> {
    tests![
        [Need::Root, UNIFIED] a_cgroup_is_traced_whole, a_process_that_is_moved_in_is_found, a_bad_cgroup_is_refused;
        [Need::Root, LEGACY] a_cgroup_of_version_1_is_traced_whole;
        [Need::Root, UNSHARE] a_container_with_its_own_replaced_files_has_names, tracer_may_be_inside_the_container;
    ]
}

fn attached(command: &mut Command) -> Started {
    let mut tracer = Started::new(command);
    tracer.hear_on_stderr("tracer: attached to");
    tracer
}

fn ready(mut service: Started) -> Started {
    service.hear("ready");
    service
}

fn grow(service: &mut Started) {
    service.say("\n");
    service.hear("grown");
}

fn a_cgroup_is_traced_whole(bench: &Bench) {
    trace_whole(bench, &Cgroup::new(bench, "cgroup2"));
}

fn a_cgroup_of_version_1_is_traced_whole(bench: &Bench) {
    trace_whole(bench, &Cgroup::new(bench, "cgroup"));
}

/// Two processes that are not related, one that comes and goes after the first has ended, and a bystander.
fn trace_whole(bench: &Bench, cgroup: &Cgroup) {
    let (service, spike) = (bench.build("service"), bench.build("spike"));
    bench.data(160);
    let [first, mut second] = [(); 2].map(|()| ready(cgroup.start(bench, &[&service])));
    let mut bystander = ready(Started::new(&mut bench.command(&service)));
    let tracer = attached(&mut bench.tracer(&["attach", "--cgroup", &cgroup.name, "--json", "report.json"]));
    grow(&mut bystander);
    first.signal(Signal::SIGTERM);
    first.finish();
    grow(&mut second);
    assert_eq!(cgroup.start(bench, &[&spike]).finish().status, 0);
    second.finish();
    let run = bench.report(tracer, 0);
    run.mib("peak_anon", 223.5..=226.0).mib("peak_footprint", 223.5..=227.0);
    let pids: Vec<_> = run.processes().iter().map(|process| process["pid"].as_i64().unwrap() as i32).collect();
    assert!(!pids.contains(&bystander.pid().as_raw()));
    assert_eq!(run.processes().last().unwrap()["command"][0], spike);
    assert!(run.report["exit"]["signal"].is_null(), "the first process's end was taken for the cgroup's");
}

fn a_process_that_is_moved_in_is_found(bench: &Bench) {
    let (cgroup, service) = (Cgroup::new(bench, "cgroup2"), bench.build("service"));
    let _first = ready(cgroup.start(bench, &[&service]));
    let mut tracer = cgroup.attach(bench, &["--verbose"]);
    let mut moved = ready(Started::new(&mut bench.command(&service)));
    std::fs::write(cgroup.folder.join("inner/cgroup.procs"), moved.pid().to_string()).unwrap();
    tracer.hear_on_stderr(&format!("functions in process {}", moved.pid()));
    grow(&mut moved);
    tracer.signal(Signal::SIGINT);
    let run = bench.report(tracer, 0);
    run.mib("peak_anon", 159.5..=162.0);
    assert_eq!((run.value("peak_heap"), run.quality("peak_anon")), (32 * MIB, "approximate"));
}

fn a_bad_cgroup_is_refused(bench: &Bench) {
    let empty = Cgroup::new(bench, "cgroup2");
    let mut cases = vec![(empty.name.as_str(), "add --follow"), ("/etc", "is no cgroup")];
    // In a container the mount is the container's own cgroup.
    let (mount, _) = own_cgroup("cgroup2").unwrap();
    cases.extend((!mount.join("cgroup.type").exists()).then_some((mount.to_str().unwrap(), "every process")));
    for (path, cause) in cases {
        let run = bench.call(&["attach", "--cgroup", path, "--duration", "1ms"]);
        assert!(run.status == 125 && run.stderr.contains(cause), "{path}: {}", run.stderr);
    }
    assert_eq!(bench.call(&["attach", "--cgroup", &empty.name, "--pid", "1"]).status, 2);
    assert_eq!(bench.call(&["attach", "--pid", "1", "--follow"]).status, 2);
    assert!(bench.call(&["attach", "--cgroup", "/etc", "--follow"]).stderr.contains("is no cgroup"));
}

/// Its program and its C library are on a file system that only it sees, and others have taken their names.
fn a_container_with_its_own_replaced_files_has_names(bench: &Bench) {
    bench.build("service");
    let script =
        &format!("mount -t tmpfs none root && cp service {LIBC} root && LD_LIBRARY_PATH=root exec root/service");
    std::fs::create_dir(bench.path("root")).unwrap();
    let namespaces = ["--user", "--map-root-user", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c", script];
    let mut container = ready(Started::new(bench.command("unshare").args(namespaces)));
    let pid = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", container.pid())).unwrap();
    for name in ["service", "libc.so.6"] {
        let path = format!("/proc/{}/cwd/root/{name}", pid.trim());
        std::fs::remove_file(&path).and_then(|()| std::fs::write(&path, "another file")).unwrap();
    }
    let flags = ["attach", "--pid", pid.trim(), "--json", "report.json", "--folded", "stacks", "--metric", "peak_heap"];
    let tracer = attached(&mut bench.tracer(&flags));
    grow(&mut container);
    container.finish();
    let run = bench.report(tracer, 0);
    run.exactly("peak_heap", 32 * MIB).mib("peak_anon", 95.5..=97.0);
    assert_eq!(run.processes()[0]["pid"].to_string(), pid.trim());
    assert_eq!(Flame::parse(&bench.read("stacks")).under(&["main", "grow"]), 32 * MIB);
}

fn tracer_may_be_inside_the_container(bench: &Bench) {
    let service = bench.build("service");
    let namespaces = ["--pid", "--mount-proc", "--fork", "--kill-child", &service];
    let mut container = ready(Started::new(bench.command("unshare").args(namespaces)));
    let entry = |kind: &str, name: &str| format!("--{kind}=/proc/{}/ns/{name}", container.pid());
    let report = bench.path("report.json");
    let mut inside = bench.command("nsenter");
    inside.args([entry("pid", "pid_for_children"), entry("mount", "mnt")]).arg(bench.path("tracer"));
    let tracer = attached(inside.args(["attach", "--pid", "1", "--json", report.to_str().unwrap()]));
    grow(&mut container);
    // The end of a namespace's first process would kill tracer with it.
    let pid = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", tracer.pid())).unwrap();
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid.trim().parse().unwrap()), Signal::SIGINT).unwrap();
    let run = bench.report(tracer, 0);
    run.exactly("peak_heap", 32 * MIB).mib("peak_anon", 95.5..=97.0);
    assert_eq!(run.processes()[0]["pid"], 1);
}
