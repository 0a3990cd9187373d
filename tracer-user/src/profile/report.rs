//! The JSON report. Fields are only ever added, with a default, so every stored report stays readable.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::inspection::Inspection;
use super::{Blame, Cgroup, Exit, Leak, OomKill, Phase, ProbeCost, Process, Start, StartedBy, TopSite};
use crate::metric::{Metric, Metrics, Quality};

pub const FORMAT: &str = "tracer-report";
pub const VERSION: u32 = 1;

/// What tracer measured in one run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    /// Always `tracer-report`.
    pub format: String,
    pub version: u32,
    pub tracer_version: String,
    pub command: Vec<String>,
    pub backend: Backend,
    pub settings: Settings,
    /// Why it was saved while the trace went on. Null for the report at the end.
    #[serde(default)]
    pub trigger: Option<Trigger>,
    /// Only from `report --at` or `--phase`. `peak_footprint` is then the level at that moment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub focus: Option<Focus>,
    /// How the command ended. Code and signal are both null if it was still running.
    pub exit: Exit,
    pub system: System,
    pub metrics: Metrics,
    /// What memory consisted of at the moment of each peak. For `peak_footprint`, each page is counted once.
    pub at_peak: BTreeMap<Metric, Composition>,
    /// What memory consisted of at the moment of `end_footprint`, each page counted once.
    pub at_end: Composition,
    /// One row for each program image: `fork` and `exec` each start one.
    pub processes: Vec<Process>,
    /// Rows that a long attach has dropped: small processes that ended long before. The tree's metrics include them.
    #[serde(default)]
    pub processes_left_out: u64,
    /// In the report of a kill, that kill is the last.
    pub oom_kills: Vec<OomKill>,
    /// Those before the latest 256, and those of processes that tracer never saw.
    #[serde(default)]
    pub oom_kills_left_out: u64,
    /// Null unless the targets of an attach have a memory cgroup to themselves.
    #[serde(default)]
    pub cgroup: Option<Cgroup>,
    /// Only from `attach --inspect`: what the processes held just before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inspection: Option<Inspection>,
    /// For a container, a unit or a cgroup: one row for each start.
    #[serde(default)]
    pub starts: Vec<Start>,
    /// In the order of their starts.
    #[serde(default)]
    pub phases: Vec<Phase>,
    /// Those that began after the first 200,000, or while 1,024 were open.
    #[serde(default)]
    pub phases_left_out: u64,
    /// The largest mappings, grouped by path or kind.
    pub mappings: Vec<MappingUse>,
    /// Memory files that the tree wrote to or mapped, with their part of `peak_footprint`.
    pub shared_files: Vec<SharedFile>,
    /// The memory files that the command filled, and that were still there when it had ended.
    #[serde(default)]
    pub left_behind: Vec<SharedFile>,
    /// The largest call sites of each metric that has stacks.
    pub top_sites: BTreeMap<Metric, Vec<TopSite>>,
    /// The footprint's largest sites, with all stacks that have the same innermost frame of own code as one.
    #[serde(default)]
    pub own_sites: BTreeMap<Metric, Vec<TopSite>>,
    /// The same, with a row for each chain of own callers. Comparisons use these.
    #[serde(default)]
    pub own_stacks: BTreeMap<Metric, Vec<TopSite>>,
    /// What `--own` has named as own code. If it is empty, tracer has guessed.
    #[serde(default)]
    pub own_code: Vec<String>,
    /// The sites whose live bytes were still growing at the end, fastest first.
    #[serde(default)]
    pub leaks: Vec<Leak>,
    pub allocation_sizes: Vec<SizeClass>,
    pub unwinding: Unwinding,
    /// Bytes of each resident metric that its stacks were scaled down by, because the kernel took pages back
    /// without saying which.
    pub scaled_down_bytes: BTreeMap<Metric, u64>,
    #[serde(default)]
    pub probes: ProbeCost,
    pub lost_events: u64,
    pub warnings: Vec<String>,
}

impl Report {
    /// Why `suggested_limit` is not to be used. A lower bound, shown as a limit, would read as "this or more is safe".
    pub fn why_no_safe_limit(&self) -> Option<&str> {
        let limit = &self.metrics[&Metric::SuggestedLimit];
        let doubt =
            (limit.quality >= Quality::Incomplete).then(|| limit.reason.as_deref().unwrap_or("data is missing"));
        self.exit.oom_killed.then_some(OomKill::DOUBT).or(doubt)
    }

    /// `None` unless the cgroup's memory files from before the trace add to the footprint's peak.
    pub fn need_with_earlier_files(&self) -> Option<u64> {
        self.cgroup
            .as_ref()
            .map(|it| it.peak_needed_bytes)
            .filter(|&bytes| Some(bytes) > self.value(Metric::PeakFootprint))
    }

    pub fn oom_kill_count(&self) -> u64 {
        self.oom_kills_left_out.saturating_add(self.oom_kills.len() as u64)
    }

    /// The kill that the report was saved for.
    pub fn own_kill(&self) -> Option<&OomKill> {
        self.oom_kills.last().filter(|_| self.trigger == Some(Trigger::OomKill))
    }

    pub fn value(&self, metric: Metric) -> Option<u64> {
        self.metrics.get(&metric)?.value
    }

    /// A vfork child has no memory of its own.
    pub fn processes_with_memory(&self) -> impl Iterator<Item = &Process> {
        self.processes.iter().filter(|process| process.started_by != StartedBy::Vfork)
    }

    /// If so, a site is shown with the name of its program.
    pub fn has_several_programs(&self) -> bool {
        self.processes.iter().any(|process| process.name() != self.processes[0].name())
    }

