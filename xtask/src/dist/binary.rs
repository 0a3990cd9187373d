//! The static binary.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use object::Object;
use object::elf::PT_INTERP;
use object::read::elf::{ElfFile64, ProgramHeader};

use crate::architecture::Architecture;
use crate::shell::{self};

/// The flags reach only `main.rs`, so the library is that of any other release build. Since the output goes to
/// `folder`, cargo has nothing to put over `target/release/tracer`, which tests may be running.
pub fn build(architecture: Architecture, folder: &Path) -> Result<PathBuf> {
    let binary = folder.join(architecture.kernel());
    let mut link = architecture.cargo(&["rustc", "--locked", "--release", "--package=tracer", "--bin=tracer"])?;
    shell::run(link.args(["--", "-Ctarget-feature=+crt-static"]).arg(format!("--emit=link={}", binary.display())))?;
    Ok(binary)
}

pub fn check(architecture: Architecture, binary: &Path) -> Result<()> {
    const FIX: &str = "leave out --binary, and dist builds the right one";
    let name = binary.display();
    let bytes = fs::read(binary).with_context(|| format!("cannot read {name}"))?;
    let elf = ElfFile64::<object::Endianness>::parse(&*bytes).ok().filter(|it| it.architecture() == architecture.elf());
    let elf = elf.with_context(|| format!("{name} is not a Linux program for {}; {FIX}", architecture.kernel()))?;
    let has_loader = elf.elf_program_headers().iter().any(|header| header.p_type(elf.endian()) == PT_INTERP);
    ensure!(!has_loader, "{name} is not static, so it would not start on other distributions; {FIX}");
    Ok(())
}
