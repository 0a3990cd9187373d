//! The functions of allocators, and where to probe them.

use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use tracer_ebpf::state::Signature::{self, *};
use tracer_ebpf::state::cookie::STEPPED;

use super::binary::Elf;
use super::flow::Explorer;
use super::prologue;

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

/// How the symbols of C++'s `new` and `delete` start, in all their sized, aligned and `nothrow` forms.
const OPERATORS: &[(Signature, &[&str])] = &[(New, &["_Znwm", "_Znam"]), (Free, &["_ZdlPv", "_ZdaPv"])];
/// Placement forms, which neither allocate nor free.
const NOT_OPERATORS: &[&str] = &["_ZnwmPv", "_ZnamPv", "_ZdlPvS_", "_ZdaPvS_"];

/// How the symbols of Rust's global allocator end.
const RUST_ALLOC: &str = "__rust_alloc";
const RUST: &[(Signature, &[&str])] =
    &[(Size, &[RUST_ALLOC, "__rust_alloc_zeroed"]), (RustRealloc, &["__rust_realloc"]), (Free, &["__rust_dealloc"])];

/// These mark a C library. Its `reallocarray` and a C++ library linked with it only call its other functions.
const C_LIBRARIES: &[&str] = &["gnu_get_libc_version", "_int_malloc", "__libc_malloc_impl"];

const PROLOGUE_BYTES: usize = 64;
/// For the entries of one binary, and again for its exits.
const MAX_PROBES: usize = 1024;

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

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ProbePoint {
    /// In the file.
    pub offset: u64,
    pub signature: Signature,
    /// The kernel cannot emulate the instruction there.
    pub stepped: bool,
}

impl ProbePoint {
    pub fn cookie(&self) -> u64 {
        self.signature as u64 + if self.stepped { STEPPED } else { 0 }
    }

    pub fn needs_return(&self) -> bool {
        !matches!(self.signature, Free | New)
    }
}

/// Where to probe a module. It is empty for one that is no allocator.
#[derive(Default)]
pub struct Probes {
    pub entries: Vec<ProbePoint>,
    /// The `ret` instructions of `operator new`.
    pub exits: Vec<ProbePoint>,
    /// Why some calls may go unseen.
    pub gap: Option<&'static str>,
    /// Which of the user's functions it has.
    pub own_functions: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Family {
    Standard,
    /// It only calls another function, where the probe is cheaper, if it belongs to a C library.
    Forwarding,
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
        Self { names: known.chain(own.iter().map(|own| (own.name.clone(), (Family::Own, own.signature)))).collect() }
    }

    fn classify(&self, name: &str) -> Option<(Family, Signature)> {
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

/// Collects a module's allocator functions as its symbols go by.
pub(super) struct Finder<'a> {
    catalogue: &'a Catalogue,
    /// ELF addresses.
    found: Vec<(u64, Family, Signature)>,
    is_overfull: bool,
    has_malloc: bool,
    is_c_library: bool,
    rust_alloc: Option<u64>,
    own_functions: Vec<String>,
}

impl<'a> Finder<'a> {
    pub fn new(catalogue: &'a Catalogue) -> Self {
        Self {
            catalogue,
            found: Vec::new(),
            is_overfull: false,
            has_malloc: false,
            is_c_library: false,
            rust_alloc: None,
            own_functions: Vec::new(),
        }
    }

    pub fn note_function(&mut self, name: &str, address: u64) {
        self.is_c_library |= C_LIBRARIES.contains(&name);
        let Some((family, signature)) = self.catalogue.classify(name) else { return };
        if self.found.len() == MAX_PROBES {
            self.is_overfull = true;
            return;
        }
        self.found.push((address, family, signature));
        match family {
            Family::Standard => self.has_malloc |= name.contains("malloc"),
            Family::Rust if name.ends_with(RUST_ALLOC) => self.rust_alloc = Some(address),
            Family::Own => self.own_functions.push(name.to_owned()),
            _ => {}
        }
    }

    pub fn probes(mut self, elf: &Elf) -> Probes {
        let mut explorer = Explorer::new(elf);
        let calls_malloc =
            |explorer: &mut Explorer, address| explorer.reaches_import(address, &["malloc", "posix_memalign"]);
        let has_rust_allocator =
            !self.has_malloc && self.rust_alloc.is_some_and(|address| !calls_malloc(&mut explorer, address));
        self.found.retain(|&(_, family, _)| match family {
            Family::Standard => self.has_malloc,
            Family::Forwarding => self.has_malloc && !self.is_c_library,
            Family::Rust => has_rust_allocator,
            Family::Own => true,
        });
        // Where `new` is another name of `malloc`, the function may throw.
        self.found.sort_by_key(|&(address, _, signature)| (address, signature != New));
        self.found.dedup_by_key(|&mut (address, ..)| address);

        let gap = has_rust_allocator
            .then_some("calls that the compiler has inlined into a Rust global allocator are not seen");
        let mut probes = Probes { gap, own_functions: self.own_functions, ..Probes::default() };
        let returning: FxHashSet<u64> =
            self.found.iter().filter(|found| !matches!(found.2, New | Free)).map(|found| found.0).collect();
        for &(address, _, signature) in &self.found {
            let Some((offset, code)) = explorer.code(address, PROLOGUE_BYTES) else { continue };
            let cheap = prologue::cheapest_probe(code, signature);
            probes.entries.push(ProbePoint {
                offset: offset + cheap.unwrap_or(0),
                signature,
                stepped: cheap.is_none(),
            });
            if signature == New {
                let (exits, complete) = explorer.returns(address, &returning);
                probes.exits.extend(exits.into_iter().map(|offset| ProbePoint { offset, signature, stepped: true }));
                probes.gap =
                    probes.gap.or((!complete).then_some("not every way out of an allocator's operator new was found"));
            }
        }
        probes.exits.sort_by_key(|point| point.offset);
        probes.exits.dedup();
        if self.is_overfull || probes.exits.len() > MAX_PROBES {
            probes.exits.truncate(MAX_PROBES);
            probes.gap = Some("a binary has more allocator functions than tracer will probe");
        }
        probes
    }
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
