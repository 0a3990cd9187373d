//! The most that a metric may be.

use std::str::FromStr;

use anyhow::{Context, Result};

use crate::metric::Metric;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit {
    pub metric: Metric,
    pub most: u64,
}

/// `peak_anon=100MiB`
impl FromStr for Limit {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (metric, most) =
            text.split_once('=').context("write a limit as METRIC=VALUE, such as peak_footprint=512MiB")?;
        let metric: Metric = metric.parse()?;
        Ok(Self { metric, most: metric.unit().parse(most)? })
    }
}
