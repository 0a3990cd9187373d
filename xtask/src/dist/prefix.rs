//! What every package holds, laid out as in a prefix such as `/usr/local`.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::files::{compress, normalise_modes, write};
use super::licences;
use crate::architecture::Architecture;
use crate::shell;

pub const BINARY: &str = "bin/tracer";
pub const MANUAL: &str = "share/doc/tracer";

/// `native` is a tracer that runs here. It writes the manual pages and the completions, which are the same everywhere.
pub fn fill(architecture: Architecture, prefix: &Path, binary: &Path, native: &Path) -> Result<()> {
    let [tracer, pages, manual] = [BINARY, "share/man/man1", MANUAL].map(|path| prefix.join(path));
    [&prefix.join("bin"), &pages, &manual].into_iter().try_for_each(fs::create_dir_all)?;
    // The symbols stay. tracer is traced itself, by `doctor` and as `tracer mark`, and its malloc must be found.
    shell::run(
        Command::new(architecture.tool("strip"))
            .args(["--strip-debug", "--remove-section=.comment", "-o"])
            .arg(&tracer)
            .arg(binary),
    )?;
    shell::run(Command::new(native).arg("man").arg(&pages))?;
    compress(&pages)?;
    let completions = [
        ("bash", "share/bash-completion/completions/tracer"),
        ("zsh", "share/zsh/site-functions/_tracer"),
        ("fish", "share/fish/vendor_completions.d/tracer.fish"),
    ];
    for (name, path) in completions {
        write(prefix.join(path), shell::output(Command::new(native).args(["completions", name]))?)?;
    }
    shell::run(Command::new("cp").args(["-r", "README.md", "docs", "LICENSE-MIT", "LICENSE-APACHE"]).arg(&manual))?;
    write(
        manual.join("THIRD-PARTY-LICENSES"),
        licences::of_crates(architecture)? + &licences::of_glibc(architecture)?,
    )?;
    normalise_modes(prefix)
}
