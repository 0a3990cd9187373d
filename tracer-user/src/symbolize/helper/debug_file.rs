//! Finding the debug information that a distribution or `objcopy` has split from a binary.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Result, ensure};
use lzma_rust2::XzReader;
use nix::sys::memfd::{MFdFlags, memfd_create};
use object::Object;

use crate::binary::elf::{Elf, MAX_BUILD_ID_BYTES, build_id, contents, path_of, with_elf};
use crate::metric::size;
use crate::symbolize::protocol::{DEBUG_FOLDER, by_build_id};

const MAX_MINI_DEBUG_BYTES: u64 = 64 << 20;
/// Enough for `xz -9`.
const MAX_XZ_MEMORY_KIB: u32 = 80 << 10;
const MAX_CHECKSUM_BYTES: u64 = 2 << 30;

/// Gives the files that a path can mean.
pub type Open<'a> = &'a dyn Fn(&Path) -> Vec<File>;

fn has_id(file: &File, id: &[u8]) -> bool {
    with_elf(file, |elf| build_id(elf) == id).unwrap_or(false)
}

fn has_checksum(file: &File, expected: u32) -> bool {
    let mut summed = flate2::CrcReader::new(file.take(MAX_CHECKSUM_BYTES));
    file.metadata().is_ok_and(|found| found.len() <= MAX_CHECKSUM_BYTES)
        && io::copy(&mut summed, &mut io::sink()).is_ok()
        && summed.crc().sum() == expected
}

/// The separate debug file of the binary at `path`, in the places where gdb looks.
///
/// One from another build would give wrong names, so its build id must agree, or else the link's checksum.
pub fn separate(binary: &File, path: &Path, open: Open) -> Option<File> {
    let link = |elf: &Elf| elf.gnu_debuglink().ok()?.and_then(|(name, checksum)| Some((path_of(name)?, checksum)));
    let (name, checksum) = with_elf(binary, link).ok().flatten().unzip();
    let linked = name.as_deref().and_then(Path::file_name).zip(path.parent()).map(|(name, folder)| {
        let mirrored = Path::new(DEBUG_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
        [folder.join(name), folder.join(".debug").join(name), mirrored.join(name)]
    });
    let id = &with_elf(binary, |elf| build_id(elf).to_vec()).ok()?[..];
    let belongs =
        |file: &File| has_id(file, id) && (!id.is_empty() || checksum.is_some_and(|sum| has_checksum(file, sum)));
    let paths = by_build_id(id).into_iter().chain(linked.into_iter().flatten().filter(|linked| linked != path));
    paths.flat_map(|path| open(&path)).find(belongs)
}

/// The file that `dwz` has moved the common parts of several debug files to.
pub fn supplementary(debug: &Elf, open: Open) -> Option<File> {
    let (path, id) = debug.gnu_debugaltlink().ok()?.filter(|(_, id)| (1..=MAX_BUILD_ID_BYTES).contains(&id.len()))?;
    let paths = by_build_id(id).into_iter().chain(path_of(path));
    paths.flat_map(|path| open(&path)).find(|file| has_id(file, id))
}

/// MiniDebugInfo: a compressed ELF file with the symbols that were stripped.
pub fn mini_debug_info(elf: &Elf) -> Result<Option<File>> {
    let packed = contents(elf, ".gnu_debugdata")?;
    if packed.is_empty() {
        return Ok(None);
    }
    let mut file = File::from(memfd_create("mini-debug-info", MFdFlags::MFD_CLOEXEC)?);
    let unpacked = XzReader::new_mem_limit(&*packed, false, MAX_XZ_MEMORY_KIB);
    let length = io::copy(&mut unpacked.take(MAX_MINI_DEBUG_BYTES + 1), &mut file)?;
    ensure!(length <= MAX_MINI_DEBUG_BYTES, ".gnu_debugdata holds more than {}", size(MAX_MINI_DEBUG_BYTES));
    Ok(Some(file))
}
