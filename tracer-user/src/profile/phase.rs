//! The stretches of a run that the program has marked.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::TopSite;
use crate::metric::{Declared, Metric, Metrics};

/// It covers the process that began it, and the descendants that this started meanwhile.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Phase {
    pub name: Arc<str>,
    /// The id in `processes` of the image that began it.
    pub process_id: u32,
    pub start_ns: u64,
    /// Null if it was still open.
    pub end_ns: Option<u64>,
    /// `peak_footprint`, and the `growth_` and `retained_` metrics.
    pub metrics: Metrics,
    /// For the footprint's three metrics, as in `own_sites`. Of over 1,000 phases, the small ones have none.
    pub top_sites: BTreeMap<Metric, Vec<TopSite>>,
    /// Those that the program has declared for it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub limits: Vec<Declared>,
}

impl Phase {
    /// Up to this many phases, each has its stacks in full.
    pub const DETAILED: usize = 1000;

    pub fn value(&self, metric: Metric) -> Option<u64> {
        self.metrics.get(&metric)?.value
    }

    pub fn sites(&self, metric: Metric) -> &[TopSite] {
        self.top_sites.get(&metric).map_or(&[], Vec::as_slice)
    }
}

/// The runs of each phase, with the names in the order of their first starts.
pub fn by_name(phases: &[Phase]) -> Vec<(&str, Vec<&Phase>)> {
    let (mut places, mut groups) = (FxHashMap::default(), Vec::new());
    for phase in phases {
        let place = *places.entry(&*phase.name).or_insert(groups.len());
        if place == groups.len() {
            groups.push((&*phase.name, Vec::new()));
        }
        groups[place].1.push(phase);
    }
    groups
}

/// The run with the most of a metric. There is at least one.
pub fn largest<'a>(runs: &[&'a Phase], metric: Metric) -> &'a Phase {
    runs.iter().rev().max_by_key(|phase| phase.value(metric)).expect("a name has a run")
}
