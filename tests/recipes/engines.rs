//! Docker with runc, and Podman with crun.

use nix::sys::signal::Signal;

use super::{GUEST, figure, image, recipe, shell, start};
use crate::support::*;

const ENGINES: [&str; 2] = ["docker", "podman"];

pub fn tests() -> Vec<Test> {
    tests![
        [GUEST] a_job_is_traced_in_a_default_and_in_a_privileged_container, docker_refuses_setarch_unless_it_is_unconfined,
            the_working_set_is_what_the_engine_shows, a_name_is_followed_through_kills_and_a_new_container,
            the_image_attaches_from_beside_with_the_least_rights, a_rootless_container_is_found_through_sudo;
    ]
}

/// Starts the program `service` as the container `name`, after a script. It ends when its input is closed.
fn serve(bench: &Bench, engine: &str, name: &str, flags: &str, script: &str) -> Started {
    bench.build("service");
    let line =
        format!("{engine} run -i --name {name} {flags} -v $PWD:/job -w /job job sh -c '{script} exec ./service'");
    let mut service = start(bench, &line);
    service.hear("ready");
    service
}

fn a_job_is_traced_in_a_default_and_in_a_privileged_container(bench: &Bench) {
    bench.write("job.py", "def load():\n    return b'x' * (40 << 20)\n\nload()\n");
    bench.write("memory.toml", "[limits]\npeak_heap = '64 MiB'\n");
    for engine in ENGINES {
        let fillings = [("docker", engine), ("IMAGE", "job")];
        for (text, backend) in [("IMAGE tracer run", "ptrace"), ("IMAGE tracer gate", "ebpf")] {
            let run = bench.report(start(bench, &recipe(text, &fillings)), 0);
            run.mib("peak_footprint", 41.0..=50.0);
            assert_eq!(run.report["backend"], backend, "{}", run.stderr);
            assert!(run.report["top_sites"].to_string().contains("load (job.py:2)"), "{}", run.stderr);
        }
        let limited = [
            ("--privileged", "--privileged --cgroupns=host"),
            ("gate --budget memory.toml", "run --memory-limit 30MiB"),
        ];
        bench.report(start(bench, &recipe("IMAGE tracer gate", &[fillings, limited].concat())), 137);
    }
}

fn docker_refuses_setarch_unless_it_is_unconfined(bench: &Bench) {
    let status = |flags| start(bench, &format!("docker run --rm {flags} job setarch -R true")).finish().status;
    assert_eq!(["", "--security-opt seccomp=unconfined"].map(status), [1, 0]);
}

fn the_working_set_is_what_the_engine_shows(bench: &Bench) {
    for engine in ENGINES {
        let cache =
            "head -c 20M /dev/zero > /once; head -c 12M /dev/zero > /often; cat /often /often /often > /dev/null;";
        let service = serve(bench, engine, "cached", "--rm --memory 256m", cache);
        let line = recipe("--container NAME --duration", &[("NAME", "cached"), ("1m", "1s")]);
        let summary = start(bench, &line).finish().stderr;
        let shown = shell(bench, &format!("{engine} stats --no-stream --format '{{{{.MemUsage}}}}' cached"));
        println!("{summary}{engine} stats: {shown}");
        let (number, unit) = shown.split_once('M').unwrap();
        let mebibytes = number.parse::<f64>().unwrap() * if unit.starts_with('i') { 1.0 } else { 1e6 / MIB as f64 };
        // Podman counts in millions, and only the anonymous memory.
        let title = if engine == "docker" { "Working set" } else { "Needs" };
        assert_mib(title, figure(&summary, title), mebibytes - 0.5..=mebibytes + 0.5);
        assert_mib("the need", figure(&summary, "Needs"), 63.7..=66.0);
        assert_mib("the working set", figure(&summary, "Working set"), 76.0..=80.0);
        assert_eq!(figure(&summary, "Cgroup's limit"), 256 * MIB);
        service.finish();
    }
}

fn a_name_is_followed_through_kills_and_a_new_container(bench: &Bench) {
    for engine in ENGINES {
        let limit = "--memory 80m --memory-swap 80m";
        let mut service = serve(bench, engine, "web", limit, "");
        let mut tracer =
            start(bench, &(recipe("--container NAME --follow", &[("NAME", "web")]) + " --json report.json"));
        tracer.hear_on_stderr("attached to container web");
        for number in 1..=3 {
            assert_eq!(service.finish().status, 137);
            tracer.hear_on_stderr(&format!("start {number} has ended"));
            service = match number {
                1 => start(bench, &format!("{engine} start --attach --interactive web")),
                _ => {
                    shell(bench, &format!("{engine} rm web"));
                    serve(bench, engine, "web", if number == 2 { limit } else { "--rm" }, "")
                }
            };
            tracer.hear_on_stderr(&format!("start {} has begun", number + 1));
        }
        tracer.signal(Signal::SIGINT);
        let run = bench.report(tracer, 0);
        println!("{}", run.stderr);
        // Nothing of the runtime's own counts, though it sets each start up from inside the cgroup.
        let starts = run.report["starts"].as_array().unwrap();
        assert!(starts.iter().all(|start| start["program"] == "service") && !run.warns("Go has"), "{starts:?}");
        run.mib("peak_footprint", 76.0..=80.5);
        let kills = run.report["oom_kills"].as_array().unwrap();
        assert!(kills.len() == 3 && kills.iter().all(|kill| kill["limit_bytes"] == 80 * MIB), "{kills:?}");
        service.finish();
    }
}

fn the_image_attaches_from_beside_with_the_least_rights(bench: &Bench) {
    for engine in ENGINES {
        let mut service = serve(bench, engine, "app", "--rm --user 1000", "");
        let image = image();
        let fillings = [("docker", engine), ("NAME", "app"), ("TRACER_IMAGE", &image), ("1m", "20s --heap")];
        let mut tracer = start(bench, &recipe("--pid container:", &fillings));
        tracer.hear_on_stderr("attached to");
        service.say("\n");
        service.hear("grown");
        let summary = tracer.finish().stderr;
        println!("{summary}");
        assert_mib("the need", figure(&summary, "Needs"), 95.5..=98.0);
        assert_mib("the working set", figure(&summary, "Working set"), 95.5..=102.0);
        assert!(summary.contains("grow (service.c:5)"));
        service.finish();
    }
}

fn a_rootless_container_is_found_through_sudo(bench: &Bench) {
    let user = "runuser -u local -- env XDG_RUNTIME_DIR=/run/user/1000";
    shell(bench, &format!("systemctl start user@1000; {user} podman import - job < /root/job.tar"));
    let service = serve(bench, &format!("{user} podman"), "mine", "--rm", "");
    let line = recipe("--container NAME --duration", &[("NAME", "mine"), ("1m", "1s")]);
    assert_mib("the need", figure(&start(bench, &format!("{user} {line}")).finish().stderr, "Needs"), 63.7..=66.0);
    service.finish();
}