    /// The parts of the footprint: at the end for `end_footprint`, and else at its peak.
    pub fn footprint_parts(&self, metric: Metric) -> [(&'static str, u64); 7] {
        let at_peak = || self.at_peak.get(&Metric::PeakFootprint).copied().unwrap_or_default();
        if metric == Metric::EndFootprint { self.at_end } else { at_peak() }.footprint_parts()
    }

    /// The metric whose stacks are exported unless another is asked for. A report during a trace is about its moment.
    pub fn main_metric(&self) -> Metric {
        match (&self.focus, self.trigger) {
            (Some(_), _) => Metric::PeakFootprint,
            (_, Some(_)) => Metric::EndAnon,
            _ => Metric::PeakAnon,
        }
    }

    /// Likewise for what people read.
    pub fn shown_metric(&self) -> Metric {
        self.explaining(if self.trigger.is_some() { Metric::EndFootprint } else { Metric::PeakFootprint })
    }

    /// The metric itself, unless the report is from before the footprint had stacks.
    pub fn explaining(&self, metric: Metric) -> Metric {
        match metric {
            Metric::PeakFootprint if self.lacks_footprint_stacks() => Metric::PeakAnon,
            Metric::EndFootprint if self.lacks_footprint_stacks() => Metric::EndAnon,
            _ => metric,
        }
    }

    pub fn lacks_footprint_stacks(&self) -> bool {
        self.top_sites.contains_key(&Metric::PeakAnon) && !self.top_sites.contains_key(&Metric::PeakFootprint)
    }

    pub const NO_FOOTPRINT_STACKS: &str = "an earlier tracer wrote this file, which has no stacks for the footprint";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Backend {
    Ebpf,
    Ptrace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Run,
    Attach,
}

/// The stretch of a run whose highest moment a report is about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Focus {
    /// Its name, if it is a phase.
    pub phase: Option<String>,
    pub start_ns: u64,
    pub end_ns: u64,
}

/// The reason for a report during a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    /// A signal, or a key of the live view.
    Request,
    /// The footprint passed a size that `--report-above` gave.
    Threshold,
    OomKill,
}

/// How the trace was taken.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Settings {
    pub mode: Mode,
    /// Whether the allocator was probed.
    pub heap: bool,
    /// Whether new processes were held until their probes were live.
    pub hold: bool,
    pub stacks: bool,
    /// Whose stacks `top_sites` shows for resident memory.
    pub blame: Blame,
    pub memory_limit_bytes: Option<u64>,
    /// Whether address randomisation was switched off.
    #[serde(default)]
    pub fixed_addresses: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct System {
    /// `x86-64` or `arm64`.
    #[serde(default = "System::first_architecture")]
    pub architecture: String,
    pub kernel: String,
    pub memory_total_bytes: u64,
    pub page_size_bytes: u64,
    pub cpus: u32,
}

impl System {
    /// That of a file which names none.
    pub fn first_architecture() -> String {
        "x86-64".into()
    }
}

/// The kinds of memory at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Composition {
    pub anon_bytes: u64,
    pub swap_bytes: u64,
    pub shmem_bytes: u64,
    pub hugetlb_bytes: u64,
    pub page_table_bytes: u64,
    /// The part of `file_bytes` that is locked.
    #[serde(default)]
    pub locked_bytes: u64,
    /// What `peak_kernel` counts.
    #[serde(default)]
    pub kernel_bytes: u64,
    /// Mapped file pages. Only those that are locked or in a ring are part of the footprint.
    pub file_bytes: u64,
    /// The part of the anonymous memory that the program gave back with `MADV_FREE`, and may since have reused.
    pub lazily_freed_bytes: u64,
    /// Requested from the allocator, touched or not. Null when the heap was not traced.
    pub heap_bytes: Option<u64>,
    /// Accessible anonymous mappings, touched or not.
    pub virtual_anon_bytes: u64,
}

impl Composition {
    pub fn footprint_parts(&self) -> [(&'static str, u64); 7] {
        [
            ("anonymous", self.anon_bytes),
            ("swapped", self.swap_bytes),
            ("shared", self.shmem_bytes),
            ("hugetlb", self.hugetlb_bytes),
            ("page tables", self.page_table_bytes),
            ("locked files", self.locked_bytes),
            ("kernel buffers", self.kernel_bytes),
        ]
    }

    pub fn footprint_bytes(&self) -> u64 {
        let pages = self.anon_bytes + self.swap_bytes + self.shmem_bytes + self.hugetlb_bytes + self.locked_bytes;
        pages + self.page_table_bytes + self.kernel_bytes
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MappingUse {
    /// A path, or a kind in brackets.
    pub name: String,
    pub file_backed: bool,
    /// The most that was mapped and accessible at once, summed over processes.
    pub peak_mapped_bytes: u64,
    /// The most that was resident at once, of the pages that tracer saw being touched.
    pub peak_resident_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SharedFile {
    pub path: String,
    pub bytes: u64,
    /// The id of the process that first wrote to it or mapped it.
    pub writer_id: Option<u32>,
}

/// Allocations of more than half of `up_to_bytes`, and at most that.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SizeClass {
    pub up_to_bytes: u64,
    pub allocations: u64,
}

/// How the stacks of heap allocations were unwound.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Unwinding {
    /// Allocations whose stack reaches the entry of the thread.
    pub complete: u64,
    /// The others, by cause.
    pub cut: BTreeMap<String, u64>,
    /// Stacks of any kind whose outer frames were taken from an earlier stack with the same inner frames and depth.
    pub guessed: u64,
}
