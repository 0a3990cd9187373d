//! What the running kernel offers, from its type information and never from its version.

use anyhow::{Context, Result, ensure};
use tracer_ebpf::state::Layout;

use super::btf::KernelTypes;
use super::layout;
use crate::capture::is_switched_off;

const BTF_PATH: &str = "/sys/kernel/btf/vmlinux";

const CHARGES: (&str, &str) = ("memcg_state", "mod_memcg_lruvec_state");
/// Programs and their tracepoints. Those that start to follow something come after those that see it end.
const TRACEPOINTS: [(&str, &str); 7] = [
    ("exit_mmap", "exit_mmap"),
    ("process_exit", "sched_process_exit"),
    ("rss_stat", "rss_stat"),
    ("page_cache_delete", "mm_filemap_delete_from_page_cache"),
    ("sys_exit", "sys_exit"),
    ("task_newtask", "task_newtask"),
    ("process_exec", "sched_process_exec"),
];
/// Likewise for programs that need no types, and so can serve several tracepoints.
const UNTYPED: [(&str, &str); 2] = [("page_fault", "page_fault_user"), ("page_fault", "page_fault_kernel")];
/// In their place, before Linux 6.2.
const LAGGING: [(&str, &str); 3] = [
    ("lagging_page_fault", "page_fault_user"),
    ("lagging_page_fault", "page_fault_kernel"),
    ("lagging_switch", "sched_switch"),
];

pub struct Features {
    pub layout: Layout,
    /// BTF with the ids of the places that programs attach to.
    pub hooks: Vec<u8>,
    /// Whether the kernel's counters can be read to the page.
    pub exact_levels: bool,
    pub charges: bool,
    /// Whether an exit is reported only once its memory is gone.
    pub late_exit: bool,
    pub multi_links: bool,
}

impl Features {
    pub fn read() -> Result<Self> {
        let fix = "use a kernel with CONFIG_DEBUG_INFO_BTF, and mount /sys";
        let data = std::fs::read(BTF_PATH).with_context(|| format!("cannot read {BTF_PATH}; {fix}"))?;
        Self::parse(&data).with_context(|| format!("cannot use {BTF_PATH}"))
    }

    fn parse(data: &[u8]) -> Result<Self> {
        let types = KernelTypes::parse(data)?;
        for (_, tracepoint) in UNTYPED.into_iter().chain(TRACEPOINTS) {
            let fix = "use a distribution's kernel, Linux 6.1 or later";
            ensure!(types.has_tracepoint(tracepoint), "this kernel lacks the tracepoint {tracepoint}; {fix}");
        }
        Ok(Self {
            layout: layout::read(&types)?,
            hooks: types.abridged([CHARGES].into_iter().chain(TRACEPOINTS).map(|(_, tracepoint)| tracepoint)),
            exact_levels: types.size("mm_rss_stat").is_none(),
            charges: types.has_tracepoint(CHARGES.1) && !is_switched_off("charges"),
            // The release that moved this tracepoint also gave it a record of its own.
            late_exit: types.size("trace_event_raw_sched_process_exit").is_none(),
            multi_links: types.constant("bpf_attach_type", "BPF_TRACE_UPROBE_MULTI").is_some()
                && !is_switched_off("multi-links"),
        })
    }

    /// The programs for this kernel with their tracepoints, in the order in which to attach them.
    pub fn tracepoints(&self) -> Vec<(&'static str, &'static str)> {
        let untyped = if self.layout.task_own_counts == 0 { &UNTYPED[..] } else { &LAGGING };
        [untyped, self.charges.then_some(CHARGES).as_slice(), &TRACEPOINTS].concat()
    }
}
