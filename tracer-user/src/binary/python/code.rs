//! A code object's names, file and line table, from copies of the interpreter's objects.

use std::sync::Arc;

use bytes::Buf;

use super::Version;
use crate::profile::{Frame, FrameKind};

/// From the length of a `str` or a `bytes`, which is followed by its hash.
const STRING_FLAGS_OFFSET: usize = 16;
const BYTES_DATA_OFFSET: usize = 16;

pub struct PythonCode {
    name: Arc<str>,
    scope: Option<Arc<str>>,
    file: Arc<str>,
    first_line: u32,
    /// The index after each run of instructions, and the run's line.
    lines: Vec<(u64, Option<u32>)>,
}

impl PythonCode {
    /// Each slice starts at its object, and may end before it or after it.
    pub fn decode(version: Version, parts: [&[u8]; 4], first_line: u32) -> Self {
        let (minor, length_at) = (version.minor, usize::from(version.layout.object_length));
        let [name, file, lines, qualified] = parts.map(|object| object.get(length_at..).unwrap_or_default());
        let table = contents(lines, BYTES_DATA_OFFSET, 1).unwrap_or_default();
        let [name, file] = [name, file].map(|object| string(version, object).unwrap_or_else(|| "?".to_owned()).into());
        let scope =
            string(version, qualified).and_then(|all| Some(all.rsplit_once('.')?.0.into())).filter(|_| minor > 10);
        let lines = if minor == 10 { line_pairs(table, first_line) } else { locations(table, first_line) };
        Self { name, scope, file, first_line, lines }
    }

    /// `None` for the interpreter's own stand-in frames, which are named after themselves.
    pub fn frame(&self, instruction: u64) -> Option<Frame> {
        let run = self.lines.get(self.lines.partition_point(|&(end, _)| end <= instruction));
        let line = run.and_then(|&(_, line)| line).filter(|&line| line > 0).unwrap_or(self.first_line);
        let (source, scope) = (Some((self.file.clone(), line)), self.scope.clone());
        (self.name != self.file).then(|| Frame { source, scope, ..Frame::bare(FrameKind::Function, self.name.clone()) })
    }
}

/// Here and below, `object` starts at its length.
fn contents(object: &[u8], start: usize, width: usize) -> Option<&[u8]> {
    let length = usize::try_from(u64::from_le_bytes(*object.first_chunk()?)).ok()?;
    let data = object.get(start..)?;
    Some(&data[..length.saturating_mul(width).min(data.len())])
}

/// A compact `str` has one, two or four bytes for each code point, straight after its header.
fn string(version: Version, object: &[u8]) -> Option<String> {
    let flags = object.get(STRING_FLAGS_OFFSET..)?.try_get_u16_le().ok()? >> version.layout.string_width_bit;
    let (width, is_compact, is_ascii) = (usize::from(flags & 7), flags & 8 != 0, flags & 16 != 0);
    let header = match (version.minor < 12, is_ascii) {
        (true, true) => 32,
        (true, false) => 56,
        (false, true) => 24,
        (false, false) => 40,
    };
    let data = contents(object, header, width).filter(|_| is_compact && matches!(width, 1 | 2 | 4))?;
    let letter =
        |mut unit: &[u8]| char::from_u32(unit.get_uint_le(width) as u32).unwrap_or(char::REPLACEMENT_CHARACTER);
    Some(data.chunks_exact(width).map(letter).collect())
}

/// 3.10: pairs of a length in bytes and a change of line, where -128 means "no line".
fn line_pairs(table: &[u8], first_line: u32) -> Vec<(u64, Option<u32>)> {
    let (mut end, mut line) = (0, first_line);
    let run = |pair: &[u8]| {
        let change = Some(pair[1] as i8).filter(|&change| change != i8::MIN);
        (end, line) = (end + u64::from(pair[0]), line.wrapping_add_signed(change.unwrap_or(0).into()));
        (end / 2, change.map(|_| line))
    };
    table.chunks_exact(2).map(run).collect()
}

/// From 3.11: an entry starts with the only kind of byte that has its top bit set, which gives a form and a length.
fn locations(table: &[u8], first_line: u32) -> Vec<(u64, Option<u32>)> {
    let (mut end, mut line) = (0, first_line);
    let run = |entry: &[u8]| {
        let change = match entry[0] >> 3 & 15 {
            0..=9 => Some(0),
            form @ 10..=12 => Some(i32::from(form - 10)),
            13 | 14 => Some(signed_varint(&entry[1..])),
            _ => None,
        };
        (end, line) = (end + u64::from(entry[0] & 7) + 1, line.wrapping_add_signed(change.unwrap_or(0)));
        (end, change.map(|_| line))
    };
    table.chunk_by(|_, next| next & 0x80 == 0).map(run).collect()
}

/// Six bits a byte, lowest first, with bit 6 set on all but the last. The lowest bit of the result is the sign.
fn signed_varint(bytes: &[u8]) -> i32 {
    let length = bytes.iter().take_while(|&byte| byte & 0x40 != 0).count() + 1;
    let value = bytes.iter().take(length.min(5)).rev().fold(0, |value, byte| value << 6 | i32::from(byte & 0x3f));
    if value & 1 == 0 { value >> 1 } else { -(value >> 1) }
}
