//! Unfreed memory that is known, and is left out of limits on `heap_unfreed`.

use std::fmt;

use crate::analysis::Pattern;
use crate::profile::{Frame, Profile, Site};

#[derive(Clone, Debug, PartialEq)]
pub enum Suppression {
    Function(Pattern),
    Library(Pattern),
}

impl Suppression {
    pub(super) fn covers(&self, frame: &Frame) -> bool {
        match self {
            Self::Function(name) => name.matches_function(frame),
            Self::Library(name) => frame.module.as_ref().is_some_and(|path| name.matches_path(path)),
        }
    }

    pub(super) fn is_used(&self, profile: &Profile) -> bool {
        let marked = Marked::under(profile, |frame| self.covers(frame));
        profile.sites.iter().any(|site| site.heap_unfreed > 0 && marked.has(site))
    }
}

impl fmt::Display for Suppression {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Function(name) => write!(formatter, "function {name}"),
            Self::Library(name) => write!(formatter, "library {name}"),
        }
    }
}

/// For each stack of a profile, whether it passes through a chosen frame.
pub(super) struct Marked(Vec<bool>);

impl Marked {
    pub fn under(profile: &Profile, is_chosen: impl Fn(&Frame) -> bool) -> Self {
        let frames: Vec<bool> = profile.calls.frames.iter().map(is_chosen).collect();
        let mut stacks: Vec<bool> = Vec::with_capacity(profile.calls.nodes.len());
        for node in &profile.calls.nodes {
            stacks.push(frames[node.1 as usize] || node.0.is_some_and(|caller| stacks[caller.0 as usize]));
        }
        Self(stacks)
    }

    pub fn suppressed(profile: &Profile, suppressions: &[Suppression]) -> Self {
        Self::under(profile, |frame| suppressions.iter().any(|suppression| suppression.covers(frame)))
    }

    pub fn has(&self, site: &Site) -> bool {
        self.0[site.stack.0 as usize]
    }
}
