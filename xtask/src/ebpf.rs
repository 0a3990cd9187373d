//! Building the BPF objects, which are committed so that installing tracer takes only stable Rust.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection, SectionKind};

use crate::architecture::Architecture;
use crate::shell::{self, cargo};

const TARGET: &str = "bpfel-unknown-none";
const FLAGS: [&str; 4] = [
    // It only chooses aya's own types for registers, which the programs do not use.
    r#"--cfg=bpf_target_arch="x86_64""#,
    "-Clink-arg=--btf",
    "-Ctarget-cpu=v3",
    // Otherwise every struct that is cleared or moved takes a loop over its bytes.
    "-Clink-arg=--disable-expand-memcpy-in-order",
];
const SET_UP: &str = "docs/development.md says how to set up the BPF toolchain";

pub fn build(check: bool) -> Result<()> {
    Architecture::ALL.into_iter().try_for_each(|architecture| build_for(architecture, check))
}

fn build_for(architecture: Architecture, check: bool) -> Result<()> {
    let committed = format!("tracer-user/src/arch/{}/tracer.bpf.o", architecture.kernel());
    shell::run(&mut for_bpf("build", architecture)?)?;
    let built = shell::target_folder().join("ebpf").join(TARGET).join("bpf/tracer-bpf");
    let stripped = built.with_extension("o");
    let objcopy = ["llvm-objcopy-22", "llvm-objcopy"].into_iter().find(|name| shell::is_installed(name));
    let objcopy = objcopy.with_context(|| format!("llvm-objcopy is missing; {SET_UP}"))?;
    shell::run(Command::new(objcopy).arg("--strip-debug").args([&built, &stripped]))?;
    if check {
        let same = contents(&stripped)? == contents(Path::new(&committed))?;
        ensure!(same, "{committed} does not match its source; run `cargo xtask build-ebpf` and commit it");
        println!("{committed} matches its source");
        return Ok(());
    }
    Ok(fs::write(committed, fs::read(stripped)?)?)
}

pub fn lint() -> Result<()> {
    let lint = |architecture| shell::run(for_bpf("clippy", architecture)?.args(["--", "-D", "warnings"]));
    Architecture::ALL.into_iter().try_for_each(lint)
}

fn for_bpf(action: &str, architecture: Architecture) -> Result<Command> {
    let library = shell::sysroot()?.join("lib/rustlib/src");
    ensure!(library.exists(), "Rust's source is missing; {SET_UP}");
    ensure!(shell::is_installed("bpf-linker"), "bpf-linker is missing; {SET_UP}");
    let mut flags = FLAGS.map(String::from).to_vec();
    // BTF names source files, and nothing about the building machine belongs in the object.
    let home =
        std::env::var_os("CARGO_HOME").map(PathBuf::from).or(std::env::home_dir().map(|home| home.join(".cargo")));
    let registries =
        fs::read_dir(home.context("CARGO_HOME is not set")?.join("registry/src"))?.flatten().map(|entry| entry.path());
    for folder in registries.chain([library.canonicalize()?, library, shell::root().to_owned()]) {
        flags.push(format!("--remap-path-prefix={}=.", folder.display()));
    }
    let mut command = cargo(&[
        action,
        "--locked",
        "--package=tracer-ebpf",
        &format!("--features=programs,{}", architecture.kernel()),
        "--profile=bpf",
        "-Zbuild-std=core",
    ]);
    command.args(["--target", TARGET, "--target-dir"]).arg(shell::target_folder().join("ebpf"));
    command.env("RUSTC_BOOTSTRAP", "1").env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    // An incremental build inlines differently, so its object would match no other.
    command.env("CARGO_INCREMENTAL", "0");
    // So does one through clippy, which turns some optimisations off.
    command.env_remove("RUSTC_WORKSPACE_WRAPPER");
    Ok(command)
}

/// The instructions and data. Symbol names are left out: their hashes depend on where the toolchain is installed.
fn contents(path: &Path) -> Result<BTreeMap<String, Vec<u8>>> {
    let bytes = fs::read(path)?;
    let file = object::File::parse(bytes.as_slice())?;
    let loaded =
        file.sections().filter(|section| !matches!(section.kind(), SectionKind::Metadata | SectionKind::Other));
    loaded.map(|section| Ok((section.name()?.to_owned(), section.data()?.to_vec()))).collect()
}
