//! The processors that tracer runs on: their names, and building for one on another.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::{apt, shell};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Architecture {
    #[value(name = "x86-64", aliases = ["x86_64", "amd64"])]
    X86_64,
    #[value(alias = "aarch64")]
    Arm64,
}

impl Default for Architecture {
    /// This machine's.
    fn default() -> Self {
        if std::env::consts::ARCH == Self::Arm64.kernel() { Self::Arm64 } else { Self::X86_64 }
    }
}

impl Architecture {
    pub const ALL: [Self; 2] = [Self::X86_64, Self::Arm64];

    pub fn is_foreign(self) -> bool {
        self != Self::default()
    }

    /// As `uname -m` prints it, and as Rust, wheels and the release files have it.
    pub fn kernel(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }

    /// Go and OCI images call it the same.
    pub fn debian(self) -> &'static str {
        match self {
            Self::X86_64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }

    pub fn elf(self) -> object::Architecture {
        match self {
            Self::X86_64 => object::Architecture::X86_64,
            Self::Arm64 => object::Architecture::Aarch64,
        }
    }

    pub fn rust(self) -> String {
        format!("{}-unknown-linux-gnu", self.kernel())
    }

    /// The name of a setting of cargo's for this target.
    pub fn cargo_variable(self, setting: &str) -> String {
        format!("CARGO_TARGET_{}_{setting}", self.rust().to_uppercase().replace('-', "_"))
    }

    /// A program of GCC or binutils.
    pub fn tool(self, name: &str) -> String {
        if self.is_foreign() { format!("{}-linux-gnu-{name}", self.kernel()) } else { name.into() }
    }

    /// The package with its `libc.a`.
    pub fn libc_package(self) -> String {
        let name = self.debian();
        if self.is_foreign() { format!("libc6-dev-{name}-cross") } else { format!("libc6-dev:{name}") }
    }

    /// Installs `gcc` or `g++`, and the C library.
    pub fn install(self, compiler: &str) -> Result<()> {
        let foreign = format!("{compiler}-{}-linux-gnu", self.kernel().replace('_', "-"));
        apt::install([if self.is_foreign() { &foreign } else { compiler }, &self.libc_package()])
    }

    /// cargo, up to its last flag. Where Rust's library for the target is not installed, it is built from its source.
    pub fn cargo(self, arguments: &[&str]) -> Result<Command> {
        let mut cargo = shell::cargo(arguments);
        if !self.is_foreign() {
            return Ok(cargo);
        }
        self.install("gcc")?;
        cargo.args(["--target", &self.rust()]).env(self.cargo_variable("LINKER"), self.tool("gcc"));
        let libraries = shell::sysroot()?.join("lib/rustlib");
        if !libraries.join(self.rust()).exists() {
            let fix = format!("run `rustup target add {}`", self.rust());
            ensure!(libraries.join("src").exists(), "Rust's library for the target is missing; {fix}");
            cargo.arg("-Zbuild-std").env("RUSTC_BOOTSTRAP", "1");
        }
        Ok(cargo)
    }
}
