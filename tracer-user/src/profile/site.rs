//! What each call stack contributes to each metric.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::NodeId;
use crate::metric::Metric;

/// Whose stack a resident byte is shown under.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Blame {
    /// The live heap block that holds it, else the call that mapped it.
    Allocation,
    /// The code that first touched it, sampled.
    Touch,
}

impl Blame {
    pub const ALL: [Self; 2] = [Self::Allocation, Self::Touch];
}

/// One way to weigh the stacks. The blame matters only for resident memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct View {
    pub metric: Metric,
    pub blame: Blame,
}

impl View {
    /// The metric's name, with `_touch` after it for a resident one that is blamed by touch.
    pub fn name(self) -> String {
        let by_touch = self.metric.is_resident() && self.blame == Blame::Touch;
        format!("{}{}", self.metric, if by_touch { "_touch" } else { "" })
    }
}

/// The processes that a site belongs to: one, or all later runs of a program that ran many times.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    /// The id of the first of them.
    pub process_id: u32,
    pub processes: u32,
}

/// A site's bytes at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Resident {
    /// Resident, by [`Blame::Allocation`].
    pub held: u64,
    /// Resident, by [`Blame::Touch`].
    pub touched: u64,
    /// Allocated or mapped, resident or not.
    pub requested: u64,
}

/// One call stack of one owner. Several sites can have the same stack.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub stack: NodeId,
    /// Its stack in the profile's `offsets`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub offsets: Option<NodeId>,
    /// An index into the profile's owners.
    pub owner: u32,
    /// Whether its resident pages are a file's, which the kernel can drop.
    #[serde(default, skip_serializing_if = "is_default")]
    pub file_backed: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub at_peak_anon: Resident,
    #[serde(default, skip_serializing_if = "is_default")]
    pub at_peak_rss: Resident,
    #[serde(default, skip_serializing_if = "is_default")]
    pub peak_virtual_anon: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub peak_virtual_file: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub peak_heap: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub heap_allocations: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub heap_allocated: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub heap_temporary: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub heap_unfreed: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub at_end_anon: Resident,
    #[serde(default, skip_serializing_if = "is_default")]
    pub at_end_rss: Resident,
    #[serde(default, skip_serializing_if = "is_default")]
    pub end_heap: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub at_peak_footprint: Resident,
    #[serde(default, skip_serializing_if = "is_default")]
    pub at_end_footprint: Resident,
    /// The most that a file-backed site had resident, at a moment of its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub own_peak_file: u64,
}

/// Most figures of most sites are zero, and a recording leaves those out.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Site {
    pub const MOMENTS: usize = 6;

    /// Its bytes at each moment for which it has any.
    pub fn moments(&mut self) -> [&mut Resident; Self::MOMENTS] {
        let Self { at_peak_anon, at_peak_rss, at_peak_footprint, at_end_anon, at_end_rss, at_end_footprint, .. } = self;
        [at_peak_anon, at_peak_rss, at_peak_footprint, at_end_anon, at_end_rss, at_end_footprint]
    }

    /// Its part of the view's metric; 0 for a metric without stacks.
    pub fn value(&self, view: View) -> u64 {
        match (self.resident(view.metric), view.blame, view.metric) {
            (Some(resident), Blame::Allocation, _) => resident.held,
            (Some(resident), Blame::Touch, _) => resident.touched,
            (.., Metric::PeakVirtualAnon) => self.peak_virtual_anon,
            (.., Metric::PeakVirtualFile) => self.peak_virtual_file,
            (.., Metric::PeakHeap) => self.peak_heap,
            (.., Metric::HeapAllocations) => self.heap_allocations,
            (.., Metric::HeapAllocated) => self.heap_allocated,
            (.., Metric::HeapTemporary) => self.heap_temporary,
            (.., Metric::HeapUnfreed) => self.heap_unfreed,
            (.., Metric::EndHeap) => self.end_heap,
            _ => 0,
        }
    }

    /// What it had asked for at that moment, for the views in which that differs from its value.
    pub fn requested(&self, view: View) -> Option<u64> {
        self.resident(view.metric).filter(|_| view.blame == Blame::Allocation).map(|resident| resident.requested)
    }

    fn resident(&self, metric: Metric) -> Option<Resident> {
        match metric {
            Metric::PeakFootprint => Some(self.at_peak_footprint),
            Metric::EndFootprint => Some(self.at_end_footprint),
            Metric::PeakAnon => Some(self.at_peak_anon),
            Metric::PeakRss => Some(self.at_peak_rss),
            Metric::EndAnon => Some(self.at_end_anon),
            Metric::EndRss => Some(self.at_end_rss),
            _ => None,
        }
    }
}
