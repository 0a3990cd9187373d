//! Memory that other runs of the programs use too: on other CPUs, or nested in this one. It is never borrowed mutably.

use core::cell::UnsafeCell;
use core::intrinsics::{AtomicOrdering, atomic_cxchg, atomic_xadd, atomic_xchg};

use aya_ebpf::helpers::generated::bpf_map_lookup_percpu_elem;
use aya_ebpf::maps::{HashMap, PerCpuArray};

/// An aligned integer, which each access reads or writes whole and anew.
#[repr(transparent)]
pub struct Shared<T>(UnsafeCell<T>);

pub type Word = Shared<u64>;

// SAFETY: each access is one volatile or atomic instruction, and any value that it can find is valid.
unsafe impl<T: Integers> Sync for Shared<T> {}

/// # Safety
///
/// Every bit pattern must be a valid value.
pub unsafe trait Integers: Copy {}

macro_rules! integers {
    ($($type:ty),*) => {$(
        // SAFETY: it is made of integers.
        unsafe impl Integers for $type {}
    )*};
}

integers!(u8, u16, i32, u32, i64, u64, [u64; 2]);

impl<T: Integers> Shared<T> {
    pub const fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    #[inline(always)]
    pub fn get(&self) -> T {
        // SAFETY: the cell is valid to read.
        unsafe { self.0.get().read_volatile() }
    }

    #[inline(always)]
    pub fn set(&self, value: T) {
        // SAFETY: the cell is valid to write.
        unsafe { self.0.get().write_volatile(value) }
    }

    /// Not atomic.
    #[inline(always)]
    pub fn replace(&self, value: T) -> T {
        let old = self.get();
        self.set(value);
        old
    }
}

impl Word {
    /// Adds atomically, and returns the old value. LLVM drops the result of a weaker ordering on BPF.
    #[inline(always)]
    pub fn add(&self, amount: u64) -> u64 {
        // SAFETY: the cell is valid and aligned.
        unsafe { atomic_xadd::<u64, u64, { AtomicOrdering::SeqCst }>(self.0.get(), amount) }
    }

    #[inline(always)]
    pub fn swap(&self, value: u64) -> u64 {
        // SAFETY: the cell is valid and aligned.
        unsafe { atomic_xchg::<u64, { AtomicOrdering::SeqCst }>(self.0.get(), value) }
    }

    /// Returns whether it held `old`, and so holds `new` now.
    #[inline(always)]
    pub fn change(&self, old: u64, new: u64) -> bool {
        // SAFETY: the cell is valid and aligned.
        unsafe { atomic_cxchg::<u64, { AtomicOrdering::SeqCst }, { AtomicOrdering::SeqCst }>(self.0.get(), old, new).1 }
    }
}

/// A 0 that the verifier knows nothing about. It checks a loop again for each state that it can tell from the last.
#[inline(always)]
pub fn unknown_zero() -> u64 {
    static ZERO: Word = Word::new(0);
    ZERO.get()
}

/// # Safety
///
/// It must be made of [`Shared`] alone, so that it stays valid when the kernel gives its place in a map to another key.
pub unsafe trait MapValue {}

// SAFETY: it is one.
unsafe impl<T: Integers> MapValue for Shared<T> {}
// SAFETY: its items are.
unsafe impl<T: MapValue, const N: usize> MapValue for [T; N] {}

#[inline(always)]
pub fn find<K, V: MapValue>(map: &HashMap<K, V>, key: K) -> Option<&V> {
    // SAFETY: while a program runs, the memory of a value that is removed can only become another value of that map.
    unsafe { map.get(key) }
}

/// One CPU's copy of the first value.
#[inline(always)]
pub fn of_cpu<V: MapValue>(map: &PerCpuArray<V>, cpu: u32) -> Option<&V> {
    let (map, key) = ((&raw const *map).cast_mut().cast(), 0u32);
    // SAFETY: the map and the key are valid, and the result is null or lives as long as the map.
    unsafe { bpf_map_lookup_percpu_elem(map, (&raw const key).cast(), cpu).cast::<V>().as_ref() }
}
