//! The release files: for each architecture, one static binary in a tarball, a Debian package, a wheel and an OCI image.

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

use self::names::VERSION;
use crate::architecture::Architecture;
use crate::shell;

#[derive(clap::Args)]
pub struct Arguments {
    /// Pack only for this architecture; repeatable [default: each, or with --binary this machine's]
    #[arg(long = "arch", value_name = "NAME")]
    architectures: Vec<Architecture>,
    /// Pack this static build of tracer, instead of making one
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

impl Arguments {
    pub fn native() -> Self {
        Self { architectures: vec![Architecture::default()], binary: None }
    }
}

/// Packs a prefix into a folder, by way of an empty one, and returns the file's name.
type Pack = fn(Architecture, prefix: &Path, scratch: &Path, folder: &Path) -> Result<String>;

pub fn folder() -> PathBuf {
    shell::target_folder().join("dist")
}

pub fn run(Arguments { mut architectures, binary: given }: Arguments) -> Result<()> {
    if architectures.is_empty() {
        architectures = if given.is_some() { vec![Architecture::default()] } else { Architecture::ALL.into() };
    }
    let (folder, scratch) = (folder(), tempfile::tempdir()?);
    let obtain = |architecture: Architecture| {
        let given = given.clone().filter(|_| architectures.contains(&architecture));
        let binary = given.map_or_else(|| binary::build(architecture, scratch.path()), Ok)?;
        binary::check(architecture, &binary).map(|()| binary)
    };
    let native = obtain(Architecture::default())?;

    fs::create_dir_all(&folder)?;
    let mut sums = String::new();
    for &architecture in &architectures {
        let binary = if architecture.is_foreign() { obtain(architecture)? } else { native.clone() };
        let prefix = tempfile::tempdir()?;
        prefix::fill(architecture, prefix.path(), &binary, &native)?;
        for pack in [pack_tarball as Pack, debian::pack, wheel::pack, image::pack] {
            let name = pack(architecture, prefix.path(), tempfile::tempdir()?.path(), &folder)?;
            sums += &format!("{}  {name}\n", files::sha256(&fs::read(folder.join(&name))?));
            println!("{}", folder.join(name).display());
        }
    }
    files::write(folder.join("SHA256SUMS"), sums)
}

/// `action/obtain.sh` relies on its name and its layout.
fn pack_tarball(architecture: Architecture, prefix: &Path, scratch: &Path, folder: &Path) -> Result<String> {
    let stem = format!("tracer-{VERSION}-{}-linux", architecture.kernel());
    let name = format!("{stem}.tar.gz");
    files::copy(prefix, &scratch.join(&stem))?;
    shell::run(Command::new("tar").args(files::TAR).arg(folder.join(&name)).arg(stem).current_dir(scratch))?;
    Ok(name)
}
