//! Finding the place in glibc's `malloc` that only large requests pass. Its inner functions have no symbols.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashSet;
use tracer_ebpf::state::cookie;

use super::flow::Explorer;
use crate::arch::{self, Flow, Goal};

const MAX_BLOCKS: usize = 2000;
const BLOCK_BYTES: usize = 256;
const PROLOGUE_BYTES: usize = 128;

/// Each probe's offset in the file, and its cookie. A compiler can make several copies of the place.
pub fn find(explorer: &Explorer, malloc: u64) -> Vec<(u64, u64)> {
    let mut found = BTreeMap::new();
    // Each block with the function that it is in.
    let (mut waiting, mut seen) = (VecDeque::from([(malloc, malloc)]), FxHashSet::default());
    while let Some((start, function)) = waiting.pop_front().filter(|_| seen.len() < MAX_BLOCKS) {
        let Some((offset, code)) = explorer.code(start, BLOCK_BYTES).filter(|_| seen.insert(start)) else { continue };
        let mut flows = arch::flows(code, start);
        let Some((_, flow)) = flows.find(|(_, flow)| !matches!(flow, Flow::Next)) else { continue };
        if let Some((position, size_at)) = arch::large_branch(code).filter(|_| matches!(flow, Flow::Branch(_))) {
            let arena_at = explorer.code(function, PROLOGUE_BYTES).and_then(|(_, code)| arch::first_argument_at(code));
            found.extend(arena_at.map(|arena_at| (offset + position, cookie::of_large(size_at, arena_at))));
        }
        match flow {
            Flow::Call(Goal::Direct(callee)) => waiting.push_back((callee, callee)),
            Flow::Jump(Goal::Direct(goal)) | Flow::Branch(Goal::Direct(goal)) => waiting.push_back((goal, function)),
            _ => {}
        }
        let goes_on = matches!(flow, Flow::Call(_) | Flow::Branch(_));
        waiting.extend(flows.next().filter(|_| goes_on).map(|(next, _)| (next, function)));
    }
    Vec::from_iter(found)
}
