//! Running other programs.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

pub fn target_folder() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

pub fn sysroot() -> Result<PathBuf> {
    Ok(output(Command::new("rustc").args(["--print", "sysroot"]))?.trim().into())
}

pub fn cargo(arguments: &[&str]) -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    command.args(arguments);
    // `cargo run` has set these for xtask. ring's build script watches them, so all above it would be built again.
    let is_ours = |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(is_ours) {
        command.env_remove(name);
    }
    command
}

pub fn run(command: &mut Command) -> Result<()> {
    output(command.stdout(Stdio::inherit())).map(drop)
}

/// What the command writes to stdout, if it succeeds.
pub fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_owned();
    let done = command
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot run {program:?}; is it installed?"))?;
    ensure!(done.status.success(), "{program:?} failed: {}", done.status);
    Ok(String::from_utf8_lossy(&done.stdout).into_owned())
}

pub fn find(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).map(|folder| folder.join(program)).find(|file| file.is_file())
}

pub fn is_installed(program: &str) -> bool {
    find(program).is_some()
}

pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}
