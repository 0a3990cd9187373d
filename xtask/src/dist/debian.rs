//! The Debian package.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::files::{compress, copy, normalise_modes, write};
use super::licences::glibc_version;
use super::names::{SUMMARY, VERSION};
use super::prefix::MANUAL;
use crate::architecture::Architecture;
use crate::shell;

/// Debian wants a year in the notice, which the licence file does not give.
const COPYRIGHT: &str = "Copyright 2026 The tracer authors";
const DESCRIPTION: &str = "
 tracer watches a Linux program from outside, with eBPF or ptrace. It counts
 each page once across the process tree, names the call stacks behind the peak,
 and can fail a CI job that passes a memory limit.";

pub fn pack(architecture: Architecture, prefix: &Path, root: &Path, folder: &Path) -> Result<String> {
    copy(prefix, &root.join("usr"))?;
    fs::rename(root.join("usr/share/zsh/site-functions"), root.join("usr/share/zsh/vendor-completions"))?;
    let name = std::env::var("DEBFULLNAME").unwrap_or("The tracer authors".into());
    let address = std::env::var("DEBEMAIL").ok();
    write_documents(&root.join("usr").join(MANUAL), &name, address.as_deref().unwrap_or_default())?;

    let size = shell::output(Command::new("du").args(["--summarize", "--apparent-size", "-k"]).arg(root))?;
    let maintainer = name + &address.map(|address| format!(" <{address}>")).unwrap_or_default();
    let fields = [
        ("Package", "tracer"),
        ("Version", VERSION),
        ("Architecture", architecture.debian()),
        ("Maintainer", &maintainer),
        ("Installed-Size", size.split('\t').next().unwrap_or_default()),
        ("Built-Using", &format!("glibc (= {})", glibc_version(architecture)?)),
        ("Section", "devel"),
        ("Priority", "optional"),
        ("Description", &format!("{SUMMARY}{DESCRIPTION}")),
    ];
    write(root.join("DEBIAN/control"), fields.map(|(field, value)| format!("{field}: {value}\n")).concat())?;
    normalise_modes(root)?;
    let package = format!("tracer_{VERSION}_{}.deb", architecture.debian());
    let flags = ["--root-owner-group", "-Zxz", "--build"];
    shell::output(Command::new("dpkg-deb").args(flags).arg(root).arg(folder.join(&package)))?;
    Ok(package)
}

/// The two files that Debian's policy asks of every package. A changelog's signature needs its brackets, even empty.
fn write_documents(manual: &Path, name: &str, address: &str) -> Result<()> {
    let terms = "Or, as you choose, under the Apache License in /usr/share/common-licenses/Apache-2.0.\n\
        glibc and the crates in the binary are under the terms in THIRD-PARTY-LICENSES.";
    write(manual.join("copyright"), format!("{COPYRIGHT}\n\n{}\n{terms}\n", fs::read_to_string("LICENSE-MIT")?))?;

    let date = shell::output(Command::new("date").args(["--utc", "--rfc-email"]))?;
    let entry = format!("tracer ({VERSION}) unstable; urgency=medium\n\n  * Release {VERSION}.\n\n");
    write(manual.join("changelog"), format!("{entry} -- {name} <{address}>  {date}"))?;
    compress(&manual.join("changelog"))
}
