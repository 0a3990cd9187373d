//! Paths that the target chooses lead only to regular files, and only inside its root.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use nix::sys::stat::Mode;
use nix::unistd::mkfifo;

use super::{largest_site, split_debug_file};
use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [Need::AnyBackend] a_debug_file_must_be_a_regular_file_of_the_same_build;
        [Need::AnyBackend, Need::Installed("gcc")] split_units_are_read_unless_they_are_fifos;
        [Need::Root] a_link_to_a_debug_file_stays_in_the_root, a_perf_map_is_read_in_the_root_up_to_an_endless_line,
            a_perf_map_cannot_be_a_link_out_of_the_root;
    ]
}

const RECORD: &[&str] = &["--record", "jail/job.tracer"];

fn replace_with_fifo(path: PathBuf) {
    fs::remove_file(&path).unwrap();
    mkfifo(&path, Mode::S_IRWXU).unwrap();
}

fn a_debug_file_must_be_a_regular_file_of_the_same_build(bench: &Bench) {
    let is_named = || largest_site(&bench.flame("peak_anon", &[], &["./hold", "8"]).0) == "hold (hold.c:4)";
    bench.build_with("hold.c", &["-Wl,--build-id=none"]);
    split_debug_file(bench, "hold");
    assert!(is_named());
    let debug = bench.path("hold.debug");
    for length in [MIB, MIB << 20] {
        fs::File::options().write(true).open(&debug).unwrap().set_len(length).unwrap();
        assert!(!is_named(), "the checksum differs at {length} bytes");
    }
    replace_with_fifo(debug.clone());
    assert!(!is_named());
    fs::remove_file(&debug).unwrap();
    symlink("/dev/zero", debug).unwrap();
    assert!(!is_named());
}

fn split_units_are_read_unless_they_are_fifos(bench: &Bench) {
    let program = bench.build_with("sites.c", &["-gsplit-dwarf"]);
    let flame = || bench.flame("peak_anon", &[], &[&program]).0;
    flame().mib(&["main", "inlined", "dense"], 31.0..=32.1);
    replace_with_fifo(bench.path("sites.dwo"));
    flame().mib(&["main", "dense"], 31.0..=32.1).mib(&["inlined"], 0.0..=0.0);
}

/// Makes the root `jail`, with `outlast` in it as `/node`: tracer looks for a perf map from a program of that name.
fn make_jail(bench: &Bench) {
    fs::create_dir_all(bench.path("jail/tmp")).unwrap();
    bench.build_with("outlast.c", &["-static"]);
    fs::rename(bench.path("outlast"), bench.path("jail/node")).unwrap();
}

/// The stacks of `/node`, after a script in which `$map` is the path of its perf map.
fn run_in_jail(bench: &Bench, script: &str) -> (Flame, Run) {
    let script = format!("set -e; map=jail/tmp/perf-$$.map; {script}; exec /usr/sbin/chroot jail /node");
    bench.flame("peak_anon", RECORD, &["sh", "-c", &script])
}

fn a_link_to_a_debug_file_stays_in_the_root(bench: &Bench) {
    make_jail(bench);
    split_debug_file(bench, "jail/node");
    let outside = bench.path("outside.debug");
    fs::rename(bench.path("jail/node.debug"), &outside).unwrap();
    symlink(&outside, bench.path("jail/node.debug")).unwrap();
    let site = largest_site(&run_in_jail(bench, ":").0).to_owned();
    assert!(site.starts_with("node+0x"), "{site}");

    let inside = bench.path("jail").join(outside.strip_prefix("/").unwrap());
    fs::create_dir_all(inside.parent().unwrap()).unwrap();
    fs::rename(outside, inside).unwrap();
    run_in_jail(bench, ":").0.mib(&["early (outlast.c:7)"], 7.5..=8.1);
}

fn a_perf_map_is_read_in_the_root_up_to_an_endless_line(bench: &Bench) {
    make_jail(bench);
    let (flame, run) = run_in_jail(bench, "echo 10000000 8 compiled > $map; truncate --size 1T $map");
    flame.mib(&["main", "compiled", "early"], 7.5..=8.1);
    assert!(run.stderr.contains("a line is longer than 64.0 KiB"), "{}", run.stderr);
}

fn a_perf_map_cannot_be_a_link_out_of_the_root(bench: &Bench) {
    make_jail(bench);
    for plant in ["ln -s $PWD/outside $map", "ln -s ../../outside $map", "mkfifo $map"] {
        let (flame, _) = run_in_jail(bench, &format!("echo 10000000 8 secret > outside; {plant}"));
        flame.mib(&["main", "[generated code]", "early"], 7.5..=8.1);
    }
}
