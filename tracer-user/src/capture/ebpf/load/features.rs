//! What the running kernel offers, from its type information wherever that tells.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::{io, ptr, slice};

use anyhow::{Context, Result};
use procfs::KernelVersion;
use rustix::mm::{MapFlags, ProtFlags, mmap};
use tracer_ebpf::state::Layout;

use super::btf::KernelTypes;
use super::hooks::{self, Hook, Place};
use super::layout;
use super::object::Use;
use crate::host::switch::Switch;

const BTF_PATH: &str = "/sys/kernel/btf/vmlinux";
/// In the record of `mmap_lock_released`.
const WRITE_FLAG_AT: u32 = 24;

pub struct Features {
    pub layout: Layout,
    /// In the order in which to attach them. They have twins only where the kernel needs those.
    pub hooks: Vec<Hook>,
    /// How each of their programs is loaded.
    pub uses: HashMap<String, Use>,
    pub iterators: Use,
    /// The ids of the functions that switch preemption off and on.
    pub preemption: Option<[u32; 2]>,
    pub charges: bool,
    /// Whether the hooks infer system calls, in place of tracing them.
    pub quiet: bool,
    /// Whether an exit is reported only once its memory is gone.
    pub late_exit: bool,
    pub multi_links: bool,
}

impl Features {
    /// `may_be_quiet` says that the trace can do without the tracepoint of system calls.
    pub fn read(may_be_quiet: bool) -> Result<Self> {
        let fix = "use a kernel with CONFIG_DEBUG_INFO_BTF, and mount /sys";
        let data = type_information().with_context(|| format!("cannot read {BTF_PATH}; {fix}"))?;
        Self::parse(&data, may_be_quiet).with_context(|| format!("cannot use {BTF_PATH}"))
    }

    fn parse(data: &[u8], may_be_quiet: bool) -> Result<Self> {
        let types = KernelTypes::parse(data)?;
        let use_at = |place| match place {
            Place::Typed(name) => types.tracepoint(name).map(Use::Typed),
            Place::Untyped(name) => types.tracepoint(name).map(|_| Use::Untyped),
            Place::Perf(_) => Some(Use::Perf),
            Place::Counter(_) => Some(Use::Counter),
        };
        let layout = layout::read(&types)?;
        let faults = hooks::faults(layout.task_own_counts != 0);
        let charges = use_at(hooks::CHARGES.place).is_some() && !Switch::Charges.is_off();
        let can_be_quiet = || {
            // Before Linux 6.13 the lock's tracepoints spell out a cgroup's path each time.
            let is_cheap = types.offset("trace_event_raw_mmap_lock.memcg_id").is_some();
            let tree = [layout.mm_tree_root, layout.leaf_type, layout.gap_node_type, layout.area_length];
            let locks = [layout.mm_locked_vm, layout.mm_new_flags, layout.mm_lock_number, layout.vma_lock_number];
            let is_known = !tree.contains(&0)
                && !locks.contains(&0)
                && types.offset("trace_event_raw_mmap_lock.write") == Some(WRITE_FLAG_AT);
            is_cheap
                && is_known
                && hooks::QUIET.iter().all(|hook| use_at(hook.place).is_some())
                && has_memory_controller()
        };
        let quiet = may_be_quiet && charges && !Switch::QuietCalls.is_off() && can_be_quiet();
        let calls = if quiet {
            hooks::QUIET.into()
        } else {
            Vec::from_iter(charges.then_some(hooks::CHARGES).into_iter().chain([hooks::CALLS]))
        };
        let mut hooks = [&faults[..], &calls, &hooks::ALWAYS].concat();
        if Switch::Twins.is_off() || !preempts_programs() {
            hooks.iter_mut().for_each(|hook| hook.twin = None);
        }
        let lacks = |what: &str| format!("this kernel lacks {what}; use a distribution's kernel, Linux 6.1 or later");
        let uses = hooks.iter().flat_map(Hook::programs).map(|(program, place)| {
            let name = if let Place::Typed(name) | Place::Untyped(name) = place { name } else { "" };
            Ok((program, use_at(place).with_context(|| lacks(&format!("the tracepoint {name}")))?))
        });
        let [disable, enable] = ["bpf_preempt_disable", "bpf_preempt_enable"].map(|name| types.function(name));
        Ok(Self {
            layout,
            uses: uses.collect::<Result<_>>()?,
            hooks,
            iterators: Use::Iterator(types.function("bpf_iter_task").with_context(|| lacks("task iterators"))?),
            preemption: disable.zip(enable).map(Into::into),
            charges,
            quiet,
            // The release that moved this tracepoint also gave it a record of its own.
            late_exit: types.size("trace_event_raw_sched_process_exit").is_none(),
            multi_links: types.constant("bpf_attach_type", "BPF_TRACE_UPROBE_MULTI").is_some()
                && !Switch::MultiLinks.is_off(),
        })
    }
}

/// From Linux 6.16 it can be mapped, which saves a tenth of tracer's start. The pages are the kernel's own.
fn type_information() -> io::Result<Cow<'static, [u8]>> {
    let file = File::open(BTF_PATH)?;
    let length = file.metadata()?.len() as usize;
    // SAFETY: the kernel never changes the file, and nothing removes the mapping.
    unsafe {
        match mmap(ptr::null_mut(), length, ProtFlags::READ, MapFlags::PRIVATE, &file, 0) {
            Ok(start) => Ok(slice::from_raw_parts(start.cast(), length).into()),
            Err(_) => std::fs::read(BTF_PATH).map(Cow::from),
        }
    }
}

/// Without it there are no charges to show a write to a memory file.
fn has_memory_controller() -> bool {
    let switches_it_off = |word: &String| word.starts_with("cgroup_disable=") && word.contains("memory");
    procfs::cmdline().is_ok_and(|words| !words.iter().any(switches_it_off))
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
