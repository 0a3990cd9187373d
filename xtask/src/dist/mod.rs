//! The release files: one static binary in a tarball, a Debian package, a wheel and an OCI image.

mod binary;
mod debian;
mod files;
mod image;
mod licences;
mod names;
mod prefix;
mod wheel;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use self::names::{ARCHITECTURE, VERSION};
use crate::shell;

#[derive(clap::Args, Default)]
pub struct Arguments {
    /// Pack this static build of tracer, instead of making one
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

/// Packs a prefix into a folder, by way of an empty one, and returns the file's name.
type Pack = fn(prefix: &Path, scratch: &Path, folder: &Path) -> Result<String>;

pub fn folder() -> PathBuf {
    shell::target_folder().join("dist")
}

pub fn run(Arguments { binary }: Arguments) -> Result<()> {
    let (folder, scratch) = (folder(), tempfile::tempdir()?);
    let binary = binary.map_or_else(|| binary::build(scratch.path()), Ok)?;
    binary::check(&binary)?;
    let prefix = scratch.path().join("prefix");
    prefix::fill(&prefix, &binary)?;

    fs::create_dir_all(&folder)?;
    let mut sums = String::new();
    for pack in [pack_tarball as Pack, debian::pack, wheel::pack, image::pack] {
        let name = pack(&prefix, tempfile::tempdir()?.path(), &folder)?;
        sums += &format!("{}  {name}\n", files::sha256(&fs::read(folder.join(&name))?));
        println!("{}", folder.join(name).display());
    }
    files::write(folder.join("SHA256SUMS"), sums)
}

/// `action/obtain.sh` relies on its name and its layout.
fn pack_tarball(prefix: &Path, scratch: &Path, folder: &Path) -> Result<String> {
    let stem = format!("tracer-{VERSION}-{}-linux", ARCHITECTURE.kernel);
    let name = format!("{stem}.tar.gz");
    files::copy(prefix, &scratch.join(&stem))?;
    shell::run(Command::new("tar").args(files::TAR).arg(folder.join(&name)).arg(stem).current_dir(scratch))?;
    Ok(name)
}
