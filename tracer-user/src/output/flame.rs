//! One view's stacks merged into a tree, for the outputs that draw or nest them.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::profile::{Frame, Profile, Site};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    CallersFirst,
    CalleesFirst,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Step<'a> {
    All,
    Program(&'a str),
    Call(&'a Frame),
}

impl Step<'_> {
    pub fn name(self) -> String {
        match self {
            Self::All => "all".to_owned(),
            Self::Program(name) => name.to_owned(),
            Self::Call(frame) => frame.to_string(),
        }
    }
}

pub struct Branch<'a> {
    pub step: Step<'a>,
    pub value: u64,
    /// Indices into the tree, largest first.
    pub children: Vec<usize>,
}

/// Of some of the profile's sites, each with its weight. The root is the first branch.
pub fn tree<'a>(profile: &'a Profile, parts: impl Iterator<Item = (&'a Site, u64)>, order: Order) -> Vec<Branch<'a>> {
    let mut tree = vec![Branch { step: Step::All, value: 0, children: Vec::new() }];
    let mut known = FxHashMap::default();
    for (site, value) in parts {
        let calls = profile.calls.stack(site.stack).map(Step::Call);
        let mut path: Vec<_> = calls.chain([Step::Program(profile.program(site))]).collect();
        if order == Order::CallersFirst {
            path.reverse();
        }
        let mut at = 0;
        tree[at].value += value;
        for step in path {
            at = *known.entry((at, step)).or_insert_with(|| {
                let index = tree.len();
                tree.push(Branch { step, value: 0, children: Vec::new() });
                tree[at].children.push(index);
                index
            });
            tree[at].value += value;
        }
    }
    let values: Vec<_> = tree.iter().map(|branch| branch.value).collect();
    tree.iter_mut().for_each(|branch| branch.children.sort_by_key(|&child| Reverse(values[child])));
    tree
}
