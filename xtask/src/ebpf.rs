//! Building the BPF object, which is committed so that installing tracer takes only stable Rust.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection, SectionKind};

use crate::shell::{self, cargo};

const COMMITTED: &str = "tracer-user/tracer.bpf.o";
const TARGET: &str = "bpfel-unknown-none";
const FLAGS: [&str; 4] = [
    r#"--cfg=bpf_target_arch="x86_64""#,
    "-Clink-arg=--btf",
    "-Ctarget-cpu=v3",
    // Otherwise every struct that is cleared or moved takes a loop over its bytes.
    "-Clink-arg=--disable-expand-memcpy-in-order",
];
const SET_UP: &str = "docs/development.md says how to set up the BPF toolchain";

pub fn build(check: bool) -> Result<()> {
    shell::run(&mut for_bpf("build")?)?;
    let built = shell::target_folder().join("ebpf").join(TARGET).join("bpf/tracer-bpf");
    let stripped = built.with_extension("o");
    let objcopy = ["llvm-objcopy-22", "llvm-objcopy"].into_iter().find(|name| shell::is_installed(name));
    let objcopy = objcopy.with_context(|| format!("llvm-objcopy is missing; {SET_UP}"))?;
    shell::run(Command::new(objcopy).arg("--strip-debug").args([&built, &stripped]))?;
    if check {
        let same = contents(&stripped)? == contents(Path::new(COMMITTED))?;
        ensure!(same, "{COMMITTED} does not match its source; run `cargo xtask build-ebpf` and commit it");
        println!("{COMMITTED} matches its source");
        return Ok(());
    }
    Ok(fs::write(COMMITTED, fs::read(stripped)?)?)
}

pub fn lint() -> Result<()> {
    shell::run(for_bpf("clippy")?.args(["--", "-D", "warnings"]))
}

fn for_bpf(action: &str) -> Result<Command> {
    let sysroot = PathBuf::from(shell::output(Command::new("rustc").args(["--print", "sysroot"]))?.trim());
    let library = sysroot.join("lib/rustlib/src");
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
        "--features=programs",
        "--profile=bpf",
        "-Zbuild-std=core",
    ]);
    command.args(["--target", TARGET, "--target-dir"]).arg(shell::target_folder().join("ebpf"));
    command.env("RUSTC_BOOTSTRAP", "1").env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    // An incremental build inlines differently, so its object would match no other.
    command.env("CARGO_INCREMENTAL", "0");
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
