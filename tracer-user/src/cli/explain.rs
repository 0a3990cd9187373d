//! `tracer explain`

use anyhow::Result;

use crate::metric::Metric;
use crate::output::console::print;
use crate::output::explain;

#[derive(clap::Args)]
pub struct Arguments {
    /// A metric, such as peak_footprint [default: list them all]
    metric: Option<Metric>,
}

pub fn execute(Arguments { metric }: Arguments) -> Result<i32> {
    print(&metric.map_or_else(explain::all, explain::one)).map(|()| 0)
}
