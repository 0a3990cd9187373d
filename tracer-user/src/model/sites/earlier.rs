//! Names for the mappings that were there before attach, which have no call stack.

use crate::arch::page_size;
use crate::event::{Backing, FileId, NewMapping, Purpose};
use crate::metric::size;

/// What holds a mapping's anonymous pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Earlier {
    Heap,
    MainStack,
    /// Pages that a relative has too, and counts in the footprint.
    Inherited,
    /// A file's pages that were written to.
    Data(FileId),
    /// Its size tells it from the others. Unlike its address, that is the same in every run.
    Anonymous {
        pages: u32,
    },
}

impl Earlier {
    pub fn of(mapping: &NewMapping) -> Self {
        match (mapping.backing, mapping.purpose) {
            (Backing::File(file, _), _) => Self::Data(file),
            (_, Purpose::Allocator) => Self::Heap,
            (_, Purpose::MainStack) => Self::MainStack,
            _ => Self::Anonymous {
                pages: ((mapping.span.end - mapping.span.start) / page_size()).try_into().unwrap_or(u32::MAX),
            },
        }
    }

    pub fn name(self, paths: &[String]) -> String {
        match self {
            Self::Heap => "[heap]".to_owned(),
            Self::MainStack => "[main stack]".to_owned(),
            Self::Inherited => "[inherited]".to_owned(),
            Self::Data(file) => format!("[data of {}]", paths[file.0 as usize]),
            Self::Anonymous { pages } => format!("[anonymous mapping of {}]", size(u64::from(pages) * page_size())),
        }
    }
}
