//! What the running kernel offers, from its type information wherever that tells.

use anyhow::{Context, Result, ensure};
use procfs::KernelVersion;
use tracer_ebpf::state::Layout;

use super::btf::KernelTypes;
use super::hooks::{self, Hook, Place};
use super::layout;
use crate::host::switch::Switch;

const BTF_PATH: &str = "/sys/kernel/btf/vmlinux";

pub struct Features {
    pub layout: Layout,
    /// In the order in which to attach them. They have twins only where the kernel needs those.
    pub hooks: Vec<Hook>,
    /// BTF with the ids of the places that programs attach to.
    pub places: Vec<u8>,
    /// The ids of the functions that switch preemption off and on.
    pub preemption: Option<[u32; 2]>,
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
        let has = |place| !matches!(place, Place::Typed(name) | Place::Untyped(name) if !types.has_tracepoint(name));
        let layout = layout::read(&types)?;
        let faults = if layout.task_own_counts == 0 { &hooks::FAULTS[..] } else { &hooks::LAGGING_FAULTS };
        let charges = has(hooks::CHARGES.place) && !Switch::Charges.is_off();
        let mut hooks = [faults, charges.then_some(hooks::CHARGES).as_slice(), &hooks::ALWAYS].concat();
        if Switch::Twins.is_off() || !preempts_programs() {
            hooks.iter_mut().for_each(|hook| hook.twin = None);
        }
        let mut tracepoints = Vec::new();
        for (_, place) in hooks.iter().flat_map(Hook::programs) {
            let (Place::Typed(name) | Place::Untyped(name) | Place::Perf(name)) = place;
            ensure!(
                has(place),
                "this kernel lacks the tracepoint {name}; use a distribution's kernel, Linux 6.1 or later"
            );
            tracepoints.push(name);
        }
        let [disable, enable] = ["bpf_preempt_disable", "bpf_preempt_enable"].map(|name| types.function(name));
        Ok(Self {
            layout,
            hooks,
            places: types.abridged(tracepoints.into_iter()),
            preemption: disable.zip(enable).map(Into::into),
            charges,
            // The release that moved this tracepoint also gave it a record of its own.
            late_exit: types.size("trace_event_raw_sched_process_exit").is_none(),
            multi_links: types.constant("bpf_attach_type", "BPF_TRACE_UPROBE_MULTI").is_some()
                && !Switch::MultiLinks.is_off(),
        })
    }
}

/// Whether a tracepoint's program can be preempted, which no type shows. A wrong "no" costs labels, and no wrong figure.
fn preempts_programs() -> bool {
    let is_new = KernelVersion::current().is_ok_and(|kernel| kernel.major >= 7);
    is_new && (Switch::FixedPreemption.is_off() || !was_booted_without_preemption())
}

/// Most kernels from 7.0 on ignore the wish for that, so only their own word counts.
fn was_booted_without_preemption() -> bool {
    const READ_ALL: i32 = 3;
    let is_wish = |word: &String| matches!(word.as_str(), "preempt=none" | "preempt=voluntary");
    if !procfs::cmdline().is_ok_and(|words| words.iter().any(is_wish)) {
        return false;
    }
    let mut log = vec![0u8; 256 << 10];
    // SAFETY: the kernel writes no more than the length that it is given.
    let length = unsafe { libc::klogctl(READ_ALL, log.as_mut_ptr().cast(), log.len() as i32) };
    says_no_preemption(&String::from_utf8_lossy(&log[..length.max(0) as usize]))
}

/// The line from the boot is soon pushed out by reports such as those of OOM kills, which name the mode too.
fn says_no_preemption(log: &str) -> bool {
    let modes = ["Dynamic Preempt: ", " PREEMPT("].into_iter().filter_map(|start| Some(log.rsplit_once(start)?.1));
    modes.min_by_key(|rest| rest.len()).is_some_and(|mode| mode.starts_with("none") || mode.starts_with("voluntary"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_word_on_preemption_counts() {
        let (boot, report) = ("Dynamic Preempt: none\n", "Not tainted 7.3.0 #1 PREEMPT");
        let logs = [boot.to_owned(), format!("{report}(voluntary)"), format!("{boot}{report}(full)"), String::new()];
        assert_eq!(logs.map(|log| says_no_preemption(&log)), [true, true, false, false]);
    }
}
