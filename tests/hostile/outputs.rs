//! An output goes to the file that was opened at the start, or to a new one in its place.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [] what_is_planted_at_an_outputs_name_is_replaced, a_link_in_place_of_the_folder_is_refused,
            a_folder_that_is_made_anew_gets_the_outputs, a_link_that_was_there_at_the_start_is_kept;
        [Need::Root] under_sudo_a_link_cannot_reach_a_kernel_setting, under_sudo_proc_opens_no_closed_folder;
    ]
}

/// Runs a script that may tamper with `out/job.json` and `out/job.tracer`, beside `other/` with files of those names.
fn tamper(bench: &Bench, script: &str) -> Run {
    let others = ["other/job.json", "other/job.tracer"];
    ["out", "other"].into_iter().for_each(|folder| fs::create_dir_all(bench.path(folder)).unwrap());
    others.into_iter().for_each(|name| bench.write(name, "precious"));
    let run = bench.call(&["run", "--json", "out/job.json", "--record", "out/job.tracer", "--", "sh", "-ec", script]);
    assert_eq!(others.map(|name| bench.read(name)), ["precious"; 2], "{script}");
    run
}

fn assert_written(bench: &Bench, run: Run) {
    assert_eq!(run.status, 0, "{}", run.stderr);
    assert_eq!(bench.call(&["diff", "out/job.json", "out/job.tracer"]).status, 0);
}

fn what_is_planted_at_an_outputs_name_is_replaced(bench: &Bench) {
    for plant in ["ln -s ../other/$name", "ln ../other/$name", "mkfifo $name"] {
        let script = format!("cd out; for name in job.json job.tracer; do rm $name; {plant}; done");
        assert_written(bench, tamper(bench, &script));
    }
}

fn a_link_in_place_of_the_folder_is_refused(bench: &Bench) {
    let run = tamper(bench, "rm -r out; ln -s other out");
    assert_eq!(run.status, 125);
    assert_eq!(run.stderr.matches("a link has taken the place of its folder").count(), 2, "{}", run.stderr);
}

fn a_folder_that_is_made_anew_gets_the_outputs(bench: &Bench) {
    assert_written(bench, tamper(bench, "rm -r out; mkdir out"));
}

fn a_link_that_was_there_at_the_start_is_kept(bench: &Bench) {
    fs::create_dir_all(bench.path("out")).unwrap();
    symlink("../elsewhere", bench.path("out/job.tracer")).unwrap();
    assert_written(bench, tamper(bench, "true"));
    assert!(bench.path("out/job.tracer").is_symlink());
}

/// The setting is the host name of a namespace that the test makes.
fn under_sudo_a_link_cannot_reach_a_kernel_setting(bench: &Bench) {
    symlink("/proc/sys/kernel/hostname", bench.path("job.csv")).unwrap();
    let tracer = ["--uts", "./tracer", "run", "--csv", "job.csv", "--", "true"];
    let run = Started::as_if_sudo(bench.command("unshare").args(tracer)).finish();
    assert_eq!(run.status, 125);
    assert!(run.stderr.contains("cannot write job.csv"), "{}", run.stderr);
}

fn under_sudo_proc_opens_no_closed_folder(bench: &Bench) {
    fs::create_dir_all(bench.path("closed/open")).unwrap();
    for (folder, mode) in [("closed", 0o700), ("closed/open", 0o777)] {
        fs::set_permissions(bench.path(folder), Permissions::from_mode(mode)).unwrap();
    }
    let resident = Started::new(bench.command("cat").current_dir(bench.path("closed/open")));
    symlink(format!("/proc/{}/cwd/planted", resident.pid()), bench.path("report.json")).unwrap();
    assert_eq!(Started::as_if_sudo(&mut bench.runner(&[], &["true"])).finish().status, 125);
    assert!(!bench.path("closed/open/planted").exists());
}
