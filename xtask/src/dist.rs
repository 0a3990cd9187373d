//! The release files: a tarball that unpacks into a prefix such as `/usr/local`, and a Debian package.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::shell::{self, cargo};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const TARGET: &str = "x86_64-unknown-linux-gnu";
/// Debian wants a year in the notice, which the licence file does not give.
const COPYRIGHT: &str = "Copyright 2026 The tracer authors";
const DESCRIPTION: &str = "find how much memory a job really needs, and which code holds it
 tracer watches a Linux program from outside, with eBPF or ptrace. It counts
 each page once across the process tree, names the call stacks behind the peak,
 and can fail a CI job that passes a memory limit.";

#[derive(clap::Args)]
pub struct Arguments {
    /// Pack this build of tracer, instead of making one
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

pub fn run(Arguments { binary }: Arguments) -> Result<()> {
    if binary.is_none() {
        shell::run(&mut cargo(&["build", "--locked", "--release", "--package=tracer"]))?;
    }
    let binary = binary.unwrap_or_else(|| shell::target_folder().join("release/tracer"));
    let (folder, scratch) = (shell::target_folder().join("dist"), tempfile::tempdir()?);
    fs::create_dir_all(&folder)?;
    let name = format!("tracer-{VERSION}-x86_64-linux");
    let prefix = scratch.path().join(&name);
    fill_prefix(&prefix, &binary)?;

    let tarball = folder.join(format!("{name}.tar.gz"));
    let flags = ["--create", "--gzip", "--sort=name", "--owner=root:0", "--group=root:0", "--file"];
    shell::run(Command::new("tar").args(flags).arg(&tarball).arg(&name).current_dir(&scratch))?;
    println!("{}", tarball.display());

    let package = folder.join(format!("tracer_{VERSION}_amd64.deb"));
    pack_for_debian(&prefix, scratch.path(), &package).context("the .deb needs dpkg-dev")?;
    println!("{}", package.display());
    Ok(())
}

fn write(path: PathBuf, contents: impl AsRef<[u8]>) -> Result<()> {
    fs::create_dir_all(path.parent().context("a file has a folder")?)?;
    Ok(fs::write(path, contents)?)
}

fn fill_prefix(prefix: &Path, binary: &Path) -> Result<()> {
    let [tracer, pages, manual] = ["bin/tracer", "share/man/man1", "share/doc/tracer"].map(|path| prefix.join(path));
    [&prefix.join("bin"), &pages, &manual].into_iter().try_for_each(fs::create_dir_all)?;
    shell::run(Command::new("strip").args(["--remove-section=.comment", "-o"]).arg(&tracer).arg(binary))?;
    shell::run(Command::new(&tracer).arg("man").arg(&pages))?;
    compress(&pages)?;
    let completions = [
        ("bash", "share/bash-completion/completions/tracer"),
        ("zsh", "share/zsh/site-functions/_tracer"),
        ("fish", "share/fish/vendor_completions.d/tracer.fish"),
    ];
    for (name, path) in completions {
        write(prefix.join(path), shell::output(Command::new(&tracer).args(["completions", name]))?)?;
    }
    shell::run(Command::new("cp").args(["-r", "README.md", "docs", "LICENSE-MIT", "LICENSE-APACHE"]).arg(&manual))?;
    write(manual.join("THIRD-PARTY-LICENSES"), licences_of_crates()?)?;
    normalise_modes(prefix)
}

/// A file, or each file in a folder.
fn compress(path: &Path) -> Result<()> {
    shell::run(Command::new("gzip").args(["--best", "--no-name", "--recursive"]).arg(path))
}

/// The builder's umask has no place in a package.
fn normalise_modes(folder: &Path) -> Result<()> {
    shell::run(Command::new("chmod").args(["--recursive", "u=rwX,go=rX"]).arg(folder))
}

/// Each licence text that comes with a crate in the binary, once, under the names of those crates.
fn licences_of_crates() -> Result<String> {
    let tree = ["tree", "--locked", "--package=tracer", "--edges=normal,no-proc-macro", "--prefix=none"];
    let tree = shell::output(&mut cargo(&tree))?;
    let linked: BTreeSet<_> = tree.lines().map(|line| line.trim_end_matches(" (*)")).collect();
    let metadata =
        shell::output(&mut cargo(&["metadata", "--locked", "--format-version=1", "--filter-platform", TARGET]))?;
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

/// The two files that Debian's policy asks of every package. A changelog's signature needs its brackets, even empty.
fn write_debian_documents(manual: &Path, name: &str, address: &str) -> Result<()> {
    let terms = "Or, as you choose, under the Apache License in /usr/share/common-licenses/Apache-2.0.\n\
        The crates in the binary are under the terms in THIRD-PARTY-LICENSES.";
    write(manual.join("copyright"), format!("{COPYRIGHT}\n\n{}\n{terms}\n", fs::read_to_string("LICENSE-MIT")?))?;

    let date = shell::output(Command::new("date").args(["--utc", "--rfc-email"]))?;
    let entry = format!("tracer ({VERSION}) unstable; urgency=medium\n\n  * Release {VERSION}.\n\n");
    write(manual.join("changelog"), format!("{entry} -- {name} <{address}>  {date}"))?;
    compress(&manual.join("changelog"))
}

fn pack_for_debian(prefix: &Path, scratch: &Path, package: &Path) -> Result<()> {
    let (root, manual) = (scratch.join("debian/tracer"), scratch.join("debian/tracer/usr/share/doc/tracer"));
    fs::create_dir_all(&root)?;
    fs::rename(prefix, root.join("usr"))?;
    fs::rename(root.join("usr/share/zsh/site-functions"), root.join("usr/share/zsh/vendor-completions"))?;
    let name = std::env::var("DEBFULLNAME").unwrap_or("The tracer authors".into());
    let address = std::env::var("DEBEMAIL").ok();
    write_debian_documents(&manual, &name, address.as_deref().unwrap_or_default())?;

    // It insists on a source package.
    write(scratch.join("debian/control"), "Source: tracer\n\nPackage: tracer\nArchitecture: amd64\n")?;
    write(root.join("DEBIAN/control"), "")?;
    let libraries =
        shell::output(Command::new("dpkg-shlibdeps").arg("-O").arg(root.join("usr/bin/tracer")).current_dir(scratch))?;
    let size = shell::output(Command::new("du").args(["--summarize", "--apparent-size", "-k"]).arg(&root))?;
    let maintainer = name + &address.map(|address| format!(" <{address}>")).unwrap_or_default();
    let fields = [
        ("Package", "tracer"),
        ("Version", VERSION),
        ("Architecture", "amd64"),
        ("Maintainer", &maintainer),
        ("Installed-Size", size.split('\t').next().unwrap_or_default()),
        ("Depends", libraries.trim().trim_start_matches("shlibs:Depends=")),
        ("Section", "devel"),
        ("Priority", "optional"),
        ("Description", DESCRIPTION),
    ];
    write(root.join("DEBIAN/control"), fields.map(|(field, value)| format!("{field}: {value}\n")).concat())?;
    normalise_modes(&root)?;
    shell::output(Command::new("dpkg-deb").args(["--root-owner-group", "-Zxz", "--build"]).arg(&root).arg(package))?;
    Ok(())
}
