//! The terms of other people's code in the binary.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::architecture::Architecture;
use crate::shell::{self, cargo};

/// Each licence text that comes with a crate in the binary, once, under the names of those crates.
pub fn of_crates(architecture: Architecture) -> Result<String> {
    let tree = ["tree", "--locked", "--package=tracer", "--edges=normal,no-proc-macro", "--prefix=none"];
    let tree = shell::output(cargo(&tree).args(["--target", &architecture.rust()]))?;
    let linked: BTreeSet<_> = tree.lines().map(|line| line.trim_end_matches(" (*)")).collect();
    let metadata = shell::output(&mut cargo(&[
        "metadata",
        "--locked",
        "--format-version=1",
        "--filter-platform",
        &architecture.rust(),
    ]))?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let mut users: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for package in metadata["packages"].as_array().context("cargo lists no packages")? {
        let field = |name: &str| package[name].as_str().unwrap_or_default();
        let name = format!("{} v{}", field("name"), field("version"));
        if !linked.contains(name.as_str()) {
            continue;
        }
        let mut texts = Vec::new();
        for entry in fs::read_dir(Path::new(field("manifest_path")).with_file_name(""))? {
            let (path, file) = entry.map(|entry| (entry.path(), entry.file_name().to_string_lossy().to_uppercase()))?;
            if path.is_file() && ["LICEN", "COPYING", "NOTICE"].iter().any(|start| file.starts_with(start)) {
                texts.push(String::from_utf8_lossy(&fs::read(path)?).trim().to_owned());
            }
        }
        if texts.is_empty() {
            texts.push(format!("Published under {}, without a licence file.", field("license")));
        }
        texts.into_iter().for_each(|text| _ = users.entry(text).or_default().insert(name.clone()));
    }
    let section = |(text, names)| format!("==== {}\n\n{text}\n\n", Vec::from_iter(names).join(", "));
    Ok(users.into_iter().map(section).collect())
}

/// The version of the source package behind the `libc.a` that is linked.
pub fn glibc_version(architecture: Architecture) -> Result<String> {
    let package = architecture.libc_package();
    let version = shell::output(Command::new("dpkg-query").args(["--show", "--showformat=${Version}", &package]))
        .with_context(|| format!("the packages are made on Debian or Ubuntu, with {package} installed"))?;
    // A package for cross-compiling, and a rebuild, add a number of their own.
    Ok(["cross", "+b"].into_iter().fold(&*version, |rest, mark| rest.split(mark).next().unwrap_or(rest)).into())
}

/// The LGPL asks for a notice, its own text, and a way to link the program with a changed library.
pub fn of_glibc(architecture: Architecture) -> Result<String> {
    let read =
        |path| fs::read_to_string(path).with_context(|| format!("cannot read {path}, which glibc's notice needs"));
    let version = glibc_version(architecture)?;
    let (authors, licence) = (read("/usr/share/doc/libc6/copyright")?, read("/usr/share/common-licenses/LGPL-2.1")?);
    Ok(format!(
        "==== glibc {version}\n\n\
        tracer is linked statically with the GNU C Library, which is under the GNU Lesser\n\
        General Public License, version 2.1 or later. The library is unchanged from the\n\
        Debian or Ubuntu source package glibc {version}, which is published with\n\
        each release of tracer, as is tracer's own source. To link tracer with another\n\
        glibc, install that one and run `cargo xtask dist` or `cargo build --release`.\n\n\
        {authors}\n{licence}"
    ))
}
