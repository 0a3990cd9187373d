//! The features that tests and the benchmark can do without, to reach the paths that other kernels take.

use clap::ValueEnum;

/// `TRACER_WITHOUT` lists them, and docs/development.md says what each does.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Switch {
    Charges,
    MultiLinks,
    SafeReturns,
    FixedPreemption,
    Twins,
    FirstTwins,
    QuietCalls,
    PagemapScan,
    Room,
    HeapPrograms,
    Collector,
}

impl Switch {
    pub fn is_off(self) -> bool {
        std::env::var("TRACER_WITHOUT")
            .is_ok_and(|names| names.split(',').any(|name| Self::from_str(name, false) == Ok(self)))
    }
}
