//! Call stacks as places in files. They are stored as they are met, and named only when a profile needs them.

use rustc_hash::FxHashMap;
use tracer_ebpf::unwind::End;

use super::perf_map::PerfMap;
use crate::binary::{Code, Location};
use crate::event::StackId;
use crate::profile::{Cut, Frame, Index, VDSO};

/// Stacks that start alike share their nodes. Past either limit, a new stack is folded.
const MAX_STACKS: usize = 250_000;
const MAX_NODES: usize = 2_500_000;
/// A folded stack keeps this many of its innermost frames, for as long as the spare nodes last.
const FOLDED_FRAMES: usize = 3;
const SPARE_NODES: usize = 20_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Step {
    Cut(Cut),
    Call(Location),
}

impl Step {
    pub fn cut(self) -> Option<Cut> {
        if let Self::Cut(cut) = self { Some(cut) } else { None }
    }
}

/// What the offsets of a [`Location`] count in.
pub(super) enum Source<'a> {
    File(&'a Code),
    /// They are addresses.
    Generated(&'a PerfMap),
    /// They are indices.
    Named(&'a [Frame]),
}

const NO_CALLER: u32 = u32::MAX;
/// In place of a file's index.
const NAMED: u32 = u32::MAX;

/// All that it takes to name the stacks of a table.
#[derive(Clone, Default)]
pub struct Stacks {
    codes: Vec<Code>,
    /// By the index that stands for each process's generated code.
    perf_maps: FxHashMap<u32, PerfMap>,
    /// Frames that came with their names, as an interpreter's do.
    named: Vec<Frame>,
    steps: Vec<Step>,
    /// The caller's node and the step.
    nodes: Vec<(u32, u32)>,
}

impl Stacks {
    pub(super) fn node_count(&self) -> usize {
        self.nodes.len()
    }

    pub(super) fn step_count(&self) -> usize {
        self.steps.len()
    }

    /// The index of each node and of its step, innermost first.
    pub(super) fn walk(&self, stack: StackId) -> impl Iterator<Item = (usize, usize)> {
        let caller = |&node: &u32| Some(self.nodes[node as usize].0).filter(|&caller| caller != NO_CALLER);
        std::iter::successors(Some(stack.0), caller).map(|node| (node as usize, self.nodes[node as usize].1 as usize))
    }

    pub(super) fn step(&self, index: usize) -> Step {
        self.steps[index]
    }

    pub(super) fn source(&self, code: u32) -> Source<'_> {
        match self.perf_maps.get(&code) {
            _ if code == NAMED => Source::Named(&self.named),
            Some(map) => Source::Generated(map),
            None => Source::File(&self.codes[code as usize]),
        }
    }
}

fn cut_by(end: End) -> Option<Cut> {
    Some(match end {
        End::Complete => return None,
        End::RuleMissing | End::NoRoom => Cut::CollectorBusy,
        End::TooDeep => Cut::TooDeep,
        End::Unreadable => Cut::Unreadable,
        End::NoUnwindInfo => Cut::NoUnwindInfo,
        End::UnsupportedRule => Cut::UnsupportedRule,
    })
}

#[derive(Default)]
pub struct StackTable {
    all: Stacks,
    /// The index of the vDSO.
    kernel_code: Option<u32>,
    named_ids: Index,
    step_ids: Index,
    node_ids: Index,
    /// The previous stack from its root down. The next one usually starts the same way.
    previous: Vec<(Step, u32)>,
    /// How many calls of [`Self::intern`] have added nodes.
    whole_stacks: usize,
    /// The number of nodes when a limit was reached.
    full_at: Option<usize>,
}

impl StackTable {
    pub fn add_code(&mut self, code: Code) -> u32 {
        self.all.codes.push(code);
        self.all.codes.len() as u32 - 1
    }

    pub fn code(&self, index: u32) -> &Code {
        &self.all.codes[index as usize]
    }

    /// The index for the vDSO. It has no file, and must not be taken for a JIT's code.
    pub fn kernel_code(&mut self) -> u32 {
        let index = self.kernel_code.unwrap_or_else(|| self.add_code(Code { path: VDSO.into(), module: None }));
        *self.kernel_code.insert(index)
    }

    /// An index for one process's generated code, in which offsets are addresses.
    pub fn add_generated(&mut self, map: PerfMap) -> u32 {
        let index = self.add_code(Code { path: Frame::generated().name, module: None });
        self.all.perf_maps.insert(index, map);
        index
    }

    pub fn named(&mut self, frame: Frame) -> Location {
        Location { code: Some(NAMED), offset: self.named_ids.intern(&mut self.all.named, frame).into() }
    }

    /// `frames` are innermost first, and there is at least one.
    pub fn intern(&mut self, frames: &[Location], end: End) -> StackId {
        let calls = |count: usize| frames.iter().take(count).rev().map(|&at| Step::Call(at));
        let (before, full_at) = (self.all.nodes.len(), self.full_at);
        if let Some(stack) =
            self.follow(cut_by(end).map(Step::Cut).into_iter().chain(calls(usize::MAX)), full_at.is_none())
        {
            self.whole_stacks += usize::from(self.all.nodes.len() > before);
            if self.whole_stacks >= MAX_STACKS || self.all.nodes.len() >= MAX_NODES {
                self.full_at.get_or_insert(self.all.nodes.len());
            }
            return stack;
        }
        let has_room = full_at.is_some_and(|full_at| before < full_at + SPARE_NODES);
        let folded = self.follow([Step::Cut(Cut::TooManyStacks)].into_iter().chain(calls(FOLDED_FRAMES)), has_room);
        folded.or_else(|| self.follow([Step::Cut(Cut::TooManyStacks)].into_iter(), true)).expect("it may add the node")
    }

    /// The stack of these steps from the root down. It is `None` if that takes a new node, unless it `may_add` those.
    fn follow(&mut self, steps: impl Iterator<Item = Step>, may_add: bool) -> Option<StackId> {
        let mut caller = NO_CALLER;
        for (depth, step) in steps.enumerate() {
            if let Some(&(_, stack)) = self.previous.get(depth).filter(|(same, _)| *same == step) {
                caller = stack;
                continue;
            }
            caller = if may_add {
                let step_id = self.step_ids.intern(&mut self.all.steps, step);
                self.node_ids.intern(&mut self.all.nodes, (caller, step_id))
            } else {
                self.node_ids.find(&self.all.nodes, &(caller, self.step_ids.find(&self.all.steps, &step)?))?
            };
            self.previous.truncate(depth);
            self.previous.push((step, caller));
        }
        Some(StackId(caller))
    }

    pub fn copy(&self) -> Stacks {
        self.all.clone()
    }

    /// Leaves it empty.
    pub fn take(&mut self) -> Stacks {
        std::mem::take(self).all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 40 frames, each one of two by a bit of `path`, under an innermost one of its own.
    fn stack(path: u64, innermost: u64) -> Vec<Location> {
        let bits = (0..40).map(|bit| path.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (bit + 8) & 1);
        [innermost].into_iter().chain(bits).map(|offset| Location { code: None, offset }).collect()
    }

    #[test]
    fn past_the_limit_new_stacks_are_folded_and_known_ones_stay_whole() {
        let mut table = StackTable::default();
        let first = table.intern(&stack(0, 2), End::Complete);
        (1..160_000).for_each(|path| _ = table.intern(&stack(path, path), End::Complete));
        assert!((MAX_NODES + SPARE_NODES..MAX_NODES + SPARE_NODES + 50).contains(&table.all.nodes.len()));
        assert_eq!(table.intern(&stack(0, 2), End::Complete), first);
        let bare = table.intern(&stack(1 << 40, 1 << 40), End::Complete);
        let steps = Vec::from_iter(table.all.walk(bare).map(|(_, step)| table.all.step(step).cut()));
        assert_eq!(steps, [Some(Cut::TooManyStacks)]);
    }
}
