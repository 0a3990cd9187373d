//! Finding the debug information that a distribution or `objcopy` has split from a binary.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::{Object, ObjectSection};

use super::module::{Elf, Module, open_regular, with_elf};

const DEBUG_ROOT: &str = "/usr/lib/debug";
const MAX_MINI_DEBUG_BYTES: usize = 64 << 20;

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn by_build_id(id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = id.split_first()?;
    Some(format!("{DEBUG_ROOT}/.build-id/{first:02x}/{}.debug", hex(rest)).into())
}

/// A file from another build would give wrong names, so the build ids must agree.
fn first_with_id(candidates: impl IntoIterator<Item = PathBuf>, id: &[u8]) -> Option<File> {
    let matches =
        |file: &File| with_elf(file, |elf| elf.build_id().ok().flatten().unwrap_or_default() == id) == Some(true);
    candidates.into_iter().filter_map(|path| open_regular(path).ok()).find(matches)
}

/// The separate debug file of the module that the target knows as `path`, in the places where gdb looks.
pub fn separate(module: &Module, path: &Path) -> Option<File> {
    let link =
        with_elf(&module.file, |elf| elf.gnu_debuglink().ok().flatten().map(|(name, _)| name.to_vec())).flatten();
    let name = link.as_deref().and_then(|name| Path::new(OsStr::from_bytes(name)).file_name());
    let linked = name.zip(path.parent()).map(|(name, folder)| {
        let mirrored = Path::new(DEBUG_ROOT).join(folder.strip_prefix("/").unwrap_or(folder));
        [folder.join(name), folder.join(".debug").join(name), mirrored.join(name)]
    });
    let id = &module.survey.build_id;
    first_with_id(by_build_id(id).into_iter().chain(linked.into_iter().flatten().filter(|linked| linked != path)), id)
}

/// The file that `dwz` has moved the common parts of several debug files to.
pub fn supplementary(debug: &File) -> Option<File> {
    let link = |elf: &Elf| {
        elf.gnu_debugaltlink().ok().flatten().map(|(path, id)| (PathBuf::from(OsStr::from_bytes(path)), id.to_vec()))
    };
    let (path, id) = with_elf(debug, link)??;
    first_with_id(by_build_id(&id).into_iter().chain(path.starts_with(DEBUG_ROOT).then_some(path)), &id)
}

/// MiniDebugInfo: a compressed ELF file with the symbols that were stripped.
pub fn mini_debug_info(elf: &Elf) -> Option<Vec<u8>> {
    let mut packed = elf.section_by_name(".gnu_debugdata")?.data().ok()?;
    let mut unpacked = Bounded(Vec::new());
    lzma_rs::xz_decompress(&mut packed, &mut unpacked).ok()?;
    Some(unpacked.0)
}

struct Bounded(Vec<u8>);

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.write(&bytes[..bytes.len().min(MAX_MINI_DEBUG_BYTES - self.0.len())])
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
