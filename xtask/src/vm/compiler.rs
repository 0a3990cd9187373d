//! Compiling the guest's test programs on the host, which is dozens of times faster.
//!
//! `tests/support/compiler.rs` is the other end. It sends a line of JSON: the name of the test's folder, the file that
//! it expects, and the compiler's command. The answer is that file after its length, which is 0 if the command failed.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::architecture::Architecture;
use crate::shell;

pub fn serve(architecture: Architecture, listener: &UnixListener, scratch: &Path) -> Result<()> {
    let (guest, _) = listener.accept()?;
    for request in BufReader::new(&guest).lines() {
        let (folder, product, compiler, arguments): (String, String, String, Vec<String>) =
            serde_json::from_str(&request?)?;
        let folder = scratch.join(folder);
        fs::create_dir_all(&folder)?;
        let built = shell::run(command(architecture, &compiler).args(arguments).current_dir(&folder));
        let bytes = built.and_then(|()| Ok(fs::read(folder.join(product))?)).unwrap_or_default();
        (&guest).write_all(&[&(bytes.len() as u64).to_le_bytes(), bytes.as_slice()].concat())?;
    }
    Ok(())
}

fn command(architecture: Architecture, compiler: &str) -> Command {
    let is_gcc = ["gcc", "g++"].contains(&compiler);
    let mut command = Command::new(if is_gcc { architecture.tool(compiler) } else { compiler.into() });
    command.envs([("GOARCH", architecture.debian()), ("CGO_ENABLED", "1"), ("CC", &architecture.tool("gcc"))]);
    if is_gcc && architecture == Architecture::Arm64 {
        // As today's distributions build their packages.
        command.arg("-mbranch-protection=standard");
    }
    command
}
