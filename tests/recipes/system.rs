//! systemd, and sudo for a user from LDAP.

use nix::sys::signal::Signal;

use super::{GUEST, PAGE, recipe, shell, start};
use crate::examples::pages::Page;
use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![[GUEST] the_unit_follows_a_service_and_saves_on_reload, the_doctor_names_only_what_the_unit_lacks, a_unit_is_awaited_in_its_slice, sudo_knows_a_user_from_ldap]
}

/// A unit that runs the program `service`. It grows at a line on the FIFO `input`, and ends at another.
fn install_service(bench: &Bench, unit: &str) {
    bench.build("service");
    let folder = bench.path("").display().to_string();
    let text = format!(
        "[Service]\nUser=local\nExecStart={folder}service\nStandardInput=file:{folder}input\nStandardOutput=journal\nMemoryMax=80M\nMemorySwapMax=0\n"
    );
    std::fs::write(format!("/etc/systemd/system/{unit}"), text).unwrap();
    shell(bench, "mkfifo input; systemctl daemon-reload");
}

fn open_input(bench: &Bench) -> std::fs::File {
    std::fs::File::options().read(true).write(true).open(bench.path("input")).unwrap()
}

fn the_unit_follows_a_service_and_saves_on_reload(bench: &Bench) {
    std::fs::write("/etc/systemd/system/tracer.service", Page::read(PAGE).blocks("ini").next().unwrap()).unwrap();
    install_service(bench, "app.service");
    let _input = open_input(bench);
    let mut log = start(bench, "journalctl --follow --lines all --output cat --unit tracer");
    shell(bench, "systemctl start tracer");
    log.hear("attached to unit app.service");
    for number in 1..=2 {
        shell(bench, "systemctl start app; echo > input");
        log.hear(&format!("start {number} has ended"));
    }
    shell(bench, "systemctl reload tracer");
    log.hear("-request");
    shell(bench, "systemctl stop tracer; cp /var/lib/tracer/*-request.json report.json");
    println!("{}", shell(bench, "journalctl --output cat --unit tracer"));
    let run = Run { report: serde_json::from_str(&bench.read("report.json")).unwrap(), ..Run::default() };
    let kills = run.report["oom_kills"].as_array().unwrap();
    assert_eq!(kills.len(), 2);
    assert!(kills[1]["post_mortem"]["held"].to_string().contains("grow (service.c:5)"), "{}", kills[1]);
    run.mib("peak_footprint", 76.0..=80.5);
}

/// Debian's kernel starts with `perf_event_paranoid` at 3.
fn the_doctor_names_only_what_the_unit_lacks(bench: &Bench) {
    let rights = Page::read(PAGE).commands(&["ini"]).into_iter().find(|line| line.starts_with("Ambient")).unwrap();
    let [relaxed, strict] = [2, 3].map(|level| {
        shell(bench, &format!("sysctl kernel.perf_event_paranoid={level}"));
        let doctor =
            start(bench, &format!("systemd-run --pipe -p DynamicUser=yes -p '{rights}' tracer doctor")).finish();
        println!("{}{}", doctor.stdout, doctor.stderr);
        doctor
    });
    assert_eq!([relaxed.status, strict.status], [0, 0]);
    let blames_the_setting = |doctor: Run| doctor.stdout.contains("perf_event_paranoid");
    assert_eq!([relaxed, strict].map(blames_the_setting), [false, needs_twins()]);
}

fn a_unit_is_awaited_in_its_slice(bench: &Bench) {
    install_service(bench, "web-app@.service");
    let _input = open_input(bench);
    let refusal = bench.call(&["attach", "--unit", "web-app@1"]).stderr;
    assert!(refusal.contains("is not running; start it, or attach with --follow"), "{refusal}");
    let mut tracer = start(bench, &(recipe("--unit UNIT", &[("UNIT", "web-app@1")]) + " --json report.json"));
    tracer.hear_on_stderr("attached to unit web-app@1.service");
    shell(bench, "systemctl start web-app@1; echo > input");
    tracer.hear_on_stderr("start 1 has ended");
    tracer.signal(Signal::SIGINT);
    let run = bench.report(tracer, 0);
    println!("{}", run.stderr);
    assert_eq!(run.mib("peak_footprint", 76.0..=80.5).report["starts"][0]["oom_kills"], 1);
}

fn sudo_knows_a_user_from_ldap(bench: &Bench) {
    for sudo in ["sudo", "sudo-rs"] {
        let line = format!("runuser -u remote -- {sudo} tracer run -- sh -c 'echo $(id -u) $(id -G) $USER $HOME'");
        assert_eq!(shell(bench, &line), "4242 4242 5001 remote /home/remote\n", "{sudo}");
    }
}
