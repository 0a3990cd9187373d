//! Choosing the cheapest trace that answers the limits and fills the outputs, and that compares with the baseline.

use super::given::Given;
use super::limits::Limits;
use crate::analysis::gate::{Declaring, Subject};
use crate::capture::{BackendChoice, Options};
use crate::event::Doubt;
use crate::metric::{Metric, Unit};
use crate::profile::{Backend, Blame, Mode};

/// `asked` has all that `run` would do with the same flags. Those flags win over the limits and the baseline.
pub fn needed(asked: Options, heap_flag: bool, limits: &Limits, given: &Given) -> Options {
    let baseline = limits.baseline().filter(|_| !limits.updates_baseline).map(|baseline| baseline.brief.conditions);
    let earlier = baseline.as_ref().map(|conditions| conditions.settings);
    let on_functions = || limits.budget.limits.iter().filter(|it| matches!(it.subject, Subject::Function { .. }));
    let typed_blame = given.has("blame").then_some(asked.blame);
    // What a function holds is its live blocks, which only heap probes show.
    let for_functions = typed_blame.is_none() && on_functions().any(|limit| limit.metric.is_resident());
    let heap = asked.heap
        && (heap_flag
            || for_functions
            || typed_blame == Some(Blame::Allocation)
            || limits.metrics().chain(given.metric()).any(Metric::is_heap)
            || earlier.is_some_and(|settings| settings.heap));
    // Without heap probes, stacks are sampled and cheap, and they let a failure name its cause.
    let explains = earlier.map_or(limits.metrics().any(|it| it.unit() != Unit::Nanoseconds), |it| it.stacks);
    let stacks = asked.stacks
        && (explains
            || limits.budget.declared != Declaring::Unlikely
            || on_functions().next().is_some()
            || !limits.budget.suppressions.is_empty()
            || given.outputs().any(|flag| !["json", "csv"].contains(&flag)));
    let blame = match typed_blame {
        Some(typed) => typed,
        None if !heap => Blame::Touch,
        None => earlier.filter(|_| !for_functions).map_or(Blame::Allocation, |settings| settings.blame),
    };
    // eBPF is the first choice anyway. Where it is not allowed, a warning serves better than a refusal.
    let follows_ptrace = baseline.is_some_and(|it| it.backend == Backend::Ptrace) && !given.has("backend") && !heap;
    Options {
        backend: if follows_ptrace { BackendChoice::Ptrace } else { asked.backend },
        heap,
        why_no_heap: if asked.heap { Doubt::HeapNotNeeded } else { Doubt::HeapDeclined },
        stacks,
        blame,
        hold: asked.hold
            && earlier.is_none_or(|settings| settings.hold || !settings.heap || settings.mode == Mode::Attach),
        memory_limit_bytes: asked.memory_limit_bytes.or(earlier.and_then(|settings| settings.memory_limit_bytes)),
        fixed_addresses: asked.fixed_addresses || earlier.is_some_and(|settings| settings.fixed_addresses),
        ..asked
    }
}
