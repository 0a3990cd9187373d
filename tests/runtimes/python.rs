//! Python's frames, on each version of CPython.

use nix::sys::signal::Signal;

use super::source;
use crate::support::*;

const PYTHON: &str = "/usr/bin/python3";
const REAL_TIME: Need = Need::Machine("real-time scheduling", || {
    std::process::Command::new("chrt").args(["--fifo", "1", "true"]).output().is_ok_and(|done| done.status.success())
});

pub fn tests() -> Vec<Test> {
    tests![
        [Need::Root, Need::Installed(PYTHON)] attach_sees_python_frames, each_python_waits_once_for_the_collector, interpreter_frames_show_on_request;
        [Need::AnyBackend, Need::Installed(PYTHON)] the_systems_python;
        [Need::Root, Need::Installed(PYTHON), REAL_TIME] a_thread_that_has_never_left_its_cpu_has_frames;
        [Need::Root, Need::Installed(PYTHON)] generated_code_is_below_its_python_caller;
        [Need::AnyBackend, Need::Installed("python3.10")] python_3_10;
        [Need::AnyBackend, Need::Installed("python3.11")] python_3_11;
        [Need::AnyBackend, Need::Installed("python3.12")] python_3_12;
        [Need::AnyBackend, Need::Installed("python3.13")] python_3_13;
        [Need::AnyBackend, Need::Installed("python3.14")] python_3_14;
        [Need::AnyBackend, Need::Installed("python3.13t")] free_threaded_python_3_13;
        [Need::AnyBackend, Need::Installed("python3.14t")] free_threaded_python_3_14;
        [Need::Root, Need::Installed("python3.9")] an_unknown_python_has_native_frames;
        [Need::Root, Need::Installed("/usr/lib/python3/dist-packages/numpy")] numpy_zeros_are_requested_and_not_resident;
    ]
}

fn python_frames(bench: &Bench, python: &str) {
    let _data = bench.cached_data(16);
    let command = [python, "-I", &source("frames.py")];
    let flame = |metric| bench.flame(metric, &[], &command).0;
    let hold = "hold (frames.py:14)";
    let unheld = || bench.flame_in_step("peak_anon", &["--no-heap"], &[&command[..], &["wait"]].concat()).0;
    for anon in [flame("peak_anon")].into_iter().chain(bench.is_ebpf().then(unheld)) {
        anon.mib(&["<module> (frames.py:50)", "main (frames.py:42)", hold], 19.5..=20.5);
        anon.mib(&["main (frames.py:38)", "générateur (frames.py:19)", hold], 5.5..=6.5);
        anon.mib(&["run", "in_thread (frames.py:28)", hold], 3.5..=4.5).mib(&["view"], 0.0..=0.5);
        anon.mib(&["main", "_PyEval_EvalFrameDefault"], 0.0..=0.0);
    }
    let (resident, run) = bench.flame("peak_rss", &[], &command);
    resident.mib(&["main (frames.py:39)", "view (frames.py:23)"], 15.9 - run.rss_scaled_down()..=16.1);
    if bench.is_ebpf() {
        let allocated = flame("heap_allocated");
        allocated.mib(&["main (frames.py:33)", hold], 3.0..=3.1);
        assert!(allocated.under(&["_find_and_load"]) > 0, "start-up has no frames");
    }
}

fn the_systems_python(bench: &Bench) {
    python_frames(bench, PYTHON);
}

fn each_python_waits_once_for_the_collector(bench: &Bench) {
    let script = format!("{PYTHON} -IS -c 'import mmap'; env --block-signal {PYTHON} -IS -c pass; true");
    let waits =
        |flags| bench.run(flags, &["sh", "-c", &script]).stderr.matches("for its interpreter to be known").count();
    assert_eq!([waits(&["--verbose"]), waits(&["--verbose", "--no-stacks"])], [2, 0]);
}

/// The script waits without sleeping, until a saved report shows that the collector knows its interpreter.
fn a_thread_that_has_never_left_its_cpu_has_frames(bench: &Bench) {
    // Otherwise it would wait for the disk.
    bench.tool(PYTHON, &["-IS", "-c", "import select"]);
    let flags = [ROOMY_BUFFER, "--no-heap", "--report-above", "10MiB", "--folded", "stacks"];
    let command = ["chrt", "--fifo", "1", PYTHON, "-IS", &source("restless.py")];
    let mut tracer = Started::new(&mut bench.runner(&flags, &command));
    tracer.hear_on_stderr("tracer: saved");
    tracer.say("\n");
    bench.report(tracer, 0);
    // Both lines fault at one instruction, so up to 64 pages can go to the stack that was last sampled there.
    let slack = (64 * page_size()) as f64 / MIB as f64;
    Flame::parse(&bench.read("stacks")).mib(&["<module>", "hold"], 8.0 - slack..=8.1 + slack);
}

