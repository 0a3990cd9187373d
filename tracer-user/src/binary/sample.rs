//! Small ELF files built from code, for unit tests and fuzzing.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;

use bytes::BufMut;
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::{Code, Library};
use crate::arch::ELF_MACHINE;

const HEADERS_BYTES: usize = 64 + 56;

/// A file without a path.
pub fn file(contents: &[u8]) -> File {
    let mut file = File::from(memfd_create("sample", MFdFlags::MFD_CLOEXEC).unwrap());
    file.write_all(contents).unwrap();
    file
}

pub fn code(contents: &[u8]) -> anyhow::Result<Code> {
    let module: Arc<_> = Library::new(1).add(file(contents))?;
    Ok(Code { path: "sample".into(), module: Some(module) })
}

/// A Go program whose code starts at address 0. Its runtime takes the table to have `length` bytes.
pub fn go_program(table: &[u8], length: usize) -> Vec<u8> {
    let slice = [HEADERS_BYTES + 1, length.saturating_sub(1), length.saturating_sub(1)];
    let record = [&[HEADERS_BYTES][..], &slice.repeat(6), &[0; 4]].concat().into_iter().flat_map(usize::to_le_bytes);
    library(&[(".data.rel.ro", table), (".noptrdata", &Vec::from_iter(record))])
}

/// A library with these sections, in which every offset below 4 GiB is its own address.
///
/// A section named `.symtab` takes its names from the one after it.
pub fn library(sections: &[(&str, &[u8])]) -> Vec<u8> {
    let names: String = sections.iter().flat_map(|&(name, _)| ["\0", name]).chain(["\0.shstrtab\0"]).collect();
    let (mut data, mut table, mut name_offset) = (Vec::new(), vec![0; 64], 1);
    for (index, &(name, contents)) in (1..).zip(sections.iter().chain([&(".shstrtab", names.as_bytes())])) {
        let kind = match name {
            ".symtab" => 2,
            ".strtab" | ".shstrtab" => 3,
            _ => 1,
        };
        let offset = (HEADERS_BYTES + data.len()) as u64;
        table.put_u32_le(name_offset);
        table.put_u32_le(kind);
        // Flags, address, offset, size, link, alignment and the size of an entry.
        [0, offset, offset, contents.len() as u64, index + 1, 1, 0].into_iter().for_each(|word| table.put_u64_le(word));
        data.put_slice(contents);
        data.resize(data.len().next_multiple_of(8), 0);
        name_offset += name.len() as u32 + 1;
    }
    let (mut headers, count) = (b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec(), sections.len() as u16);
    // The type, the machine and the version.
    [3, ELF_MACHINE.0, 1, 0].into_iter().for_each(|half| headers.put_u16_le(half));
    // The entry point and the offsets of both tables; then flags, and the sizes and counts of headers.
    [0, 64, (HEADERS_BYTES + data.len()) as u64].into_iter().for_each(|word| headers.put_u64_le(word));
    [0, 0, 64, 56, 1, 64, count + 2, count + 1].into_iter().for_each(|half| headers.put_u16_le(half));
    // One loadable segment.
    [1, 0, 0, 0, 1 << 32, 1 << 32, 1].into_iter().for_each(|word| headers.put_u64_le(word));
    [headers, data, table].concat()
}
