//! The size of a page, which some architectures leave to the kernel.

use std::sync::LazyLock;

use tracer_ebpf::arch::PAGE_SIZES;

/// Every page is a multiple of this.
pub const SMALLEST_PAGE: u64 = PAGE_SIZES[0];

#[inline]
pub fn page_size() -> u64 {
    // rustix would read it from `/proc` before Linux 6.4, and panic where it cannot.
    // SAFETY: the call has no preconditions, and the kernel gives every program this entry.
    static BITS: LazyLock<u32> = LazyLock::new(|| unsafe { libc::getauxval(libc::AT_PAGESZ) }.trailing_zeros());
    // The shift tells the compiler that it need not divide.
    if let [only] = PAGE_SIZES { *only } else { 1 << (*BITS % u32::BITS) }
}

/// A transparent huge page, and the default one of hugetlb: all that one page of a page table maps.
pub fn huge_page_size() -> u64 {
    page_size() * (page_size() / 8)
}
