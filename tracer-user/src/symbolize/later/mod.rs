//! Naming a finished profile's frames from debug files that were not with its binaries.
//!
//! Only the profile is needed, so this serves a trace and a recording alike.

mod folders;
mod tree;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashSet;

use self::folders::Folders;
use self::tree::Found;
pub use self::tree::Renamed;
use super::client::Subject;
use super::debuginfod::Debuginfod;
use super::namer::{Namer, frames};
use super::offsets::without_lines;
use super::protocol::{Kind, Part, Question, build_id_in};
use crate::host::caller::Caller;
use crate::profile::{Frame, FrameKind, Index, Offset, Profile, base_name};

/// Whether a profile waits for the downloads that it starts.
#[derive(Clone, Copy, PartialEq)]
pub enum Downloads {
    Awaited,
    /// A later profile gets their names.
    InBackground,
}

/// By a binary's path and build id: its unnamed frames, each with its address.
type Wanted<'a> = BTreeMap<(&'a Arc<str>, &'a str), Vec<(&'a Frame, u64)>>;

pub struct Renamer {
    folders: Folders,
    servers: Option<Debuginfod>,
    namer: Namer,
    /// A build's key for the helper is its position.
    build_ids: (Index, Vec<String>),
}

impl Renamer {
    /// It reads the `folders`, and asks the servers of `DEBUGINFOD_URLS`, as the caller.
    pub fn new(folders: &[PathBuf], caller: &Caller) -> Result<Self> {
        let (folders, servers) = (Folders::scan(folders, caller)?, Debuginfod::from_environment(caller)?);
        Ok(Self { folders, servers, namer: Namer::default(), build_ids: Default::default() })
    }

    /// `None` if no frame gains anything.
    pub fn rename(&mut self, profile: &Profile, downloads: Downloads) -> Option<Renamed> {
        if self.folders.is_empty() && self.servers.is_none() {
            return None;
        }
        let bare = without_lines(&profile.calls);
        let wanted = wanted(profile, &bare);
        if let Some(servers) = &mut self.servers {
            let lacking =
                wanted.keys().filter(|&&(path, id)| bare.contains(&**path) && self.folders.best(id).is_none());
            lacking.for_each(|(path, id)| servers.request(id, base_name(path)));
            if downloads == Downloads::Awaited { servers.wait() } else { servers.poll() }
        }
        let named = wanted.into_iter().filter_map(|((path, id), places)| self.describe(path, id, &places));
        let found = Found::from_iter(named.flatten());
        (!found.is_empty()).then(|| tree::rebuild(profile, &found, &bare))
    }

    /// Warns of each folder that has named nothing so far.
    pub fn warn_of_idle_folders(&self) {
        self.folders.warn_of_idle();
    }

    fn describe<'a>(&mut self, path: &Arc<str>, id: &str, places: &[(&'a Frame, u64)]) -> Option<Found<'a>> {
        let Self { folders, servers, namer, build_ids: (index, build_ids) } = self;
        folders.note_wanted(base_name(path), id);
        let downloaded = |id: &str| servers.as_ref()?.open(id);
        let (place, file) = folders.best(id).unzip();
        let file = file.or_else(|| downloaded(id))?;
        let open = |other: &Path| -> Vec<File> {
            match build_id_in(other) {
                Some(id) => Vec::from_iter(folders.best(&id).map(|(_, file)| file).or_else(|| downloaded(&id))),
                None => folders.split_files(other, place.as_deref()),
            }
        };
        let (key, subject) = (index.intern(build_ids, id.to_owned()), Subject { path, file: Some(&file), open: &open });
        let is_glibc = base_name(path) == "libc.so.6" || base_name(path).starts_with("ld-linux");
        let mut attempts = [(true, Part::Dwarf), (false, Part::Symbols)].into_iter().skip(is_glibc.into());
        let described = attempts.find_map(|(with_dwarf, at_stake)| {
            let kind = Kind::Binary { path: path.clone(), is_glibc, with_dwarf };
            let addresses = places.iter().map(|&(_, address)| address).collect();
            namer.ask(&Question { key, kind, addresses }, &subject, at_stake)
        })?;
        let named = places.iter().zip(described).map(|(&(old, _), it)| (old, frames(path, || old.name.clone(), it)));
        let found = Found::from_iter(named.filter(|(_, new)| new[0].kind != FrameKind::Unnamed));
        place.filter(|_| !found.is_empty()).inspect(|place| folders.note_used(place));
        Some(found)
    }
}

/// The offsets of a binary that has got its lines no longer match its frames.
fn wanted<'a>(profile: &'a Profile, bare: &FxHashSet<&str>) -> Wanted<'a> {
    let is_bare = |frame: &&Frame| frame.module.as_deref().is_some_and(|path| bare.contains(path));
    let frames = profile.calls.frames.iter().chain(profile.offsets.frames.iter().filter(is_bare));
    let mut wanted = Wanted::new();
    for frame in frames.filter(|frame| frame.kind == FrameKind::Unnamed) {
        if let (Some(path), Some(Offset { address, build_id: Some(id), .. })) =
            (&frame.module, Offset::parse(&frame.name))
        {
            wanted.entry((path, id)).or_default().push((frame, address));
        }
    }
    wanted
}
