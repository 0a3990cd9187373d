//! Finding the allocator in a binary, and where to probe it.

use rustc_hash::FxHashSet;
use tracer_ebpf::state::Signature::{self, Free, New};
use tracer_ebpf::state::cookie::STEPPED;

use super::catalogue::{Catalogue, Family, RUST_ALLOC, SLOW_MALLOC};
use super::elf::Elf;
use super::embedded::{ALLOCATORS, Allocator};
use super::flow::Explorer;
use crate::arch;
use crate::event::ProbeGap;

/// These mark a C library. Its `reallocarray` and a C++ library linked with it only call its other functions.
const C_LIBRARIES: &[&str] = &["gnu_get_libc_version", "_int_malloc", "__libc_malloc_impl"];

const PROLOGUE_BYTES: usize = 64;
/// For the entries of one binary, and again for its exits.
const MAX_PROBES: usize = 1024;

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
    /// Whether a function starts with a call, which its probes would be on.
    pub is_on_call: bool,
    /// Why some calls may go unseen.
    pub gap: Option<ProbeGap>,
    /// Which of the user's functions it has.
    pub own_functions: Vec<String>,
    /// The ELF address of a C library's `malloc`.
    pub malloc: Option<u64>,
    /// The allocators that no probe would see, should it hold them.
    pub unnamed: Vec<&'static Allocator>,
}

/// Collects a module's allocator functions as its symbols go by.
pub(super) struct Finder<'a> {
    catalogue: &'a Catalogue,
    /// ELF addresses.
    found: Vec<(u64, Family, Signature)>,
    is_overfull: bool,
    has_malloc: bool,
    is_c_library: bool,
    malloc: Option<u64>,
    je_malloc: Option<u64>,
    slow_malloc: Option<u64>,
    rust_alloc: Option<u64>,
    own_functions: Vec<String>,
    unnamed: Vec<&'static Allocator>,
}

impl<'a> Finder<'a> {
    pub fn new(catalogue: &'a Catalogue) -> Self {
        Self {
            catalogue,
            found: Vec::new(),
            is_overfull: false,
            has_malloc: false,
            is_c_library: false,
            malloc: None,
            je_malloc: None,
            slow_malloc: None,
            rust_alloc: None,
            own_functions: Vec::new(),
            unnamed: ALLOCATORS.iter().collect(),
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
        match name {
            "malloc" => self.malloc = self.malloc.or(Some(address)),
            "je_malloc" => self.je_malloc = Some(address),
            SLOW_MALLOC => self.slow_malloc = Some(address),
            _ => {}
        }
        // A module that defines `malloc` does so with whichever allocator it holds.
        self.unnamed.retain(|allocator| name != "malloc" && !allocator.has(name));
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
        // Link-time optimisation leaves a `malloc` that it has inlined everywhere without callers, or drops it.
        let is_inlined = self.slow_malloc.is_some_and(|slow| {
            self.je_malloc.or(self.malloc).is_none_or(|entry| explorer.has_slot(slow) && !explorer.has_slot(entry))
        });
        self.found.retain(|&(_, family, _)| match family {
            Family::Standard => self.has_malloc,
            Family::Forwarding => self.has_malloc && !self.is_c_library,
            Family::SlowPath => is_inlined,
            Family::Rust => has_rust_allocator,
            Family::Own => true,
        });
        // Where `new` is another name of `malloc`, the function may throw.
        self.found.sort_by_key(|&(address, _, signature)| (address, signature != New));
        self.found.dedup_by_key(|&mut (address, ..)| address);

        let gap =
            has_rust_allocator.then_some(ProbeGap::InlinedRust).or(is_inlined.then_some(ProbeGap::InlinedJemalloc));
        let malloc = self.malloc.filter(|_| self.is_c_library);
        let (own_functions, unnamed) = (self.own_functions, self.unnamed);
        let mut probes = Probes { gap, malloc, own_functions, unnamed, ..Probes::default() };
        let returning: FxHashSet<u64> =
            self.found.iter().filter(|found| !matches!(found.2, New | Free)).map(|found| found.0).collect();
        for &(address, _, signature) in &self.found {
            let Some((offset, code)) = explorer.code(address, PROLOGUE_BYTES) else { continue };
            probes.is_on_call |= arch::starts_with_call(code);
            let cheap = arch::cheapest_probe(code, signature);
            probes.entries.push(ProbePoint {
                offset: offset + cheap.unwrap_or(0),
                signature,
                stepped: cheap.is_none(),
            });
            if signature == New {
                let (exits, complete) = explorer.returns(address, &returning);
                let stepped = arch::RETURN_IS_STEPPED;
                probes.exits.extend(exits.into_iter().map(|offset| ProbePoint { offset, signature, stepped }));
                probes.gap = probes.gap.or((!complete).then_some(ProbeGap::HiddenExit));
            }
        }
        probes.exits.sort_by_key(|point| point.offset);
        probes.exits.dedup();
        if self.is_overfull || probes.exits.len() > MAX_PROBES {
            probes.exits.truncate(MAX_PROBES);
            probes.gap = Some(ProbeGap::TooManyFunctions);
        }
        probes
    }
}
