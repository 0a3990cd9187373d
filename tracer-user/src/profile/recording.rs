//! The recording: a whole profile in one file.
//!
//! | Offset | Bytes | Content, with numbers in little-endian order |
//! |---|---|---|
//! | 0 | 8 | [`MAGIC`] |
//! | 8 | 4 | The version of this layout |
//! | 12 | 8 | The length of the body |
//! | 20 | 8 | The length of the body once it is unpacked |
//! | 28 | 4 | The CRC-32 of all the other bytes |
//! | 32 | | The body: the [`Profile`] as JSON, in one zstd frame |
//!
//! The body names its fields, so one can be added, with a default, in the same version. A recording is never changed
//! in place: each checkpoint is a whole new file, which is renamed over the last. A crash leaves one or the other.

use std::io::{self, Read, Write};

use anyhow::{Context, Result, anyhow, ensure};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::Profile;
use super::document::{MAX_BYTES, too_large};

/// The first byte is not text and the last is a line end, so a transfer in text mode spoils it at once.
pub(super) const MAGIC: [u8; 8] = *b"\x89TRACER\n";
const VERSION: u32 = 1;
const ZSTD_LEVEL: i32 = 3;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    magic: [u8; 8],
    version: U32,
    body_bytes: U64,
    unpacked_bytes: U64,
    checksum: U32,
}

impl Header {
    fn checksum_with(&self, body: &[u8]) -> u32 {
        let mut sum = crc32fast::Hasher::new();
        sum.update(&self.as_bytes()[..std::mem::offset_of!(Self, checksum)]);
        sum.update(body);
        sum.finalize()
    }
}

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let json = serde_json::to_vec(profile)?;
    if json.len() as u64 > MAX_BYTES {
        return Err(io::Error::other(too_large(json.len() as u64)));
    }
    let body = zstd::bulk::compress(&json, ZSTD_LEVEL)?;
    let mut header = Header {
        magic: MAGIC,
        version: VERSION.into(),
        body_bytes: (body.len() as u64).into(),
        unpacked_bytes: (json.len() as u64).into(),
        checksum: 0.into(),
    };
    header.checksum = header.checksum_with(&body).into();
    out.write_all(header.as_bytes())?;
    out.write_all(&body)
}

/// The profile's indices are not checked yet.
pub(super) fn read(mut input: impl Read) -> Result<Profile> {
    const AGAIN: &str = "copy or record it again";
    let mut header = Header::new_zeroed();
    input.read_exact(header.as_mut_bytes()).map_err(|_| anyhow!("it is cut short in its header; {AGAIN}"))?;
    let (version, body_bytes, unpacked_bytes) =
        (header.version.get(), header.body_bytes.get(), header.unpacked_bytes.get());
    ensure!(
        version <= VERSION,
        "it is a recording of version {version}, and this tracer reads up to version {VERSION}; use a newer tracer"
    );
    ensure!(body_bytes.max(unpacked_bytes) <= MAX_BYTES, too_large(body_bytes.max(unpacked_bytes)));
    let mut body = Vec::new();
    let found = input.take(body_bytes + 1).read_to_end(&mut body)? as u64;
    ensure!(found >= body_bytes, "it is cut short: {} bytes are missing; {AGAIN}", body_bytes - found);
    ensure!(header.checksum.get() == header.checksum_with(&body), "it is damaged: its checksum is wrong; {AGAIN}");
    let json = zstd::bulk::decompress(&body, unpacked_bytes as usize).context("its body cannot be unpacked")?;
    serde_json::from_slice(&json).context("its body is not a profile that this tracer knows; try a newer tracer")
}
