//! Which file each code address of one address space comes from.

use std::sync::Arc;

use rangemap::RangeMap;

use super::Module;
use crate::event::{Address, Span};

/// An executable file under the path that the target mapped it by.
#[derive(Clone)]
pub struct Code {
    pub path: Arc<str>,
    /// `None` if tracer could not open it.
    pub module: Option<Arc<Module>>,
}

/// A place in the code that means the same in every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    /// An index into the stack table's files, or `None` for code that has no file.
    pub code: Option<u32>,
    /// In the file, or else the address itself.
    pub offset: u64,
}

/// Unmapping changes nothing here: no stack runs through unmapped code, and new code replaces the entry.
#[derive(Clone, Default)]
pub struct CodeMap {
    /// The file, and the address at which its offset 0 would be.
    spans: RangeMap<Address, (u32, Address)>,
}

impl CodeMap {
    pub fn map(&mut self, span: Span, code: Option<u32>, offset: u64) {
        match code {
            _ if span.is_empty() => {}
            Some(code) => self.spans.insert(span.clone(), (code, span.start.wrapping_sub(offset))),
            None => self.spans.remove(span),
        }
    }

    #[inline]
    pub fn locate(&self, address: Address) -> Location {
        match self.spans.get(&address) {
            Some(&(code, base)) => Location { code: Some(code), offset: address.wrapping_sub(base) },
            None => Location { code: None, offset: address },
        }
    }

    pub fn codes(&self) -> impl Iterator<Item = u32> {
        self.spans.iter().map(|(_, &(code, _))| code)
    }
}
