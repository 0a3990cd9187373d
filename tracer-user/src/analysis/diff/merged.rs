//! The whole stacks of two runs in one tree. Own code keeps its lines, and other frames have their stable names.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::{Change, Programs, lines, stable_name};
use crate::analysis::own::are_own;
use crate::profile::{CallTree, CallTreeBuilder, Frame, NodeId, Profile, View, base_name};

pub struct Merged<'a> {
    pub calls: CallTree,
    /// For each of its frames.
    pub are_own: Vec<bool>,
    /// The views that both runs have.
    pub views: Vec<View>,
    pub sites: Vec<MergedSite<'a>>,
}

pub struct MergedSite<'a> {
    pub program: &'a str,
    pub stack: NodeId,
    /// One for each view.
    pub changes: Vec<Change>,
}

impl<'a> Merged<'a> {
    /// Lines are matched by what they hold in this view.
    pub fn of(before: &'a Profile, after: &'a Profile, view: View) -> Self {
        let views: Vec<_> = after.views().into_iter().filter(|view| before.views().contains(view)).collect();
        let programs = Programs::of(&before.report, &after.report);
        let owns = [before, after].map(|profile| are_own(&profile.calls.frames, &after.report.own_code));
        let (mut calls, mut sites, mut known) = (CallTreeBuilder::default(), Vec::new(), FxHashMap::default());
        let mut own_frames = BTreeSet::new();
        for (side, (profile, named)) in
            [before, after].into_iter().zip(renamed([before, after], &owns, view)).enumerate()
        {
            let frames = Vec::from_iter(named.into_iter().map(|frame| calls.intern(frame)));
            own_frames.extend(frames.iter().zip(&owns[side]).filter(|(_, is_own)| **is_own).map(|(&frame, _)| frame));
            let mut nodes = Vec::new();
            for node in &profile.calls.nodes {
                nodes.push(calls.push_index(node.0.map(|caller| nodes[caller.0 as usize]), frames[node.1 as usize]));
            }
            for site in &profile.sites {
                let key = (programs.later_name(profile.program(site)), nodes[site.stack.0 as usize]);
                let index = *known.entry(key).or_insert_with_key(|&(program, stack)| {
                    sites.push(MergedSite { program, stack, changes: vec![Change::default(); views.len()] });
                    sites.len() - 1
                });
                for (change, &view) in sites[index].changes.iter_mut().zip(&views) {
                    *(if side == 0 { &mut change.before } else { &mut change.after }) += site.value(view);
                }
            }
        }
        let calls = calls.finish();
        let are_own = (0..calls.frames.len() as u32).map(|frame| own_frames.contains(&frame)).collect();
        Self { calls, are_own, views, sites }
    }
}

/// What each frame's stacks hold.
fn weights(profile: &Profile, view: View) -> Vec<u64> {
    let (mut of_nodes, mut of_frames) = (vec![0u64; profile.calls.nodes.len()], vec![0u64; profile.calls.frames.len()]);
    profile.parts(view).for_each(|(site, value)| of_nodes[site.stack.0 as usize] += value);
    for (index, node) in profile.calls.nodes.iter().enumerate().rev() {
        of_frames[node.1 as usize] = of_frames[node.1 as usize].saturating_add(of_nodes[index]);
        node.0.into_iter().for_each(|caller| of_nodes[caller.0 as usize] += of_nodes[index]);
    }
    of_frames
}

/// A library's Python frame keeps its file, and a package's its folder, since names such as `__init__` say little.
fn without_line(frame: &Frame) -> Frame {
    let name = stable_name(&frame.to_string()).into_owned();
    let file = frame.source.as_ref().filter(|_| frame.is_interpreted()).map(|(path, _)| {
        match path.strip_suffix("/__init__.py") {
            Some(package) => format!(" ({}/__init__.py)", base_name(package)),
            None => format!(" ({})", base_name(path)),
        }
    });
    Frame::bare(frame.kind, name + &file.unwrap_or_default())
}

/// The frames of both runs, such that those which are the same code are equal.
fn renamed(profiles: [&Profile; 2], owns: &[Vec<bool>; 2], view: View) -> [Vec<Frame>; 2] {
    let stable = |frame: &Frame| stable_name(&frame.to_string()).into_owned();
    let mut named = profiles.map(|it| Vec::from_iter(it.calls.frames.iter().map(without_line)));
    let files = profiles
        .map(|it| BTreeSet::from_iter(it.calls.frames.iter().flat_map(|it| &it.source).map(|it| base_name(&it.0))));
    // For each function and run: its lines, each with what it holds and with its frames.
    let mut functions = BTreeMap::<_, [BTreeMap<u32, (u64, Vec<usize>)>; 2]>::new();
    for (side, profile) in profiles.into_iter().enumerate() {
        for ((index, frame), weight) in profile.calls.frames.iter().enumerate().zip(weights(profile, view)) {
            let Some((path, line)) = frame.source.as_ref().filter(|_| owns[side][index]) else { continue };
            // A file that only one run has may have been renamed.
            let file = Some(base_name(path)).filter(|name| files[1 - side].contains(name));
            let known =
                functions.entry((stable(frame), &frame.scope, file)).or_default()[side].entry(*line).or_default();
            known.0 = known.0.saturating_add(weight);
            known.1.push(index);
        }
    }
    for [old, new] in functions.values() {
        // A line that holds nothing in this view is still better matched than gone.
        let [before, after] =
            [old, new].map(|it| Vec::from_iter(it.iter().map(|(&line, it)| (line, it.0.saturating_add(1)))));
        let later = Vec::from_iter(new.values().map(|(_, frames)| &profiles[1].calls.frames[frames[0]]));
        for ((_, frames), frame) in new.values().zip(&later) {
            frames.iter().for_each(|&index| named[1][index] = Frame::clone(frame));
        }
        for ((line, (_, frames)), matched) in old.iter().zip(lines::align(&before, &after)) {
            for &index in frames {
                let Frame { kind, name, source, .. } = &profiles[0].calls.frames[index];
                let file = source.as_ref().map_or("", |(path, _)| base_name(path));
                let gone = || Frame::bare(*kind, format!("{name} (was {file}:{line})"));
                named[0][index] = matched.map_or_else(gone, |at| later[at].clone());
            }
        }
    }
    named
}
