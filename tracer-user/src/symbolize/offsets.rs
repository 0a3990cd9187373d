//! Keeping the addresses of frames that have a symbol and no line, so that they can get their lines later.
//!
//! A frame cannot hold its address, since all calls in one such function are one frame. So each site has a second
//! stack, in [`Profile::offsets`]. It has one entry for each of the site's frames in those binaries.

use rustc_hash::{FxHashMap, FxHashSet};

use super::namer::{is_glibc, unnamed};
use super::stack_table::{Source, Stacks, Step};
use crate::binary::Location;
use crate::event::StackId;
use crate::profile::{CallTree, CallTreeBuilder, Frame, FrameKind, NodeId, Profile};

/// The paths of the binaries that no debug information has described.
pub fn without_lines(calls: &CallTree) -> FxHashSet<&str> {
    let modules = |is_described: bool| {
        let frames = calls.frames.iter();
        let frames = frames.filter(|it| is_described == (it.source.is_some() || it.kind == FrameKind::Inlined));
        FxHashSet::from_iter(frames.filter_map(|frame| frame.module.as_deref()))
    };
    &modules(false) - &modules(true)
}

/// `of_sites` has the stack that each site was named from.
pub fn keep_offsets(profile: &mut Profile, stacks: &Stacks, of_sites: &[Option<StackId>]) {
    let symbols = profile.calls.frames.iter().filter(|frame| frame.kind == FrameKind::Function);
    let modules = &without_lines(&profile.calls) & &symbols.filter_map(|frame| frame.module.as_deref()).collect();
    let frame = |step| {
        let Step::Call(Location { code: Some(key), offset }) = stacks.step(step) else { return None };
        let Source::File(code) = stacks.source(key) else { return None };
        let module = code.module.as_ref().filter(|_| modules.contains(&*code.path) && !is_glibc(code))?;
        (!module.survey.build_id.is_empty()).then(|| {
            let name = unnamed(code, module.elf_address(offset).unwrap_or(offset));
            Frame { module: Some(code.path.clone()), ..Frame::bare(FrameKind::Unnamed, name) }
        })
    };
    let (mut offsets, mut frames) = (CallTreeBuilder::default(), FxHashMap::default());
    let mut nodes: Vec<Option<Option<NodeId>>> = vec![None; stacks.node_count()];
    for (site, stack) in profile.sites.iter_mut().zip(of_sites).filter_map(|(site, &stack)| Some((site, stack?))) {
        let new = Vec::from_iter(stacks.walk(stack).take_while(|&(node, _)| nodes[node].is_none()));
        site.offsets = stacks.walk(stack).nth(new.len()).and_then(|(node, _)| nodes[node]?);
        for (node, step) in new.into_iter().rev() {
            let frame = *frames.entry(step).or_insert_with(|| frame(step).map(|frame| offsets.intern(frame)));
            site.offsets = frame.map(|frame| offsets.push_index(site.offsets, frame)).or(site.offsets);
            nodes[node] = Some(site.offsets);
        }
    }
    profile.offsets = offsets.finish();
}
