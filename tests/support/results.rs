//! Reading what tracer has written.

use std::ops::RangeInclusive;

use serde_json::Value;

use super::{MIB, has_exact_counters};

#[derive(Default)]
pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
    /// Null unless a report was asked for.
    pub report: Value,
}

#[track_caller]
pub fn assert_mib(what: &str, bytes: u64, range: RangeInclusive<f64>) {
    let mebibytes = bytes as f64 / MIB as f64;
    assert!(range.contains(&mebibytes), "{what} is {mebibytes:.3} MiB, and should be in {range:?}");
}

impl Run {
    #[track_caller]
    pub fn value(&self, metric: &str) -> u64 {
        let measured = &self.report["metrics"][metric];
        measured["value"].as_u64().unwrap_or_else(|| panic!("{metric} is {measured}"))
    }

    pub fn quality(&self, metric: &str) -> &str {
        self.report["metrics"][metric]["quality"].as_str().unwrap()
    }

    #[track_caller]
    pub fn mib(&self, metric: &str, range: RangeInclusive<f64>) -> &Self {
        assert_mib(metric, self.value(metric), range);
        self
    }

    #[track_caller]
    pub fn exactly(&self, metric: &str, value: u64) -> &Self {
        assert_eq!(
            (self.value(metric), self.quality(metric)),
            (value, "exact"),
            "{metric}: {}",
            self.report["metrics"][metric]
        );
        self
    }

    /// What the stacks of `peak_rss` have lost together, in MiB, because the kernel took pages of some library.
    pub fn rss_scaled_down(&self) -> f64 {
        self.report["scaled_down_bytes"]["peak_rss"].as_f64().unwrap_or(0.0) / MIB as f64
    }

    pub fn processes(&self) -> &[Value] {
        self.report["processes"].as_array().unwrap()
    }

    /// For a heap figure that misses no call, of a program that maps more memory itself than it allocates.
    #[track_caller]
    pub fn beside_mappings(&self, metric: &str, value: u64) -> &Self {
        let measured = &self.report["metrics"][metric];
        assert_eq!((self.value(metric), self.quality(metric)), (value, "approximate"), "{metric}: {measured}");
        assert!(measured["reason"].as_str().unwrap().contains("than from malloc"), "{metric}: {measured}");
        self
    }

    pub fn warns(&self, text: &str) -> bool {
        self.report["warnings"].as_array().unwrap().iter().any(|warning| warning.as_str().unwrap().contains(text))
    }
}

/// Folded stacks, root first.
pub struct Flame(pub Vec<(Vec<String>, u64)>);

impl Flame {
    pub fn parse(text: &str) -> Self {
        let row = |line: &str| {
            let (stack, value) = line.rsplit_once(' ').unwrap();
            (stack.split(';').map(String::from).collect(), value.parse().unwrap())
        };
        Self(text.lines().map(row).collect())
    }

    /// The sum of the stacks that hold these frames in this order. A name may be followed by its file and line.
    pub fn under(&self, chain: &[&str]) -> u64 {
        let is = |frame: &str, name: &str| {
            frame.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with(" ("))
        };
        let holds = |frames: &[String]| {
            let mut rest = frames.iter();
            chain.iter().all(|name| rest.any(|frame| is(frame, name)))
        };
        self.0.iter().filter(|(frames, _)| holds(frames)).map(|(_, value)| value).sum()
    }

    #[track_caller]
    pub fn mib(&self, chain: &[&str], range: RangeInclusive<f64>) -> &Self {
        // Before Linux 6.2 a thread's latest pages are counted late.
        let slack = if has_exact_counters() { 0.0 } else { 0.25 };
        assert_mib(&chain.join(";"), self.under(chain), range.start() - slack..=range.end() + slack);
        self
    }
}
