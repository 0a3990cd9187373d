//! Binaries that are built to cost far more than their size.

use bytes::BufMut;
use tracer_ebpf::arch::{Rule, rule_kind};

use super::Code;
use super::elf::{contents, with_elf};
use super::go::GoTable;
use super::sample::{code, file, go_program, library};
use crate::host::file::NotCode;

/// The address that the samples describe.
const FUNCTION: u32 = 0x1000;

fn with_length(parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&(body.len() as u32).to_le_bytes()[..], &body].concat()
}

#[test]
fn a_damaged_binary_is_told_from_a_file_that_is_none() {
    let whole = library(&[]);
    assert!(code(&whole).is_ok());
    assert!(code(b"#!/bin/sh\n").err().unwrap().is::<NotCode>());
    assert_eq!(code(&whole[..whole.len() - 1]).err().unwrap().to_string(), "a binary is malformed");
}

#[test]
fn symbols_that_share_one_long_name_are_refused() {
    let sample = library(&[(".symtab", &vec![0; 24 << 16]), (".strtab", &vec![b'a'; 1 << 20])]);
    let counted = with_elf(&file(&sample), |elf| super::elf::symbols(elf).count());
    assert_eq!(counted.unwrap_err().to_string(), "a binary has more than 1.0 GiB of headers and symbols");
}

#[test]
fn only_so_many_functions_are_probed() {
    let probes = |count: u64| {
        // A global function named `malloc` in section 1, at each of `count` addresses.
        let symbol = |address: u64| [1 | 0x12 << 32 | 1 << 48, address, 1].map(u64::to_le_bytes).concat();
        let symbols: Vec<u8> = (0..count).flat_map(symbol).collect();
        let module = code(&library(&[(".symtab", &symbols), (".strtab", b"\0malloc\0")])).unwrap().module.unwrap();
        (module.survey.probes.entries.len(), module.survey.probes.gap.is_some())
    };
    assert_eq!([probes(1024), probes(5000)], [(1024, false), (1024, true)]);
}

#[test]
fn a_section_that_would_unpack_to_gigabytes_is_refused() {
    let sample = library(&[(".zdebug_info", &[b"ZLIB", &u64::from(u32::MAX).to_be_bytes()[..]].concat())]);
    let refusal = with_elf(&file(&sample), |elf| contents(elf, ".debug_info").err()).unwrap().unwrap();
    assert_eq!(refusal.to_string(), ".debug_info is larger than 512.0 MiB");
}

#[test]
fn a_go_table_is_read_only_up_to_the_limit_for_a_section() {
    let is_read = |length: usize| {
        let mut table = 0xffff_fff1u32.to_le_bytes().to_vec();
        table.resize(72, 0);
        with_elf(&file(&go_program(&table, length)), |elf| GoTable::read(elf).is_some()).unwrap()
    };
    assert_eq!([is_read(72), is_read(513 << 20)], [true, false]);
}

/// One function's unwind entry and its common part, each padded with instructions that do nothing.
fn unwindable(common_padding: usize, own_padding: usize) -> Code {
    // No augmentation; the return address is undefined, in x86-64's register for that and in arm64's.
    let common = with_length(&[&[0, 0, 0, 0, 1, 0, 1, 0x78, 16, 0x07, 16, 0x07, 30, 0], &vec![0; common_padding]]);
    let mut own = (common.len() as u32 + 4).to_le_bytes().to_vec();
    [FUNCTION.into(), 16].into_iter().for_each(|word| own.put_u64_le(word));
    code(&library(&[(".eh_frame", &[common, with_length(&[&own, &vec![0; own_padding]])].concat())])).unwrap()
}

#[test]
fn overlong_unwind_entries_are_not_run() {
    let kind = |common, own| unwindable(common, own).module.unwrap().rule(FUNCTION.into()).kind;
    assert_eq!(
        [kind(2, 4), kind(1024, 4), kind(2, 2 << 20)],
        [rule_kind::OUTERMOST, Rule::FRAME_POINTER.kind, rule_kind::UNSUPPORTED]
    );
}
