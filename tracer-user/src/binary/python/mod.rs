//! CPython: recognising an interpreter, and decoding its code objects.

mod code;
mod versions;

pub use code::PythonCode;
pub use versions::Version;

use super::elf::Elf;
use super::flow::Explorer;

#[derive(Clone, Copy, Debug)]
pub enum Python {
    /// `runtime` is the ELF address of `_PyRuntime`.
    Known {
        version: Version,
        runtime: u64,
    },
    Unknown,
}

/// Collects the marks of an interpreter as a module's symbols go by.
#[derive(Default)]
pub(super) struct Finder {
    is_python: bool,
    runtime: Option<u64>,
    version: Option<u64>,
    at_least_3_10: bool,
    free_threaded: bool,
}

impl Finder {
    pub fn note(&mut self, name: &str, address: u64) {
        match name {
            "Py_InitializeEx" => self.is_python = true,
            "_PyRuntime" => self.runtime = Some(address),
            // New in 3.11.
            "Py_Version" => self.version = Some(address),
            "PyGC_Enable" => self.at_least_3_10 = true,
            "_Py_DecRefShared" => self.free_threaded = true,
            _ => {}
        }
    }

    pub fn finish(self, elf: &Elf) -> Option<Python> {
        let known = || {
            let minor = match self.version {
                Some(address) => match *Explorer::new(elf).code(address, 4)?.1 {
                    [_, _, minor, 3] => minor,
                    _ => return None,
                },
                None => self.at_least_3_10.then_some(10)?,
            };
            Some(Python::Known { version: Version::find(minor, self.free_threaded)?, runtime: self.runtime? })
        };
        self.is_python.then(|| known().unwrap_or(Python::Unknown))
    }
}
