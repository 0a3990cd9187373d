//! Laying out the files of a package.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use crate::shell;

/// tar's flags up to the archive's name, whose ending picks the compression.
pub const TAR: [&str; 6] = ["--create", "--auto-compress", "--sort=name", "--owner=root:0", "--group=root:0", "--file"];

pub fn write(path: PathBuf, contents: impl AsRef<[u8]>) -> Result<()> {
    fs::create_dir_all(path.parent().context("a file has a folder")?)?;
    Ok(fs::write(path, contents)?)
}

/// A file or a folder, with its modes.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to.parent().context("a copy has a folder")?)?;
    shell::run(Command::new("cp").args(["--recursive", "--preserve=mode"]).args([from, to]))
}

/// A file, or each file in a folder.
pub fn compress(path: &Path) -> Result<()> {
    shell::run(Command::new("gzip").args(["--best", "--no-name", "--recursive"]).arg(path))
}

/// The builder's umask has no place in a package.
pub fn normalise_modes(folder: &Path) -> Result<()> {
    shell::run(Command::new("chmod").args(["--recursive", "u=rwX,go=rX"]).arg(folder))
}

/// In hexadecimal.
pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
