//! A profile's call tree, made again with the names that were found.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::profile::{CallTree, CallTreeBuilder, Frame, FrameKind, NodeId, Profile, Site};
use crate::symbolize::plumbing;

/// For an unnamed frame: its function, and then those that are inlined there.
pub type Found<'a> = FxHashMap<&'a Frame, Vec<Frame>>;

pub struct Renamed {
    pub calls: CallTree,
    /// One for each site.
    pub stacks: Vec<NodeId>,
}

/// `bare` are the binaries whose offsets still match their frames.
pub fn rebuild(profile: &Profile, found: &Found, bare: &FxHashSet<&str>) -> Renamed {
    let mut calls = CallTreeBuilder::default();
    // The new frames of an old one, or of one offset in it. Both are given by their indices.
    let mut interned = FxHashMap::<(usize, Option<usize>), Vec<u32>>::default();
    let rebuild = |site: &Site| {
        let (mut node, mut is_trimmed) = (None, false);
        for (index, offset) in with_offsets(profile, site, bare) {
            let old = &profile.calls.frames[index];
            // What the memory is comes below the code, and stays.
            if old.kind == FrameKind::File && !std::mem::replace(&mut is_trimmed, true) {
                node = node.map(|node| plumbing::trim(calls.tree(), node));
            }
            let frames = interned.entry((index, offset)).or_insert_with(|| {
                let new = found.get(offset.map_or(old, |offset| &profile.offsets.frames[offset]));
                let new = new.map_or(std::slice::from_ref(old), Vec::as_slice);
                new.iter().map(|frame| calls.intern(frame.clone())).collect()
            });
            node = frames.iter().fold(node, |caller, &frame| Some(calls.push_index(caller, frame)));
        }
        let node = node.expect("every stack has a frame");
        if is_trimmed { node } else { plumbing::trim(calls.tree(), node) }
    };
    let stacks = profile.sites.iter().map(rebuild).collect();
    Renamed { calls: calls.finish(), stacks }
}

/// The indices of a site's frames, outermost first, each with that of its offset if one was kept.
fn with_offsets(profile: &Profile, site: &Site, bare: &FxHashSet<&str>) -> Vec<(usize, Option<usize>)> {
    let module = |offset: usize| profile.offsets.frames[offset].module.as_deref();
    let offsets = site.offsets.into_iter().flat_map(|node| profile.offsets.frame_indices(node));
    let mut offsets = Vec::from_iter(offsets.filter(|&offset| module(offset).is_some_and(|path| bare.contains(path))));
    let frames = Vec::from_iter(profile.calls.frame_indices(site.stack)).into_iter().rev();
    let pair = |frame: usize| {
        (frame, offsets.pop_if(|&mut offset| module(offset) == profile.calls.frames[frame].module.as_deref()))
    };
    frames.map(pair).collect()
}
