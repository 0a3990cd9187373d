//! The process that finds names. It has no rights, and reads only the files that tracer hands it.
//!
//! blazesym cannot serve here: it opens and maps files itself, and does not read Go's table of functions.

mod debug_file;
pub mod demangle;
mod dwarf;
mod functions;
#[cfg(fuzzing)]
pub mod fuzzing;
mod names;
mod patience;
mod perf_entries;
mod sections;
mod split;

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use rustc_hash::FxHashMap;

use self::names::Names;
use self::perf_entries::Entries;
use super::protocol::{Described, Kind, MAX_MEMORY_BYTES, Part, Question, Reply};
use crate::host::{confinement, helper, line};

/// Answers questions until tracer is gone.
pub fn serve() -> Result<()> {
    let socket = helper::enter(c"namer")?;
    confinement::confine(MAX_MEMORY_BYTES)?;
    let open = |path: &Path| {
        let asked = line::send(&socket, &Reply::Open(path.as_os_str().as_bytes().into()), &[]);
        asked.and_then(|()| line::receive::<()>(&socket)).map(|((), files)| files).unwrap_or_default()
    };
    let leave_out = |part, cause: anyhow::Error| line::send(&socket, &Reply::LeftOut(part, format!("{cause:#}")), &[]);
    let (mut binaries, mut perf_maps) =
        (FxHashMap::<u32, Names>::default(), FxHashMap::<u32, (u64, Entries)>::default());
    while let Ok((Question { key, kind, addresses }, mut files)) = line::receive(&socket) {
        let file: Option<File> = files.pop();
        let found = match kind {
            Kind::Binary { path, is_glibc, with_dwarf } => {
                if let Some(file) = file.filter(|_| !binaries.contains_key(&key)) {
                    let (names, failures) = Names::load(&file, path.as_ref().as_ref(), is_glibc, with_dwarf, &open);
                    failures.into_iter().try_for_each(|(part, cause)| leave_out(part, cause))?;
                    binaries.insert(key, names);
                }
                let names = binaries.entry(key).or_default();
                let found = addresses.into_iter().map(|address| names.describe(address, &open)).collect();
                names.take_split_failure().map_or(Ok(()), |cause| leave_out(Part::SplitDwarf, cause))?;
                found
            }
            Kind::PerfMap => {
                let (read_bytes, entries) = perf_maps.entry(key).or_default();
                let length = file.as_ref().and_then(|file| file.metadata().ok()).map(|found| found.len());
                if let Some((file, length)) = file.zip(length).filter(|&(_, length)| length != *read_bytes) {
                    (*read_bytes, *entries) = (length, Entries::default());
                    entries.read(file).or_else(|cause| leave_out(Part::Rest, cause))?;
                }
                let describe = |address| vec![Described { name: entries.names.get(&address).cloned(), source: None }];
                addresses.into_iter().map(describe).collect()
            }
        };
        line::send(&socket, &Reply::Found(found), &[])?;
    }
    Ok(())
}
