//! The functions that a module's symbol tables name.

use std::cmp::Reverse;
use std::fs::File;
use std::ops::Range;

use anyhow::Result;
use object::read::elf::Sym;
use object::{LittleEndian, elf};

use super::{debug_file, demangle};
use crate::binary::elf::{Elf, symbols, with_elf};

struct Function {
    start: u64,
    size: u64,
    /// In `Functions::names`.
    name: Range<usize>,
}

#[derive(Default)]
pub struct Functions {
    /// By address, one for each.
    sorted: Vec<Function>,
    names: Vec<u8>,
}

impl Functions {
    /// Adds the symbols of a file and of its MiniDebugInfo. After an error, those before it stay.
    pub fn read(&mut self, file: &File) -> Result<()> {
        let mini = with_elf(file, |elf| {
            self.add(elf);
            debug_file::mini_debug_info(elf)
        });
        let read = mini.flatten().and_then(|mini| mini.map_or(Ok(()), |mini| with_elf(&mini, |elf| self.add(elf))));
        // Of the names of one function, the public one is the one with the fewest underscores in front.
        let underscores = |name: &[u8]| name.iter().take(4).take_while(|&&letter| letter == b'_').count();
        self.sorted
            .sort_by_key(|found| (found.start, Reverse(found.size), underscores(&self.names[found.name.clone()])));
        self.sorted.dedup_by_key(|function| function.start);
        read
    }

    fn add(&mut self, elf: &Elf) {
        for (name, symbol) in symbols(elf) {
            if symbol.st_type() == elf::STT_FUNC && !symbol.is_undefined(LittleEndian) {
                let name = &name[..name.len().min(demangle::MAX_SYMBOL_BYTES)];
                let (start, size) = (symbol.st_value(LittleEndian), symbol.st_size(LittleEndian));
                self.sorted.push(Function { start, size, name: self.names.len()..self.names.len() + name.len() });
                self.names.extend_from_slice(name);
            }
        }
    }

    /// Only a symbol that covers the address counts: in a stripped file the nearest one is usually another function.
    pub fn name(&self, address: u64) -> Option<String> {
        let function =
            &self.sorted[self.sorted.partition_point(|function| function.start <= address).checked_sub(1)?];
        (address - function.start < function.size && !function.name.is_empty())
            .then(|| demangle::readable(&String::from_utf8_lossy(&self.names[function.name.clone()])))
    }
}
