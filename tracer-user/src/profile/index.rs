//! Storing equal values once.

use std::hash::{BuildHasher, Hash};

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

/// Finds values in one list. It holds only their positions, which takes a third of the memory of a map from nodes.
#[derive(Default)]
pub struct Index(HashTable<u32>);

impl Index {
    pub fn find<T: Eq + Hash>(&self, list: &[T], value: &T) -> Option<u32> {
        self.0.find(FxBuildHasher.hash_one(value), |&at| list[at as usize] == *value).copied()
    }

    /// The position of `value` in `list`, to which it is added if it is new.
    #[inline]
    pub fn intern<T: Eq + Hash>(&mut self, list: &mut Vec<T>, value: T) -> u32 {
        let (is_equal, rehash) =
            (|&at: &u32| list[at as usize] == value, |&at: &u32| FxBuildHasher.hash_one(&list[at as usize]));
        let position =
            *self.0.entry(FxBuildHasher.hash_one(&value), is_equal, rehash).or_insert(list.len() as u32).get();
        if position as usize == list.len() {
            list.push(value);
        }
        position
    }
}
