//! Phases and moments. Most of these tests measure `stages`.

mod languages;
mod limits;
mod moments;
mod runners;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::gate::says;
use crate::support::*;

pub fn tests() -> Vec<Test> {
    let own = tests![
        [Need::AnyBackend] each_has_its_own_figures_and_sites, they_nest_overlap_repeat_and_end_with_their_process,
            one_covers_its_own_children_and_no_older_one, a_script_marks_its_steps, odd_marks_get_a_warning_and_spoil_nothing;
        [Need::AnyBackend, ATTACH_ALLOWED] attach_sees_marks;
        [Need::AnyBackend] what_it_has_already_is_no_growth;
        [Need::Root] tens_of_thousands_work, a_lost_mark_leaves_no_wrong_figure, the_heap_has_figures_too;
    ];
    [own, moments::tests(), limits::tests(), languages::tests(), runners::tests()].into_iter().flatten().collect()
}

fn all(run: &Run) -> &[Value] {
    run.report["phases"].as_array().unwrap()
}

fn names(run: &Run) -> Vec<&str> {
    all(run).iter().map(|phase| phase["name"].as_str().unwrap()).collect()
}

#[track_caller]
fn value(phase: &Value, metric: &str) -> u64 {
    phase["metrics"][metric]["value"].as_u64().unwrap_or_else(|| panic!("{metric} is missing from {phase}"))
}

/// Its growth and what it retains, in MiB.
#[track_caller]
fn assert_changes(phase: &Value, [growth, retained]: [f64; 2]) {
    for (metric, expected) in [("growth_footprint", growth), ("retained_footprint", retained)] {
        assert_mib(&format!("{metric} of {}", phase["name"]), value(phase, metric), expected - 0.5..=expected + 0.6);
    }
}

#[track_caller]
fn assert_pipeline(phases: &[Value]) {
    let expected = [("load", 40.0, [40.0, 0.0]), ("index", 24.0, [24.0, 24.0]), ("publish", 42.0, [18.0, 0.0])];
    assert_eq!(phases.len(), expected.len());
    for (phase, (name, peak, changes)) in phases.iter().zip(expected) {
        assert_eq!(phase["name"], name);
        assert_mib(name, value(phase, "peak_footprint"), peak - 0.3..=peak + 1.0);
        assert_changes(phase, changes);
    }
}

fn each_has_its_own_figures_and_sites(bench: &Bench) {
    let run = bench.case("stages", &[]);
    assert_pipeline(all(&run));
    let largest = |phase: usize, metric: &str| all(&run)[phase]["top_sites"][metric][0]["frames"].to_string();
    assert!(
        largest(0, "growth_footprint").contains("load (") && largest(1, "retained_footprint").contains("index_all (")
    );
    assert!(
        largest(2, "growth_footprint").contains("publish (") && largest(2, "peak_footprint").contains("index_all (")
    );
    assert_eq!(all(&run)[0]["metrics"]["growth_footprint"]["quality"], run.quality("peak_footprint"));
    assert!(run.stderr.lines().any(|line| line.contains("24.") && line.contains(" index ")), "{}", run.stderr);
}

fn the_heap_has_figures_too(bench: &Bench) {
    let run = bench.case("stages", &[]);
    let heap = all(&run).iter().map(|phase| ["growth_heap", "retained_heap"].map(|metric| value(phase, metric) / MIB));
    assert_eq!(Vec::from_iter(heap), [[40, 0], [24, 24], [18, 0]]);
    let without = bench.run(&["--no-heap"], &["./stages"]);
    assert_eq!(all(&without)[0]["metrics"]["growth_heap"]["quality"], "unavailable");
}

fn they_nest_overlap_repeat_and_end_with_their_process(bench: &Bench) {
    let run = bench.case("stages", &["tangle"]);
    assert_eq!(names(&run), ["a/outer", "round", "round", "left open"]);
    let [outer, first, second, open] = all(&run) else { unreachable!() };
    assert_changes(outer, [8.0, 2.0]);
    assert_changes(first, [4.0, 0.0]);
    assert_changes(second, [8.0, 0.0]);
    assert_mib("the open one", value(open, "growth_footprint"), 17.5..=18.6);
    assert_eq!(open["end_ns"], run.processes()[0]["end_ns"]);
    says(&run, "round (largest of 2)");
}

fn one_covers_its_own_children_and_no_older_one(bench: &Bench) {
    let run = bench.case("stages", &["neighbours"]);
    run.mib("peak_footprint", 45.0..=48.0);
    let phase = &all(&run)[0];
    assert_changes(phase, [16.2, 10.0]);
    assert!(!phase["top_sites"].to_string().contains("other_work"), "{phase}");
    assert_eq!(phase["metrics"]["growth_footprint"]["quality"], "approximate");
}

