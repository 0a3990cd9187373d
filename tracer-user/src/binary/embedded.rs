//! Copies of jemalloc and mimalloc that a binary keeps for itself: under any prefix, or with no symbols at all.

use std::collections::BTreeSet;

use super::elf::{Elf, section_has};

const MAX_VARIABLES: usize = 16;

pub struct Allocator {
    pub name: &'static str,
    /// Only the allocator itself defines these. Its bindings have functions of the same names that take other
    /// arguments, so functions alone prove nothing.
    variables: &'static [&'static str],
    /// How the catalogue's names for its functions start.
    stems: &'static [&'static str],
    /// What a prefix stands in place of, in those names.
    replaced: &'static str,
    /// One of its messages, before and after its name. In one piece, it would be found in tracer too.
    message: [&'static str; 2],
}

pub static ALLOCATORS: [Allocator; 2] = [
    Allocator {
        name: "jemalloc",
        variables: &["malloc_conf", "malloc_message"],
        stems: &["je_", "_rjem_"],
        replaced: "je_",
        message: ["<", ">: Malformed conf string"],
    },
    Allocator {
        name: "mimalloc",
        variables: &["_mi_page_empty"],
        stems: &["mi_"],
        replaced: "",
        message: ["", ": error: "],
    },
];

impl Allocator {
    /// Whether a name in the catalogue is one of its own.
    pub fn has(&self, function: &str) -> bool {
        self.stems.iter().any(|stem| function.starts_with(stem))
    }

    /// Its messages stay when its symbols are stripped.
    pub fn is_in(&self, elf: &Elf) -> bool {
        section_has(elf, ".rodata", self.message.join(self.name).as_bytes())
    }
}

/// An allocator whose symbols all start with a prefix.
pub struct Prefixed {
    allocator: &'static Allocator,
    prefix: String,
}

impl Prefixed {
    /// The name that one of its symbols would have in the catalogue.
    pub fn usual_name(&self, symbol: &str) -> Option<String> {
        let name = [self.allocator.replaced, symbol.strip_prefix(&self.prefix)?].concat();
        self.allocator.has(&name).then_some(name)
    }
}

/// Collects the variables of allocators as a module's symbols go by.
#[derive(Default)]
pub struct Variables(BTreeSet<String>);

impl Variables {
    pub fn note(&mut self, name: &str) {
        let mut known = ALLOCATORS.iter().flat_map(|allocator| allocator.variables);
        if self.0.len() < MAX_VARIABLES && known.any(|end| name.ends_with(end)) {
            self.0.insert(name.to_owned());
        }
    }

    pub fn prefixed(&self) -> Vec<Prefixed> {
        let find = |name: &str, allocator: &'static Allocator| {
            let prefix = name.strip_suffix(allocator.variables[0]).filter(|prefix| !prefix.is_empty())?;
            let has_all = allocator.variables.iter().all(|variable| self.0.contains(&[prefix, variable].concat()));
            has_all.then(|| Prefixed { allocator, prefix: prefix.to_owned() })
        };
        self.0.iter().flat_map(|name| ALLOCATORS.iter().filter_map(move |allocator| find(name, allocator))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_needs_all_of_an_allocators_variables() {
        let mut variables = Variables::default();
        for name in ["db_malloc_conf", "db_malloc_message", "app_malloc_conf", "x__mi_page_empty"] {
            variables.note(name);
        }
        let usual = |symbol| variables.prefixed().iter().find_map(|copy| copy.usual_name(symbol));
        assert_eq!(usual("db_mallocx").unwrap(), "je_mallocx");
        assert_eq!(usual("x_mi_free").unwrap(), "mi_free");
        assert_eq!(["app_malloc", "x_malloc", "_cgo_Cfunc_db_mallocx"].map(usual), [None, None, None]);
    }
}
