//! Call stacks as places in files. They are stored as they are met, and named only when a profile needs them.

use rustc_hash::FxHashMap;
use tracer_ebpf::unwind::End;

use super::demangle;
use super::names::Names;
use super::perf_map::{GENERATED_CODE, PerfMap};
use crate::binary::{Code, Location};
use crate::event::StackId;
use crate::profile::{CallTreeBuilder, Frame, FrameKind, Index, NodeId};

pub const TOO_MANY_STACKS: &str = "too many stacks";

/// Stacks that start alike share their nodes. Past either limit, a new stack is folded.
const MAX_STACKS: usize = 250_000;
const MAX_NODES: usize = 1_000_000;
/// A folded stack keeps this many of its innermost frames, for as long as the spare nodes last.
const FOLDED_FRAMES: usize = 3;
const SPARE_NODES: usize = 20_000;

/// Why a stack does not reach the entry of its thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cut(End);

impl Cut {
    pub fn of(end: End) -> Option<Self> {
        (end != End::Complete).then_some(Self(end))
    }

    fn cause(self) -> &'static str {
        match self.0 {
            End::Complete | End::RuleMissing | End::NoRoom => "collector busy",
            End::TooDeep => "too deep",
            End::Unreadable => "stack unreadable",
            End::NoUnwindInfo => "no unwind information",
            End::UnsupportedRule => "unsupported unwind rule",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Step {
    Cut(Cut),
    Folded,
    Call(Location),
}

const NO_CALLER: u32 = u32::MAX;
/// In place of a file's index: the offset is an index into the named frames.
const NAMED: u32 = u32::MAX;

#[derive(Default)]
pub struct StackTable {
    codes: Vec<Code>,
    names: FxHashMap<u32, Names>,
    /// By the index that stands for each process's generated code.
    perf_maps: FxHashMap<u32, PerfMap>,
    /// Frames that came with their names, as an interpreter's do.
    named: Vec<Frame>,
    named_ids: Index,
    steps: Vec<Step>,
    step_ids: Index,
    /// The caller's stack and the step.
    stacks: Vec<(u32, u32)>,
    stack_ids: Index,
    /// The previous stack from its root down. The next one usually starts the same way.
    previous: Vec<(Step, u32)>,
    /// How many calls of [`Self::intern`] have added nodes.
    whole_stacks: usize,
    /// The number of nodes when a limit was reached.
    full_at: Option<usize>,
}

impl StackTable {
    pub fn add_code(&mut self, code: Code) -> u32 {
        self.codes.push(code);
        self.codes.len() as u32 - 1
    }

    pub fn code(&self, index: u32) -> &Code {
        &self.codes[index as usize]
    }

    /// An index for one process's generated code, in which offsets are addresses.
    pub fn add_generated(&mut self, map: PerfMap) -> u32 {
        let index = self.add_code(Code { path: GENERATED_CODE.into(), module: None });
        self.perf_maps.insert(index, map);
        index
    }

    pub fn named(&mut self, frame: Frame) -> Location {
        Location { code: Some(NAMED), offset: self.named_ids.intern(&mut self.named, frame).into() }
    }

    /// `frames` are innermost first, and there is at least one.
    pub fn intern(&mut self, frames: &[Location], cut: Option<Cut>) -> StackId {
        let calls = |count: usize| frames.iter().take(count).rev().map(|&at| Step::Call(at));
        let (before, full_at) = (self.stacks.len(), self.full_at);
        if let Some(stack) = self.follow(cut.map(Step::Cut).into_iter().chain(calls(usize::MAX)), full_at.is_none()) {
            self.whole_stacks += usize::from(self.stacks.len() > before);
            if self.whole_stacks >= MAX_STACKS || self.stacks.len() >= MAX_NODES {
                self.full_at.get_or_insert(self.stacks.len());
            }
            return stack;
        }
        let has_room = full_at.is_some_and(|full_at| before < full_at + SPARE_NODES);
        let folded = self.follow([Step::Folded].into_iter().chain(calls(FOLDED_FRAMES)), has_room);
        folded.or_else(|| self.follow([Step::Folded].into_iter(), true)).expect("it may add the node")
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
                let step_id = self.step_ids.intern(&mut self.steps, step);
                self.stack_ids.intern(&mut self.stacks, (caller, step_id))
            } else {
                self.stack_ids.find(&self.stacks, &(caller, self.step_ids.find(&self.steps, &step)?))?
            };
            self.previous.truncate(depth);
            self.previous.push((step, caller));
        }
        Some(StackId(caller))
    }

    /// A function that names stacks for one call tree.
    pub fn namer(&mut self) -> impl FnMut(StackId, &mut CallTreeBuilder) -> NodeId {
        self.perf_maps.values_mut().for_each(|map| _ = map.refresh());
        let mut nodes: Vec<Option<NodeId>> = vec![None; self.stacks.len()];
        let mut step_frames: Vec<Option<Vec<u32>>> = vec![None; self.steps.len()];
        let mut unnamed = Vec::new();
        move |stack, calls| {
            let mut outer = stack.0;
            while outer != NO_CALLER && nodes[outer as usize].is_none() {
                unnamed.push(outer as usize);
                outer = self.stacks[outer as usize].0;
            }
            let mut node = nodes.get(outer as usize).copied().flatten();
            while let Some(index) = unnamed.pop() {
                let step = self.stacks[index].1 as usize;
                let frames = step_frames[step].get_or_insert_with(|| {
                    self.frames(self.steps[step]).into_iter().map(|frame| calls.intern(frame)).collect()
                });
                node = frames.iter().fold(node, |caller, &frame| Some(calls.push_index(caller, frame)));
                nodes[index] = node;
            }
            let mut node = node.expect("every step has a frame");
            while let Some(caller) =
                calls.tree().caller(node).filter(|_| demangle::is_plumbing(&calls.tree().frame(node).name))
            {
                node = caller;
            }
            node
        }
    }

    /// Outermost first; more than one where functions were inlined.
    fn frames(&mut self, step: Step) -> Vec<Frame> {
        let generated = || Frame::bare(FrameKind::Unnamed, GENERATED_CODE);
        match step {
            Step::Cut(cut) => vec![Frame::cut(cut.cause())],
            Step::Folded => vec![Frame::cut(TOO_MANY_STACKS)],
            Step::Call(Location { code: None, .. }) => vec![generated()],
            Step::Call(Location { code: Some(NAMED), offset }) => vec![self.named[offset as usize].clone()],
            Step::Call(Location { code: Some(index), offset }) if self.perf_maps.contains_key(&index) => {
                vec![self.perf_maps[&index].frame(offset).unwrap_or_else(generated)]
            }
            Step::Call(Location { code: Some(index), offset }) => {
                let code = &self.codes[index as usize];
                self.names.entry(index).or_insert_with(|| Names::load(code)).frames(code, offset)
            }
        }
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
        let first = table.intern(&stack(0, 2), None);
        (1..120_000).for_each(|path| _ = table.intern(&stack(path, path), None));
        assert!((MAX_NODES + SPARE_NODES..MAX_NODES + SPARE_NODES + 50).contains(&table.stacks.len()));
        assert_eq!(table.intern(&stack(0, 2), None), first);
        let (bare, mut calls) = (table.intern(&stack(1 << 40, 1 << 40), None), CallTreeBuilder::default());
        let node = table.namer()(bare, &mut calls);
        assert_eq!(calls.tree().frame(node).cut_cause(), Some(TOO_MANY_STACKS));
    }
}