fn python_3_10(bench: &Bench) {
    python_frames(bench, "python3.10");
}

fn python_3_11(bench: &Bench) {
    python_frames(bench, "python3.11");
}

fn python_3_12(bench: &Bench) {
    python_frames(bench, "python3.12");
}

fn python_3_13(bench: &Bench) {
    python_frames(bench, "python3.13");
}

fn python_3_14(bench: &Bench) {
    python_frames(bench, "python3.14");
}

/// From 3.14 on, each thread runs a copy of the instructions.
fn free_threaded_frames(bench: &Bench, python: &str) {
    let flags: &[&str] = if bench.is_ebpf() { &["--blame", "touch"] } else { &[] };
    let (anon, run) = bench.flame("peak_anon", flags, &[python, "-I", &source("mappers.py")]);
    assert_eq!(run.warns("Free-threaded Python maps"), !bench.is_ebpf());
    let hold = "hold (mappers.py:11)";
    anon.mib(&["<module> (mappers.py:22)", "größe (mappers.py:16)", hold], 19.5..=20.5);
    anon.mib(&["run", "größe (mappers.py:16)", hold], 5.5..=6.5);
}

fn free_threaded_python_3_13(bench: &Bench) {
    free_threaded_frames(bench, "python3.13t");
}

fn free_threaded_python_3_14(bench: &Bench) {
    free_threaded_frames(bench, "python3.14t");
}

fn an_unknown_python_has_native_frames(bench: &Bench) {
    let (flame, run) = bench.flame("peak_heap", &[], &["python3.9", "-c", "b'x' * (20 << 20)"]);
    flame.mib(&["_PyEval_EvalFrameDefault"], 20.0..=25.0);
    assert!(run.warns("shown as native"));
}

fn interpreter_frames_show_on_request(bench: &Bench) {
    let (flame, _) = bench.flame(
        "peak_heap",
        &["--interpreter-frames"],
        &[PYTHON, "-c", "sorted([20], key=lambda n: b'x' * (n << 20))"],
    );
    let evaluate = "_PyEval_EvalFrameDefault";
    flame.mib(&[evaluate, "<module> (<string>:1)", evaluate, "<lambda> (<string>:1)"], 20.0..=20.1);
}

fn generated_code_is_below_its_python_caller(bench: &Bench) {
    let (flame, _) = bench.flame("peak_heap", &[], &[PYTHON, "-I", &source("jit.py")]);
    flame.mib(&["<module>", "caller (jit.py:24)", "[generated code]"], 8.0..=8.1);
    flame.mib(&["<module>", "caller (jit.py:25)", "[generated code]", "callback (jit.py:20)"], 4.0..=4.1);
}

fn attach_sees_python_frames(bench: &Bench) {
    bench.data(1);
    let mut python = Started::new(bench.command(PYTHON).arg(source("frames.py")));
    python.hear("ready");
    let mut tracer =
        Started::new(&mut bench.tracer(&["attach", "--pid", &python.pid().to_string(), "--folded", "stacks"]));
    tracer.hear_on_stderr("attached");
    python.say("\n");
    python.hear("grown");
    tracer.signal(Signal::SIGINT);
    tracer.finish();
    Flame::parse(&bench.read("stacks")).mib(&["main (frames.py:42)", "hold (frames.py:14)"], 19.5..=20.1);
}

fn numpy_zeros_are_requested_and_not_resident(bench: &Bench) {
    let (flame, run) = bench.flame("peak_anon", &[], &[PYTHON, &source("zeros.py")]);
    flame.mib(&["<module> (zeros.py:5)"], 149.9..=152.5);
    let site = &run.report["top_sites"]["peak_anon"][0];
    assert_eq!(site["frames"][0], "<module> (zeros.py:5)");
    assert_mib("what the line requested", site["requested_bytes"].as_u64().unwrap(), 1000.0..=1000.1);
}
