//! The result of `tracer inspect`. Fields are only ever added, with a default.

use std::ops::AddAssign;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::document::{self, kind_of, read_json};
use crate::metric::{Quality, count, size};

const FORMAT: &str = "tracer-inspection";
const VERSION: u32 = 1;

/// What processes held at one time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Inspection {
    /// Always `tracer-inspection`.
    pub format: String,
    pub version: u32,
    /// Parents come first.
    pub processes: Vec<Process>,
    /// Only with `--baseline`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub growth: Option<Growth>,
    #[serde(default)]
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "InspectedProcess")]
pub struct Process {
    pub pid: u32,
    pub command: Vec<String>,
    /// The one that holds most: `glibc`, `jemalloc`, the name of one that tracer cannot read, or `unknown`.
    pub allocator: String,
    /// Resident. A page that forks share counts in each.
    pub anonymous_bytes: u64,
    /// The same, with each such page divided among them.
    #[serde(default)]
    pub proportional_bytes: u64,
    /// Its share of the shared memory that it maps, which is not anonymous.
    #[serde(default)]
    pub shared_bytes: u64,
    #[serde(default)]
    pub swapped_bytes: u64,
    #[serde(default)]
    pub threads: u64,
    pub parts: Parts,
    /// What `other` is.
    pub other_reason: Option<String>,
    /// Of the parts: `exact` or `approximate`.
    #[serde(default = "approximate")]
    pub quality: Quality,
    /// For each part.
    pub error_bound: Option<u64>,
    pub reason: Option<String>,
    #[serde(default)]
    pub verdict: String,
    #[serde(default)]
    pub heaps: Vec<Heap>,
    /// Live blocks, largest first. There are at most 2,000 types.
    pub types: Vec<TypeRow>,
    #[serde(default)]
    pub sizes: Vec<SizeRow>,
}

fn approximate() -> Quality {
    Quality::Approximate
}

/// Resident bytes, which add up to `anonymous_bytes`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Parts {
    pub heap_used: u64,
    /// What allocators hold in no live block.
    pub heap_free: u64,
    pub thread_stacks: u64,
    pub program_data: u64,
    pub other: u64,
}

impl Parts {
    /// Each with its field's name, and its name for people.
    pub fn list(&self) -> [(&'static str, &'static str, u64); 5] {
        [
            ("heap_used", "live blocks", self.heap_used),
            ("heap_free", "free space", self.heap_free),
            ("thread_stacks", "thread stacks", self.thread_stacks),
            ("program_data", "program data", self.program_data),
            ("other", "other memory", self.other),
        ]
    }

    pub fn sum(&self) -> u64 {
        self.list().iter().fold(0, |sum, part| sum.saturating_add(part.2))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Allocator {
    Glibc,
    Jemalloc,
    Pymalloc,
}

impl Allocator {
    pub fn name(self) -> &'static str {
        match self {
            Self::Glibc => "glibc",
            Self::Jemalloc => "jemalloc",
            Self::Pymalloc => "pymalloc",
        }
    }
}

/// One allocator's part of `heap_used` and `heap_free`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Heap {
    pub allocator: Allocator,
    pub used_bytes: u64,
    pub free_bytes: u64,
    pub blocks: u64,
    /// Their whole sizes, resident or not.
    pub allocated_bytes: u64,
    /// The free blocks in threads' caches, which the allocator's own statistics add to that. Null where they count as live.
    pub cached_bytes: Option<u64>,
    /// What `malloc_trim(0)` or a purge would give back.
    pub returnable_bytes: u64,
    /// For glibc: the free space at the ends of threads' arenas, which that leaves alone.
    pub arena_ends_bytes: u64,
    /// For glibc, largest first.
    pub free_bytes_by_arena: Vec<u64>,
}

impl Heap {
    pub fn new(allocator: Allocator) -> Self {
        Self {
            allocator,
            used_bytes: 0,
            free_bytes: 0,
            blocks: 0,
            allocated_bytes: 0,
            cached_bytes: Some(0),
            returnable_bytes: 0,
            arena_ends_bytes: 0,
            free_bytes_by_arena: Vec::new(),
        }
    }
}

/// Live blocks, and their resident bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tally {
    pub count: u64,
    pub bytes: u64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        *self = Self { count: self.count.saturating_add(other.count), bytes: self.bytes.saturating_add(other.bytes) };
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TypeRow {
    pub name: String,
    #[serde(flatten)]
    pub tally: Tally,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SizeRow {
    /// With the allocator's header and rounding.
    pub up_to_bytes: u64,
    #[serde(flatten)]
    pub tally: Tally,
}

/// A size class. Small ones lie too close together to be rounded.
pub fn class_name(bytes: u64) -> String {
    if bytes < 10 << 10 { format!("{} B", count(bytes)) } else { size(bytes) }
}

/// What has changed since a baseline, summed over the processes. What grew most comes first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "InspectedGrowth")]
pub struct Growth {
    /// These have no counts.
    pub parts: Vec<Change<String>>,
    pub types: Vec<Change<String>>,
    /// Each is named by its `up_to_bytes`.
    pub sizes: Vec<Change<u64>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change<T> {
    pub name: T,
    pub before: Tally,
    pub after: Tally,
}

impl Inspection {
    pub fn new(processes: Vec<Process>, warnings: Vec<String>) -> Self {
        Self { format: FORMAT.to_owned(), version: VERSION, processes, growth: None, warnings }
    }

    /// An error names the file, the cause and the fix.
    pub fn read(path: &Path) -> Result<Self> {
        let foreign = "it is no inspection; `tracer inspect --json FILE` writes one";
        document::read(path, |file| {
            let text = read_json(file, foreign)?;
            let (format, version) = kind_of(&text)?;
            ensure!(format == FORMAT, foreign);
            ensure!(version <= VERSION.into(), "it is an inspection of version {version}; use a newer tracer");
            serde_json::from_slice(&text).context("it is damaged, so write it again with --json")
        })
    }
}
