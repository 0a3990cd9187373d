//! Function names as people wrote them, and which of them only pass a request on to the allocator.

use cpp_demangle::{DemangleOptions, Symbol};

/// Without parameters, return types, hashes, symbol versions and the suffixes of compiler-made copies.
pub fn readable(symbol: &str) -> String {
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        return format!("{rust:#}");
    }
    let mut name = symbol.split('@').next().unwrap_or(symbol);
    for suffix in [".cold", ".isra.", ".constprop.", ".part.", ".lto_priv.", ".llvm."] {
        name = name.split_once(suffix).map_or(name, |(stem, _)| stem);
    }
    let options = DemangleOptions::new().no_params().no_return_type();
    let cpp = name.starts_with("_Z").then(|| Symbol::new(name).ok()?.demangle_with_options(&options).ok()).flatten();
    cpp.unwrap_or_else(|| name.strip_prefix("__GI_").unwrap_or(name).to_owned())
}

const SYSTEM_CALLS: &[&str] = &["mmap", "mmap64", "mremap", "brk", "sbrk", "shmat", "syscall"];
const PLUMBING: &[&str] = &[
    "operator new",
    "std::__new_allocator<",
    "__gnu_cxx::new_allocator<",
    "std::allocator<",
    "std::allocator_traits<",
    "std::__1::allocator<",
    "std::__1::allocator_traits<",
    "std::__1::__libcpp_",
    "__rust_alloc",
    "__rust_realloc",
    "__rdl_",
    "__rustc::",
    "alloc::alloc::",
    "<alloc::alloc::",
    "alloc::raw_vec::",
    "<alloc::raw_vec::",
    "std::sys::alloc::",
    "<std::alloc::System",
];

pub fn is_plumbing(name: &str) -> bool {
    SYSTEM_CALLS.contains(&name.trim_start_matches('_')) || PLUMBING.iter().any(|prefix| name.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_become_readable() {
        assert_eq!(readable("_ZN3app4loadIcEEvm"), "app::load<char>");
        assert_eq!(readable("_ZN3app4loadIcEEvm.isra.0.cold"), "app::load<char>");
        assert_eq!(readable("_ZN3app4load17h0123456789abcdefE"), "app::load");
        assert_eq!(readable("memcpy@@GLIBC_2.14"), "memcpy");
        assert_eq!(readable("i"), "i");
    }

    #[test]
    fn only_the_allocators_own_layers_are_plumbing() {
        assert!(["operator new[]", "__mmap64", "alloc::raw_vec::finish_grow"].into_iter().all(is_plumbing));
        assert!(!["mmap_file", "xmalloc", "std::vector<int>::reserve"].into_iter().any(is_plumbing));
    }
}
