//! What the soak traces, and the right figures for each.

use crate::support::*;

pub struct Job {
    pub name: &'static str,
    pub command: String,
    /// Each with its least and its most, in MiB. They hold for the job's shell too, and while pages are swapped out.
    figures: &'static [(&'static str, f64, f64)],
}

/// It holds one block of 1,000 bytes at a time.
pub const SERVICE: Job =
    Job { name: "", command: String::new(), figures: &[("peak_footprint", 0.05, 1.0), ("peak_heap", 0.0, 0.001)] };

pub fn build(bench: &Bench) -> Vec<Job> {
    let programs = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/programs");
    compile(bench, "sh", &["-c", r#"javac -d . "$0""#, &format!("{programs}/Grow.java"), "-o", "Grow.class"]);
    let threads = bench.build_with("heap_threads.c", &["-DROUNDS=500"]);
    let job = |name, command, figures| Job { name, command, figures };
    vec![
        job("a block", bench.build("hold") + " 20", &[("peak_footprint", 20.0, 22.0), ("peak_heap", 20.0, 20.1)]),
        job("mappings", bench.build("reserve") + " < /dev/null", &[("peak_virtual_anon", 1000.0, 1002.0)]),
        job("a crowd", bench.build("crowd"), &[("peak_footprint", 30.0, 38.0), ("peak_heap", 30.0, 30.1)]),
        job("a fork storm", bench.build("brood"), &[("peak_footprint", 100.0, 125.0)]),
        job(
            "a thread storm",
            format!("for n in $(seq 10); do {threads} || exit; done"),
            &[("heap_allocated", 126.4, 126.7)],
        ),
        job("phases", bench.build("stages") + " 200", &[("peak_footprint", 40.0, 42.0), ("peak_heap", 40.0, 40.1)]),
        job("signals", bench.build("signalled_loader") + " 1", &[("peak_footprint", 0.1, 2.0)]),
        job(
            "Python",
            "python3 -c 'kept = b\"x\" * (32 << 20)'".into(),
            &[("peak_footprint", 34.0, 42.0), ("peak_heap", 32.0, 36.0)],
        ),
        job("node", format!("node {programs}/grow.js"), &[("peak_footprint", 52.0, 75.0), ("peak_heap", 48.0, 65.0)]),
        job("a JVM", "java -Xmx256m -XX:+UseSerialGC -Xint Grow".into(), &[("peak_footprint", 135.0, 290.0)]),
    ]
}

impl Job {
    /// An exact figure must be right, and an incomplete one no more than that. Returns the labels.
    pub fn check(&self, run: &Run) -> String {
        self.check_figures(run, "")
    }

    /// Only its peaks are the same however often it has run.
    pub fn check_peaks(&self, run: &Run) -> String {
        self.check_figures(run, "peak_")
    }

    fn check_figures(&self, run: &Run, prefix: &str) -> String {
        let label = |&(metric, least, most): &(&str, f64, f64)| {
            let measured = &run.report["metrics"][metric];
            let bound = measured["error_bound"].as_f64().map(|bytes| bytes / MIB as f64);
            match (run.quality(metric), bound) {
                ("exact", _) => _ = run.mib(metric, least..=most),
                ("incomplete", _) if metric != "peak_footprint" => _ = run.mib(metric, 0.0..=most),
                ("approximate", Some(bound)) => _ = run.mib(metric, least - bound..=most + bound),
                _ => assert!(measured["reason"].is_string(), "{metric} is {measured}"),
            }
            format!("{metric} {} ({})", run.quality(metric), measured["reason"].as_str().unwrap_or_default())
        };
        self.figures.iter().filter(|(metric, ..)| metric.starts_with(prefix)).map(label).collect::<Vec<_>>().join("; ")
    }
}
