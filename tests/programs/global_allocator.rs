//! A Rust program whose global allocator never calls malloc. It keeps 3,000,000 bytes.

use std::alloc::{GlobalAlloc, Layout};
use std::sync::atomic::{AtomicUsize, Ordering};

struct Bump(AtomicUsize);

static mut POOL: [u128; 1 << 20] = [0; 1 << 20];

// SAFETY: no byte of the pool is handed out twice, and this program asks for little, with ordinary alignments.
unsafe impl GlobalAlloc for Bump {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let start = self.0.fetch_add(layout.size().next_multiple_of(16), Ordering::Relaxed);
        (&raw mut POOL).cast::<u8>().wrapping_add(start)
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

#[global_allocator]
static ALLOCATOR: Bump = Bump(AtomicUsize::new(0));

#[inline(never)]
fn keep() {
    let mut bytes = Vec::<u8>::with_capacity(1000);
    bytes.reserve_exact(3_000_000);
    std::mem::forget(std::hint::black_box(bytes));
}

fn main() {
    keep();
}
