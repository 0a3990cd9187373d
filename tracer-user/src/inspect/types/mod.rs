//! Telling a block's type from its first words. Only a name that the program's own tables lead to is ever taken.

mod cpp;
mod python;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::memory::{Memory, is_pointer};
use crate::event::{Address, Span};
use crate::profile::inspection::{Tally, TypeRow};

const MOST_TYPES: usize = 20_000;
/// Those that stay, since a tree can have many processes.
const MOST_ROWS: usize = 2000;
/// Of the addresses that have turned out to be no type.
const MOST_REFUSALS: usize = 100_000;
const MOST_NAME_BYTES: usize = 8 << 20;

enum Kind {
    /// An instance has so many bytes before its own header.
    Python {
        name: String,
        prefix: u64,
    },
    Cpp {
        mangled: String,
    },
    /// Compiled without RTTI, so only a symbol can name it.
    Vtable,
}

pub struct Types {
    has_python: bool,
    /// By the address of a Python type or a vtable.
    found: FxHashMap<Address, (Kind, Tally)>,
    refused: rustc_hash::FxHashSet<(Address, bool)>,
    name_bytes: usize,
    /// Some went unnamed, since there are too many.
    pub is_full: bool,
}

impl Types {
    pub fn new(has_python: bool) -> Self {
        Self { has_python, found: Default::default(), refused: Default::default(), name_bytes: 0, is_full: false }
    }

    #[inline]
    pub fn count(&mut self, memory: &mut Memory, contents: Span, bytes: u64) {
        let tally = Tally { count: 1, bytes };
        if self.has_python && self.count_object(memory, &contents, tally).is_some() {
            return;
        }
        let vtable = memory.pointer(contents.start).filter(|&word| memory.is_in_module(word));
        if let Some((Kind::Cpp { .. } | Kind::Vtable, sum)) =
            vtable.and_then(|vtable| self.look_up(memory, vtable, false))
        {
            *sum += tally;
        }
    }

    fn count_object(&mut self, memory: &mut Memory, contents: &Span, tally: Tally) -> Option<()> {
        let start = python::start(memory, contents.start)?;
        for offset in python::PREFIXES.into_iter().filter(|offset| start + offset + 16 <= contents.end) {
            let class = python::class_of(memory, start + offset)
                .filter(|&class| is_pointer(class) && python::has_links(memory, start, offset));
            match class.and_then(|class| self.look_up(memory, class, true)) {
                Some((Kind::Python { prefix, .. }, sum)) if *prefix == offset => {
                    *sum += tally;
                    return Some(());
                }
                _ => {}
            }
        }
        None
    }

    #[inline]
    fn look_up(&mut self, memory: &mut Memory, at: Address, is_python: bool) -> Option<&mut (Kind, Tally)> {
        if !self.found.contains_key(&at) && !self.refused.contains(&(at, is_python)) {
            self.learn(memory, at, is_python);
        }
        self.found.get_mut(&at)
    }

    #[cold]
    fn learn(&mut self, memory: &mut Memory, at: Address, is_python: bool) {
        let kind = if is_python { python::class(memory, at) } else { cpp::class(memory, at) };
        self.is_full |= kind.is_some() && (self.found.len() == MOST_TYPES || self.name_bytes > MOST_NAME_BYTES);
        let Some(kind) = kind.filter(|_| !self.is_full) else {
            if self.refused.len() == MOST_REFUSALS {
                self.refused.clear();
            }
            self.refused.insert((at, is_python));
            return;
        };
        if let Kind::Python { name, .. } | Kind::Cpp { mangled: name } = &kind {
            self.name_bytes += name.len();
        }
        self.found.insert(at, (kind, Tally::default()));
    }

    pub fn has_classes(&self) -> bool {
        self.found.values().any(|(kind, _)| matches!(kind, Kind::Cpp { .. }))
    }

    /// The vtables that only a symbol can name, in order.
    pub fn unnamed(&self) -> Vec<Address> {
        let mut all =
            Vec::from_iter(self.found.iter().filter(|(_, (kind, _))| matches!(kind, Kind::Vtable)).map(|(&at, _)| at));
        all.sort_unstable();
        all
    }

    /// Largest first. `symbols` has the mangled class of some of [`Self::unnamed`].
    pub fn rows(self, symbols: &BTreeMap<Address, String>) -> Vec<TypeRow> {
        let mut sums = BTreeMap::<String, Tally>::new();
        for (at, (kind, tally)) in self.found.into_iter().filter(|(_, (_, tally))| tally.count > 0) {
            let name = match kind {
                Kind::Python { name, .. } => Some(name),
                Kind::Cpp { mangled } => cpp::readable(&mangled),
                Kind::Vtable => symbols.get(&at).and_then(|mangled| cpp::readable(mangled)),
            };
            name.into_iter().for_each(|name| *sums.entry(name).or_default() += tally);
        }
        let mut rows = Vec::from_iter(sums.into_iter().map(|(name, tally)| TypeRow { name, tally }));
        rows.sort_by_key(|row| std::cmp::Reverse(row.tally.bytes));
        rows.truncate(MOST_ROWS);
        rows.shrink_to_fit();
        rows
    }
}
