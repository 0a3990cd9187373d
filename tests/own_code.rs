//! What people read: rows that are headed by their own code, in a summary that fits a terminal.

use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [Need::Root, Need::Installed("python3")] rows_are_own_lines_and_imports, a_diff_names_the_line_that_grew_where_lines_move;
        [Need::AnyBackend, Need::Installed("make")] a_builds_summary_fits_and_has_its_worst_case;
        [] an_old_recording_says_that_it_has_no_footprint_stacks;
    ]
}

const SCRIPT: &str = include_str!("programs/report.py");

/// The library keeps 12 MiB from its import, and makes each table of two halves.
fn record(bench: &Bench, script: &str, size: &str, name: &str) -> Run {
    std::fs::create_dir_all(bench.path("site-packages")).unwrap();
    let library =
        "cache = b'c' * (12 << 20)\ndef table(n):\n    a = b'a' * (n << 19)\n    return a, b'b' * (n << 19)\n";
    bench.write("site-packages/heavy.py", library);
    let script = script.replace("\"site-packages\"", &format!("{:?}", bench.path("site-packages")));
    bench.write("report.py", script);
    bench.run(&["--record", name], &["python3", "report.py", size])
}

fn rows_are_own_lines_and_imports(bench: &Bench) {
    let run = record(bench, SCRIPT, "20", "job.tracer");
    let rows = run.report["own_sites"]["peak_footprint"].as_array().unwrap();
    let expected = [
        ("work (report.py:10)", "table (heavy.py:", 40.0),
        ("work (report.py:11)", "table (", 20.0),
        ("<module> (report.py:6)", "import heavy", 12.0),
    ];
    for (row, (line, call, size)) in rows.iter().zip(expected) {
        assert!(row["own"]["frames"][0] == line && row["own"]["call"].as_str().unwrap().starts_with(call), "{row}");
        assert_mib(line, row["value"].as_u64().unwrap(), size - 0.1..=size + 0.5);
    }
    let place = |text: &str| run.stderr.find(text).unwrap_or_else(|| panic!("no {text} in {}", run.stderr));
    assert!(["Needs", "Safe limit", "work (report.py:10)", "→ table (heavy.py", "import heavy"].map(place).is_sorted());
    let other = bench.call(&["report", "job.tracer", "--own", "heavy.py"]).stdout;
    assert!(other.contains("table (heavy.py:3)") && !other.contains("work ("), "{other}");
    assert_eq!(bench.call(&["report", "report.json", "--own", "heavy.py"]).status, 2);
}

fn a_diff_names_the_line_that_grew_where_lines_move(bench: &Bench) {
    record(bench, SCRIPT, "10", "before.tracer");
    std::fs::rename(bench.path("report.json"), bench.path("before.json")).unwrap();
    record(bench, &SCRIPT.replace("    steady =", "    pass\n    steady ="), "30", "after.tracer");
    for files in [["before.tracer", "after.tracer"], ["before.json", "report.json"]] {
        let text = bench.call(&["diff", files[0], files[1]]).stdout;
        let rows = Vec::from_iter(text.lines().filter(|line| line.contains("work (")));
        assert!(matches!(rows[..], [row] if row.contains("+20.0 MiB") && row.contains("report.py:12")), "{text}");
    }
}

fn a_builds_summary_fits_and_has_its_worst_case(bench: &Bench) {
    let program = bench.build("hold");
    // Each step waits for the one before, so no two meet. Nor do the two programs of one step.
    let rules = format!("c: b\n\t{program} 10\nb: a\n\t{program} 25; {program} 30\na:\n\t{program} 20\n");
    bench.write("Makefile", rules);
    let summary =
        |flags| bench.report(Started::new(bench.runner(flags, &["make", "-j2"]).env("COLUMNS", "80")), 0).stderr;
    let (brief, details) = (summary(&[]), summary(&["--details"]));
    let worst = brief.split_once("Worst at -j2").unwrap().1.trim_start_matches([' ', '~']).split(' ').next().unwrap();
    assert!((50.0..52.0).contains(&worst.parse::<f64>().unwrap()), "{brief}");
    let limit = |jobs| bench.run(&[], &["make", jobs]).value("suggested_limit") / MIB;
    assert!((65..=67).contains(&limit("-j2")) && (44..=46).contains(&limit("-s")));
    assert!(brief.lines().count() <= 38 && !brief.contains("peak_virtual "), "{brief}");
    assert!(details.contains("peak_virtual ") && details.contains("The largest mappings"), "{details}");
}

fn an_old_recording_says_that_it_has_no_footprint_stacks(bench: &Bench) {
    const NOTE: &str = "no stacks for the footprint";
    bench.write("old.tracer", include_bytes!("fixtures/version-1.tracer"));
    for (words, status) in [
        (&["report", "old.tracer"][..], 0),
        (&["diff", "old.tracer", "old.tracer"], 0),
        (&["report", "old.tracer", "--metric", "peak_footprint", "--folded", "stacks"], 2),
        (&["gate", "--from", "old.tracer", "--max-function", "main:peak_footprint=1GiB"], 4),
    ] {
        let run = bench.call(words);
        assert!(run.status == status && (run.stdout.clone() + &run.stderr).contains(NOTE), "{words:?}: {}", run.stderr);
    }
}
