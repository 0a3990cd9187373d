//! The pages that several address spaces can hold, each booked once.

mod forked;
mod holdings;
mod locks;
mod objects;

pub use self::forked::{Blame, Ledger, Original, PageId};
pub use self::holdings::Holdings;
pub use self::locks::Locks;
pub use self::objects::{Key, NamedFile, Objects};
