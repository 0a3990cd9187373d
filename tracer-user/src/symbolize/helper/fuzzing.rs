//! The fuzz targets for what is read from a target's files.

use super::names::Names;
use super::{demangle, perf_entries};
use crate::binary::limits::MAX_NAME_BYTES;
use crate::binary::{Code, PythonCode, PythonVersion, sample};

/// Asks for the rule and the names at places all over the first `length` bytes.
fn look_around(code: &Code, length: usize) {
    let (module, open) = (code.module.as_ref().unwrap(), |_: &std::path::Path| Vec::new());
    let (names, _) = Names::load(&module.file, "sample".as_ref(), false, true, &open);
    for offset in (0..length as u64).step_by(length / 48 + 1).chain([u64::MAX]) {
        module.rule(offset);
        module.bias(offset.rotate_right(1), offset);
        assert!(!names.describe(module.elf_address(offset).unwrap_or(offset), &open).is_empty());
    }
}

/// A whole ELF file: the survey, allocators and their code, unwind rules, symbols and DWARF.
pub fn binary(input: &[u8]) {
    if let Ok(code) = sample::code(input) {
        look_around(&code, input.len());
    }
}

/// A length, that many bytes of `.eh_frame_hdr`, and `.eh_frame`.
pub fn unwind(input: &[u8]) {
    let Some((header, frames)) = input.split_first().and_then(|(&length, rest)| rest.split_at_checked(length.into()))
    else {
        return;
    };
    let sections = [(".eh_frame", frames), (".eh_frame_hdr", header)];
    look_around(&sample::code(&sample::library(&sections[..if header.is_empty() { 1 } else { 2 }])).unwrap(), 512);
}

pub fn go(input: &[u8]) {
    look_around(&sample::code(&sample::go_program(input, input.len())).unwrap(), 512);
}

pub fn perf_map(input: &[u8]) {
    let _ = perf_entries::Entries::default().read(input);
}

/// A minor version, and an object that serves as the names, the file and the line table.
pub fn python(input: &[u8]) {
    let Some((&minor, object)) = input.split_first() else { return };
    let parts = [object, object.get(8..).unwrap_or_default(), object, object];
    let Some(version) = PythonVersion::find(10 + minor % 5, minor >= 128) else { return };
    let code = PythonCode::decode(version, parts, u32::MAX - 9);
    for instruction in [0, 1, 100, u64::MAX] {
        assert!(code.frame(instruction).is_none_or(|frame| frame.source.is_some_and(|(_, line)| line > 0)));
    }
}

pub fn demangle(input: &[u8]) {
    assert!(demangle::readable(&String::from_utf8_lossy(input)).len() <= MAX_NAME_BYTES + '…'.len_utf8());
}
