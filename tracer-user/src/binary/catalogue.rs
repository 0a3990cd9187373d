//! The names of allocators' functions, and how each takes its arguments.

use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashMap;
use tracer_ebpf::state::Signature::{self, *};

/// C's names, and the prefixes under which allocators export them too.
const PREFIXES: &[&str] = &["", "je_", "_rjem_", "mi_", "tc_"];
const STANDARD: &[(Signature, &[&str])] = &[
    (Size, &["malloc", "valloc", "pvalloc", "mallocx"]),
    (CountSize, &["calloc"]),
    (AlignSize, &["memalign", "aligned_alloc"]),
    (OutAlignSize, &["posix_memalign"]),
    (BlockSize, &["realloc", "reallocf", "rallocx"]),
    (BlockCountSize, &["reallocarray"]),
    (Free, &["free", "cfree", "free_sized", "free_aligned_sized", "dallocx", "sdallocx"]),
];

#[rustfmt::skip]
const OTHERS: &[(Signature, &[&str])] = &[
    (Size, &["mi_malloc_small", "mi_zalloc", "mi_zalloc_small", "mi_malloc_aligned", "mi_zalloc_aligned"]),
    (Size, &["mi_malloc_aligned_at", "mi_zalloc_aligned_at", "tc_malloc_skip_new_handler"]),
    (CountSize, &["mi_mallocn", "mi_calloc_aligned"]),
    (AlignSize, &["mi_heap_malloc", "mi_heap_zalloc", "mi_heap_malloc_aligned", "mi_heap_zalloc_aligned"]),
    (BlockSize, &["mi_rezalloc", "mi_realloc_aligned", "mi_rezalloc_aligned"]),
    (BlockCountSize, &["mi_reallocn", "mi_recalloc"]),
    (Free, &["mi_free_size", "mi_free_aligned", "mi_free_size_aligned"]),
];

/// Where jemalloc's `malloc` and `free` go on to when the thread's cache cannot serve them, as for any large block.
pub const SLOW_MALLOC: &str = "je_malloc_default";
const SLOW_PATHS: &[(Signature, &[&str])] =
    &[(Size, &[SLOW_MALLOC]), (Free, &["je_free_default", "je_sdallocx_default"])];

/// How the symbols of C++'s `new` and `delete` start, in all their sized, aligned and `nothrow` forms.
const OPERATORS: &[(Signature, &[&str])] = &[(New, &["_Znwm", "_Znam"]), (Free, &["_ZdlPv", "_ZdaPv"])];
/// Placement forms, which neither allocate nor free.
const NOT_OPERATORS: &[&str] = &["_ZnwmPv", "_ZnamPv", "_ZdlPvS_", "_ZdaPvS_"];

/// How the symbols of Rust's global allocator end.
pub const RUST_ALLOC: &str = "__rust_alloc";
const RUST: &[(Signature, &[&str])] =
    &[(Size, &[RUST_ALLOC, "__rust_alloc_zeroed"]), (RustRealloc, &["__rust_realloc"]), (Free, &["__rust_dealloc"])];

/// A program's own allocation or free function.
#[derive(Clone, Debug, PartialEq)]
pub struct OwnFunction {
    pub name: String,
    pub signature: Signature,
}

impl OwnFunction {
    pub fn free(name: &str) -> Result<Self> {
        format!("{name}=free").parse()
    }
}

/// `NAME`, or `NAME=LIKE` for one that takes its arguments like another standard function than `malloc`.
impl FromStr for OwnFunction {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, like) = text.split_once('=').unwrap_or((text, "malloc"));
        let (name, like) = (name.trim(), like.trim().to_lowercase());
        ensure!(!name.is_empty() && !name.contains([' ', ',', '(', ':']), "give one symbol, as `nm` shows it");
        let (signature, _) = STANDARD.iter().find(|(_, names)| names.contains(&like.as_str())).with_context(|| {
            format!("{like:?} is no standard function; write NAME=malloc, calloc, realloc, memalign or posix_memalign")
        })?;
        Ok(Self { name: name.to_owned(), signature: *signature })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Standard,
    /// It only calls another function, where the probe is cheaper, if it belongs to a C library.
    Forwarding,
    /// It stands in for a function that has been inlined into its callers.
    SlowPath,
    Rust,
    Own,
}

/// The symbols that make a function part of an allocator.
pub struct Catalogue {
    names: FxHashMap<String, (Family, Signature)>,
}

impl Catalogue {
    pub fn new(own: &[OwnFunction]) -> Self {
        let standard = PREFIXES
            .iter()
            .flat_map(|prefix| rows(STANDARD).map(move |(name, signature)| (format!("{prefix}{name}"), signature)));
        let known = standard.chain(rows(OTHERS).map(|(name, signature)| (name.to_owned(), signature))).map(
            |(name, signature)| {
                let family = if name == "reallocarray" { Family::Forwarding } else { Family::Standard };
                (name, (family, signature))
            },
        );
        let slow = rows(SLOW_PATHS).map(|(name, signature)| (name.to_owned(), (Family::SlowPath, signature)));
        let own = own.iter().map(|own| (own.name.clone(), (Family::Own, own.signature)));
        Self { names: known.chain(slow).chain(own).collect() }
    }

    pub fn classify(&self, name: &str) -> Option<(Family, Signature)> {
        if let Some(&known) = self.names.get(name) {
            return Some(known);
        }
        // A dot marks a part that the compiler has split off.
        if name.starts_with("_Z") && !name.starts_with("_ZN") && !name.contains('.') && !NOT_OPERATORS.contains(&name) {
            return rows(OPERATORS)
                .find(|(start, _)| name.starts_with(start))
                .map(|(_, signature)| (Family::Forwarding, signature));
        }
        let may_be_rust = name.starts_with("_R") || name.starts_with("__rust");
        rows(RUST).find(|(end, _)| may_be_rust && name.ends_with(end)).map(|(_, signature)| (Family::Rust, signature))
    }
}

fn rows(table: &'static [(Signature, &[&str])]) -> impl Iterator<Item = (&'static str, Signature)> {
    table.iter().flat_map(|&(signature, names)| names.iter().map(move |&name| (name, signature)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_are_classified_by_how_they_take_their_arguments() {
        let catalogue = Catalogue::new(&["zrealloc = REALLOC".parse().unwrap(), OwnFunction::free("zfree").unwrap()]);
        let cases = [
            ("_rjem_mallocx", Some(Size)),
            ("_ZnamSt11align_val_t", Some(New)),
            ("_ZdlPvm", Some(Free)),
            ("_RNvCs1_7___rustc14___rust_realloc", Some(RustRealloc)),
            ("zrealloc", Some(BlockSize)),
            ("zfree", Some(Free)),
            ("_ZnwmPv", None),
            ("_Znwm.cold", None),
            ("__rust_alloc_error_handler", None),
            ("xmalloc", None),
        ];
        for (name, expected) in cases {
            assert_eq!(catalogue.classify(name).map(|(_, signature)| signature), expected, "{name}");
        }
    }

    #[test]
    fn a_bad_function_is_refused() {
        for text in ["", "a,b", "name=strdup"] {
            assert!(text.parse::<OwnFunction>().is_err(), "{text}");
        }
    }
}
