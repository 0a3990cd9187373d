//! Calls to the allocator. Only the outermost call of a thread is an event.

use super::{Address, StackId};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HeapEvent {
    /// A call has returned a block. It replaces the block of the thread's open [`Self::ReallocBegin`] if `resized`.
    Alloc {
        address: Address,
        size: u64,
        stack: Option<StackId>,
        resized: bool,
    },
    Free {
        address: Address,
    },
    /// From here on the allocator may give this block's address to another thread.
    ReallocBegin {
        address: Address,
    },
    /// `realloc` has returned null: it failed and kept the block, or freed it for a size of 0.
    ReallocEnd {
        freed: bool,
    },
}