fn what_it_has_already_is_no_growth(bench: &Bench) {
    let run = bench.run(&[], &["sh", "-c", &format!("{} heir | cat", bench.build("stages"))]);
    assert_mib("the peak", value(&all(&run)[0], "peak_footprint"), 29.5..=31.5);
    // ptrace does not see who has filled the file, and takes its pages for growth.
    let growth = if run.report["backend"] == "ebpf" { 0.0 } else { 10.0 };
    assert_changes(&all(&run)[0], [growth; 2]);
    assert_eq!(all(&run)[0]["metrics"]["growth_footprint"]["quality"], "approximate");
}

fn a_script_marks_its_steps(bench: &Bench) {
    bench.build("stages");
    let steps =
        "./tracer mark begin 'a b'; ./stages tangle; ./tracer mark END 'a b'; ./tracer mark begin all; ./stages";
    let run = bench.run(&[], &["sh", "-c", &format!("{steps}; exec ./tracer mark end all")]);
    for (name, growth) in [("a b", 18.0), ("all", 42.0)] {
        let phase = all(&run).iter().find(|phase| phase["name"] == name).unwrap();
        assert_changes(phase, [growth + 0.3, 0.0]);
        assert_eq!(phase["process_id"], 0);
    }
    assert!(!run.warns("mark"), "{}", run.stderr);
    assert_eq!(
        [&["mark", "begin", "x"][..], &["mark", "--begin"], &["mark"]].map(|words| bench.call(words).status),
        [0; 3]
    );
}

fn odd_marks_get_a_warning_and_spoil_nothing(bench: &Bench) {
    let run = bench.case("stages", &["odd"]);
    assert_eq!(names(&run)[0], "caf\u{fffd}\u{1b}[2J</script>");
    assert_pipeline(&all(&run)[1..]);
    for fault in ["is over 1024 bytes", "not seen to begin", "is empty", "not begin/NAME", "is not UTF-8"] {
        assert!(run.warns(fault), "{fault}: {}", run.stderr);
    }
    assert!(!run.stderr.contains('\u{1b}') && run.report["lost_events"] == 0);
}

/// tracer finds the marks in the executable, and not in a library that it has loaded.
fn attach_sees_marks(bench: &Bench) {
    let program = bench.build("stages");
    for (command, flags) in [(&[&*program][..], &[][..]), (&[LOADER, &program], &["--phases"])] {
        let mut service = Started::new(bench.command(bench.path(command[0])).args(&command[1..]).arg("service"));
        service.hear("ready");
        let pid = service.pid().to_string();
        let mut tracer =
            Started::new(&mut bench.tracer(&[&["attach", "--pid", &pid, "--json", "report.json"], flags].concat()));
        tracer.hear_on_stderr("attached");
        assert_eq!(service.finish().status, 0);
        assert_pipeline(all(&bench.report(tracer, 0)));
    }
}

fn tens_of_thousands_work(bench: &Bench) {
    let count = rounds(20_000);
    let run = bench.run(&["--no-heap"], &[&bench.build("stages"), &count.to_string()]);
    assert_eq!((all(&run).len() as u64, &run.report["lost_events"]), (count, &0.into()));
    let hungry = Vec::from_iter(all(&run).iter().filter(|phase| value(phase, "growth_footprint") > MIB));
    assert!(hungry.len() == 1 && hungry[0]["top_sites"].to_string().contains("load ("), "{hungry:?}");
    assert!(
        run.stderr
            .split("The hungriest of ")
            .nth(1)
            .unwrap()
            .lines()
            .nth(2)
            .unwrap()
            .contains(&format!("step {}", count / 2))
    );
}

fn a_lost_mark_leaves_no_wrong_figure(bench: &Bench) {
    bench.build("stages");
    let script = "echo ready; read line; ./stages 20000; echo done; read line; ./stages";
    let mut tracer = Started::new(&mut bench.runner(&["--no-heap", "--buffer-size", "256KiB"], &["sh", "-c", script]));
    tracer.hear("ready");
    tracer.suspend();
    tracer.say("\n");
    tracer.hear("done");
    tracer.signal(Signal::SIGCONT);
    let run = bench.report(tracer, 0);
    let (lost, phases) = (run.report["lost_events"].as_u64(), all(&run).len());
    assert!(lost > Some(0) && (1..20_000).contains(&phases), "{lost:?} events lost, and {phases} phases");
    for phase in all(&run) {
        let growth = &phase["metrics"]["growth_footprint"];
        let is_given_up = growth["quality"] == "incomplete" || growth["quality"] == "unavailable";
        // One that begins after the levels have been read again has its figure.
        let size = [("load", 40), ("index", 24), ("publish", 18)].into_iter().find(|(name, _)| phase["name"] == *name);
        let is_right = size.is_some_and(|(_, size)| growth["value"].as_u64().unwrap_or(0).abs_diff(size * MIB) < MIB);
        assert!(is_given_up || is_right, "{phase}");
    }
}
