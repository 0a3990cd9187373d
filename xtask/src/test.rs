//! Running the tests, after installing what they need.

use std::process::Command;

use anyhow::Result;

use crate::apt;
use crate::architecture::Architecture;
use crate::shell::{self, cargo};

/// Debian and Ubuntu packages that the tests use. Without one, its tests show as skipped.
const PACKAGES: &str = include_str!("../../tests/packages.txt");

pub fn install() -> Result<()> {
    apt::install_or(PACKAGES.lines().filter(|line| !line.starts_with('#')), |package| {
        eprintln!("This system's sources lack the package {package}, so the tests that need it will be skipped.");
        Ok(())
    })
}

pub fn run(no_sudo: bool, filter: Option<String>) -> Result<()> {
    let is_root = shell::is_root();
    let sudo = !is_root && !no_sudo && Command::new("sudo").arg("-v").status().is_ok_and(|status| status.success());
    if is_root || sudo {
        install()?;
    } else {
        eprintln!("Without root, nothing is installed and the eBPF tests are skipped.");
    }
    let mut tests = cargo(&["test", "--locked", "--release", "--workspace", "--no-fail-fast", "--"]);
    if sudo {
        // Only the test programs run as root; the build stays the user's.
        let runner = "sudo --preserve-env=PATH,TRACER_TESTS_STRICT";
        tests.env(Architecture::default().cargo_variable("RUNNER"), runner);
    }
    shell::run(tests.args(filter))
}
