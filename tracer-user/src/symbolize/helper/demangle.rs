//! Function names as people wrote them.

use std::cell::RefCell;
use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, Symbol};

use super::patience::Patience;
use crate::binary::limits::{MAX_NAME_BYTES, clipped};

/// A symbol is cut here, and then no longer demangles.
pub const MAX_SYMBOL_BYTES: usize = 16 * MAX_NAME_BYTES;

/// Without parameters, return types, hashes, symbol versions and the suffixes of compiler-made copies.
pub fn readable(symbol: &str) -> String {
    let symbol = &symbol[..symbol.floor_char_boundary(MAX_SYMBOL_BYTES)];
    let rust = rustc_demangle::try_demangle(symbol).ok();
    if let Some(rust) = rust.and_then(|rust| Expansion::of(|out| write!(out, "{rust:#}"))) {
        return rust;
    }
    let mut name = symbol.split('@').next().unwrap_or(symbol);
    for suffix in [".cold", ".isra.", ".constprop.", ".part.", ".lto_priv.", ".llvm."] {
        name = name.split_once(suffix).map_or(name, |(stem, _)| stem);
    }
    let cpp = name.starts_with("_Z").then(|| CPP.with_borrow_mut(|cpp| cpp.parse(name))).flatten();
    cpp.unwrap_or_else(|| clipped(name.strip_prefix("__GI_").unwrap_or(name)))
}

thread_local! {
    /// The C++ demangler backtracks, so that each few bytes of a crafted symbol multiply its time.
    static CPP: RefCell<Patience> = const { RefCell::new(Patience::new(demangle_cpp)) };
}

fn demangle_cpp(symbol: &str) -> Option<String> {
    let (symbol, options) = (Symbol::new(symbol).ok()?, DemangleOptions::new().no_params().no_return_type());
    Expansion::of(|out| symbol.structured_demangle(out, &options))
}

/// Stops a demangler once the name is long enough. A symbol refers to its own parts, so each few bytes can double it.
struct Expansion(String);

impl Expansion {
    fn of(demangle: impl FnOnce(&mut Self) -> fmt::Result) -> Option<String> {
        let mut name = Self(String::new());
        (demangle(&mut name).is_ok() || name.0.len() > MAX_NAME_BYTES).then(|| clipped(&name.0))
    }
}

impl Write for Expansion {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_NAME_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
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
    fn a_symbol_that_doubles_at_each_step_is_cut() {
        let pairs: String = ('1'..='9').chain('A'..='Y').map(|last| format!("S0_IS{last}_S{last}_E")).collect();
        let name = readable(&format!("_Z1fI4pairIiiE{pairs}Evv"));
        assert!(name.starts_with("f<pair<int, int>, pair<pair<int, int>, "), "{name}");
        assert_eq!(name.len(), MAX_NAME_BYTES + '…'.len_utf8());
    }

    #[test]
    fn a_symbol_that_would_take_years_stays_as_it_is() {
        let symbol = format!("_Z{}", "StIL".repeat(30));
        assert_eq!(readable(&symbol), symbol);
        assert_eq!(readable("_ZN3app4loadIcEEvm"), "app::load<char>");
    }
}
