//! Running the tests, after installing what they need.

use std::process::{Command, Stdio};

use anyhow::Result;

use crate::shell::{self, cargo};

/// Debian and Ubuntu packages that the tests use. Without one, its tests show as skipped.
const PACKAGES: &str = include_str!("../../tests/packages.txt");

pub fn run(no_sudo: bool, filter: Option<String>) -> Result<()> {
    let is_root = shell::is_root()?;
    let sudo = !is_root && !no_sudo && Command::new("sudo").arg("-v").status().is_ok_and(|status| status.success());
    if is_root || sudo {
        install_packages(sudo)?;
    } else {
        eprintln!("Without root, nothing is installed and the eBPF tests are skipped.");
    }
    let mut tests = cargo(&["test", "--locked", "--release", "--workspace", "--no-fail-fast", "--"]);
    if sudo {
        // Only the test programs run as root; the build stays the user's.
        let runner = "sudo --preserve-env=PATH,TRACER_TESTS_STRICT";
        tests.env("CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER", runner);
    }
    shell::run(tests.args(filter))
}

fn install_packages(sudo: bool) -> Result<()> {
    let is_missing = |package: &&str| {
        let status = Command::new("dpkg-query")
            .args(["--show", "--showformat=${db:Status-Status}", package])
            .stderr(Stdio::null())
            .output();
        status.is_ok_and(|status| !status.stdout.starts_with(b"installed"))
    };
    let missing: Vec<_> = PACKAGES.lines().filter(|line| !line.starts_with('#')).filter(is_missing).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let apt = |arguments: &[&str]| {
        let mut command = Command::new(if sudo { "sudo" } else { "env" });
        shell::run(command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]).args(arguments))
    };
    apt(&["update"])?;
    apt(&[&["install", "--yes", "--no-install-recommends"], missing.as_slice()].concat())
}
