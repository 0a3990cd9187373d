//! How a site reads in a table: own code first, and then the library call and the kind of memory beneath it.

use super::text::{shorten, without_build_id};
use crate::profile::{Leaf, OwnCode};

pub struct SiteName {
    /// The first frame, and its callers.
    pub chain: Vec<String>,
    pub beneath: Vec<String>,
}

impl SiteName {
    /// `frames` are the site's innermost ones.
    pub fn of(frames: &[String], own: Option<&OwnCode>) -> Self {
        let plain = |frame: &String| without_build_id(frame).to_owned();
        let leaf = frames.first().filter(|frame| frames.len() > 1 && Leaf::parse(frame).is_some());
        let Some(own) = own else {
            let chain = frames.iter().skip(leaf.iter().len()).map(plain).collect();
            return Self { chain, beneath: leaf.into_iter().map(plain).collect() };
        };
        let main_caller = own.main_caller.iter().map(|frame| format!("mostly {}", plain(frame)));
        Self {
            chain: own.frames.iter().map(plain).chain(main_caller).collect(),
            beneath: own.call.iter().chain(leaf).map(plain).collect(),
        }
    }

    /// `own {→ call → [kind]} ← caller`, with at most this many frames of the chain, and letters in each frame.
    pub fn line(&self, frames: usize, letters: usize) -> String {
        let mut chain = Vec::from_iter(self.chain.iter().take(frames).map(|frame| shorten(frame, letters)));
        if let Some(first) = chain.first_mut().filter(|_| !self.beneath.is_empty()) {
            let beneath = self.beneath.iter().map(|frame| format!("→ {}", shorten(frame, letters)));
            *first += &format!(" {{{}}}", Vec::from_iter(beneath).join(" "));
        }
        chain.join(" ← ")
    }

    pub fn whole(&self) -> String {
        self.line(usize::MAX, usize::MAX)
    }
}
