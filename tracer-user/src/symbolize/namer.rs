//! Turning stacks into named frames.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::client::{Client, Subject, candidates, note_left_out};
use super::perf_map::PerfMap;
use super::plumbing;
use super::protocol::{Described, Kind, Part, Question};
use super::stack_table::{Source, Stacks, Step};
use crate::binary::elf::hex;
use crate::binary::{Code, Location};
use crate::event::StackId;
use crate::profile::{CallTreeBuilder, Cut, Frame, FrameKind, NodeId, Offset, base_name};

#[derive(Default)]
pub struct Namer {
    client: Client,
    /// What each file that has passed a limit is read without from then on.
    given_up: FxHashMap<u32, Part>,
}

impl Namer {
    /// A function that adds any of the `wanted` stacks to one call tree.
    pub fn prepare<'a>(
        &mut self,
        stacks: &'a Stacks,
        wanted: &[StackId],
    ) -> impl FnMut(StackId, &mut CallTreeBuilder) -> (NodeId, Option<Cut>) + use<'a> {
        let mut frames = self.frames_of_steps(stacks, wanted);
        let mut frame_ids: Vec<Vec<u32>> = vec![Vec::new(); frames.len()];
        let mut nodes: Vec<Option<(NodeId, Option<Cut>)>> = vec![None; stacks.node_count()];
        move |stack, calls| {
            let new = Vec::from_iter(stacks.walk(stack).take_while(|&(node, _)| nodes[node].is_none()));
            let mut named = stacks.walk(stack).nth(new.len()).and_then(|(node, _)| nodes[node]);
            for (index, step) in new.into_iter().rev() {
                frame_ids[step].extend(std::mem::take(&mut frames[step]).into_iter().map(|frame| calls.intern(frame)));
                let (caller, cut) =
                    (named.map(|(node, _)| node), named.map_or(stacks.step(step).cut(), |(_, cut)| cut));
                let node = frame_ids[step].iter().fold(caller, |caller, &frame| Some(calls.push_index(caller, frame)));
                named = node.map(|node| (node, cut));
                nodes[index] = named;
            }
            let (node, cut) = named.expect("every step has a frame");
            (plumbing::trim(calls.tree(), node), cut)
        }
    }

    /// Outermost first, and more than one where functions were inlined. Steps of other stacks get none.
    fn frames_of_steps(&mut self, stacks: &Stacks, wanted: &[StackId]) -> Vec<Vec<Frame>> {
        let (mut seen, mut is_wanted) = (vec![false; stacks.node_count()], vec![false; stacks.step_count()]);
        for &stack in wanted {
            let new = stacks.walk(stack).take_while(|&(node, _)| !std::mem::replace(&mut seen[node], true));
            new.for_each(|(_, step)| is_wanted[step] = true);
        }
        let (mut frames, mut by_source) = (vec![Vec::new(); is_wanted.len()], BTreeMap::<u32, (Vec<_>, Vec<_>)>::new());
        for step in (0..is_wanted.len()).filter(|&step| is_wanted[step]) {
            match stacks.step(step) {
                Step::Cut(cut) => frames[step].push(cut.frame()),
                Step::Call(Location { code: None, .. }) => frames[step].push(Frame::generated()),
                Step::Call(Location { code: Some(key), offset }) => {
                    by_source.entry(key).or_default().extend([(step, offset)])
                }
            }
        }
        for (key, (steps, offsets)) in by_source {
            let found = match stacks.source(key) {
                Source::Named(named) => offsets.iter().map(|&index| vec![named[index as usize].clone()]).collect(),
                Source::Generated(map) => self.in_perf_map(key, map, offsets),
                Source::File(code) => self.in_file(key, code, &offsets),
            };
            steps.into_iter().zip(found).for_each(|(step, found)| frames[step] = found);
        }
        frames
    }

    fn in_perf_map(&mut self, key: u32, map: &PerfMap, addresses: Vec<u64>) -> Vec<Vec<Frame>> {
        let (path, file, count) = (map.path(), map.open(), addresses.len());
        let subject = Subject { path: &path, file: file.as_ref(), open: &|_| Vec::new() };
        let found = self.ask(&Question { key, kind: Kind::PerfMap, addresses }, &subject, Part::Rest);
        let mut names = found.into_iter().flatten().map(|found| found.into_iter().next()?.name);
        let frame = |name| Frame::bare(FrameKind::Function, name);
        (0..count).map(|_| vec![names.next().flatten().map_or_else(Frame::generated, frame)]).collect()
    }

    fn in_file(&mut self, key: u32, code: &Code, offsets: &[u64]) -> Vec<Vec<Frame>> {
        let addresses = Vec::from_iter(offsets.iter().map(|&offset| code.module.as_ref()?.elf_address(offset)));
        let found = code.module.as_ref().and_then(|module| {
            let (root, file) = (module.root(code.path.as_ref().as_ref()), module.is_intact().then_some(&module.file));
            let subject = Subject { path: &code.path, file, open: &|path| candidates(root.as_deref(), path) };
            [(true, Part::Dwarf), (false, Part::Symbols)].into_iter().find_map(|(with_dwarf, at_stake)| {
                let kind = Kind::Binary { path: code.path.clone(), is_glibc: is_glibc(code), with_dwarf };
                self.ask(
                    &Question { key, kind, addresses: addresses.iter().flatten().copied().collect() },
                    &subject,
                    at_stake,
                )
            })
        });
        let mut found = found.into_iter().flatten();
        let frames = |(address, &offset): (Option<u64>, _)| {
            let found = address.and_then(|_| found.next()).unwrap_or_default();
            frames(&code.path, || unnamed(code, address.unwrap_or(offset)).into(), found)
        };
        addresses.into_iter().zip(offsets).map(frames).collect()
    }

    /// `None` if the part at stake cannot be had now, or has been given up.
    pub(super) fn ask(
        &mut self,
        question: &Question,
        subject: &Subject,
        at_stake: Part,
    ) -> Option<Vec<Vec<Described>>> {
        if self.given_up.get(&question.key).is_some_and(|&part| part != Part::Dwarf || at_stake == Part::Dwarf) {
            return None;
        }
        let answer = self.client.ask(question, subject);
        if let Ok(Err(_)) = answer {
            self.given_up.insert(question.key, at_stake);
        }
        answer.flatten().inspect_err(|cause| note_left_out(at_stake, subject.path, &format!("{cause:#}"))).ok()
    }
}

pub(super) fn is_glibc(code: &Code) -> bool {
    code.module.as_ref().is_some_and(|module| module.survey.is_glibc_loader) || code.path.ends_with("/libc.so.6")
}

/// Outermost first, and at least one.
pub(super) fn frames(path: &Arc<str>, unnamed: impl FnOnce() -> Arc<str>, found: Vec<Described>) -> Vec<Frame> {
    let frame = |kind, name, source| Frame { kind, name, scope: None, source, module: Some(path.clone()) };
    let mut found = found.into_iter();
    let outermost = match found.next().unwrap_or_default() {
        Described { name: Some(name), source } => frame(FrameKind::Function, name, source),
        Described { name: None, source } => frame(FrameKind::Unnamed, unnamed(), source),
    };
    let inlined = found.filter_map(|Described { name, source }| Some(frame(FrameKind::Inlined, name?, source)));
    [outermost].into_iter().chain(inlined).collect()
}

pub(super) fn unnamed(code: &Code, address: u64) -> String {
    let id = code.module.as_ref().map(|module| hex(&module.survey.build_id)).filter(|id| !id.is_empty());
    Offset { module: base_name(&code.path), address, build_id: id.as_deref() }.to_string()
}
