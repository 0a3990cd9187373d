//! What the tests must know of the processor.

pub const IS_X86: bool = cfg!(target_arch = "x86_64");

/// The path of a file in Debian's folder of libraries.
#[cfg(target_arch = "x86_64")]
macro_rules! library {
    ($name:literal) => {
        concat!("/usr/lib/x86_64-linux-gnu/", $name)
    };
}
#[cfg(target_arch = "aarch64")]
macro_rules! library {
    ($name:literal) => {
        concat!("/usr/lib/aarch64-linux-gnu/", $name)
    };
}

pub const LOADER: &str = if IS_X86 { "/lib64/ld-linux-x86-64.so.2" } else { "/lib/ld-linux-aarch64.so.1" };
pub const LIBC: &str = library!("libc.so.6");
pub const JEMALLOC: &str = library!("libjemalloc.so.2");
pub const TCMALLOC: &str = library!("libtcmalloc_minimal.so.4");
/// A guest on arm64 has a newer Debian.
pub static MIMALLOC: std::sync::LazyLock<&str> = std::sync::LazyLock::new(|| {
    let [old, new] = [library!("libmimalloc.so.2"), library!("libmimalloc.so.3")];
    if std::path::Path::new(new).exists() { new } else { old }
});

pub fn page_size() -> u64 {
    procfs::page_size()
}

/// What so many small pieces of memory can take beyond what they do with 4 KiB pages.
pub fn rounding_mib(pieces: u64) -> f64 {
    (pieces * (page_size() - 4096)) as f64 / f64::from(1 << 20)
}
