//! One boot of one kernel, in software emulation.

use std::io::{BufRead, BufReader};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use anyhow::{Context, Result};

use super::kernel::Kernel;
use super::{compiler, disk};
use crate::architecture::Architecture;

/// The last line of `init.sh` when all is well.
const PASSED: &str = "vm-test: passed";
const LONGEST_SILENCE: Duration = Duration::from_secs(600);
const MACHINE: &str = "-accel tcg,thread=multi -m 3G -nodefaults -display none -serial stdio -no-reboot";
/// Any warning ends the guest. On a busy host, the kernel would take its timer for broken.
const KERNEL_ARGUMENTS: &str = "loglevel=3 panic=-1 oops=panic panic_on_warn=1 mitigations=off init_on_alloc=0 \
    no_timer_check root=/dev/nvme0n1 rootwait rw init=/init";

/// The emulator has run code that another CPU was patching. It happens to an idle guest too.
const EMULATORS_FAULT: &str = "int3: 0000 [#1]";

pub fn emulator(architecture: Architecture) -> String {
    format!("qemu-system-{}", architecture.kernel())
}

/// QEMU's flags, and the console. A newer CPU's features and the defences against speculation only slow an emulator
/// down, but signed return addresses are worth their cost.
fn board(architecture: Architecture) -> (&'static str, &'static str) {
    match architecture {
        Architecture::X86_64 => ("-cpu Nehalem", "ttyS0"),
        Architecture::Arm64 => ("-machine virt,gic-version=3 -cpu max,pauth-impdef=on,sve=off,sme=off", "ttyAMA0"),
    }
}

#[derive(PartialEq)]
enum Outcome {
    Passed,
    Failed,
    EmulatorFailed,
}

/// Shows the guest's console, and returns whether its tests passed. The disk stays unchanged.
pub fn boot(kernel: &Kernel, disk: &Path, cpus: u8, kernel_arguments: &str) -> Result<bool> {
    let mut outcome = boot_once(kernel, disk, cpus, kernel_arguments)?;
    if outcome == Outcome::EmulatorFailed {
        eprintln!("QEMU ran an instruction that the guest's kernel was patching. The guest is booted once more.");
        outcome = boot_once(kernel, disk, cpus, kernel_arguments)?;
    }
    Ok(outcome == Outcome::Passed)
}

fn boot_once(kernel: &Kernel, disk: &Path, cpus: u8, kernel_arguments: &str) -> Result<Outcome> {
    // A socket's path must be short, which rules out the target folder.
    let scratch = tempfile::tempdir()?;
    let socket = scratch.path().join("compiler");
    let (listener, folder) = (UnixListener::bind(&socket)?, scratch.path().to_owned());
    let (architecture, (board, console)) = (kernel.architecture, board(kernel.architecture));
    std::thread::spawn(move || {
        compiler::serve(architecture, &listener, &folder).map_err(|error| eprintln!("{error:#}"))
    });

    let mut qemu = Command::new(emulator(architecture));
    qemu.args(MACHINE.split(' ')).args(board.split(' ')).args([
        "-smp",
        &cpus.to_string(),
        "-append",
        &format!("console={console} {KERNEL_ARGUMENTS} {kernel_arguments}"),
    ]);
    qemu.arg("-kernel").arg(kernel.image()).args(["-device", "nvme,serial=1,drive=disk"]);
    if disk::initrd(disk, kernel).exists() {
        qemu.arg("-initrd").arg(disk::initrd(disk, kernel));
    }
    let quoted = |path: &Path| path.display().to_string().replace(',', ",,");
    qemu.args(["-drive", &format!("file={},id=disk,if=none,format=raw,snapshot=on", quoted(disk))]);
    qemu.args(["-chardev", &format!("socket,id=compiler,path={}", quoted(&socket))]);
    qemu.args(["-device", "virtio-serial-pci", "-device", "virtserialport,chardev=compiler"]);
    let mut qemu = qemu.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().context("cannot start QEMU")?;

    let (console, (sender, lines)) = (BufReader::new(qemu.stdout.take().context("it is piped")?), channel());
    std::thread::spawn(move || console.split(b'\n').map_while(Result::ok).try_for_each(|line| sender.send(line)));
    let mut outcome = Outcome::Failed;
    let ending = loop {
        match lines.recv_timeout(LONGEST_SILENCE) {
            Ok(line) => {
                let line = String::from_utf8_lossy(&line);
                if line.trim_end() == PASSED {
                    outcome = Outcome::Passed;
                } else if line.contains(EMULATORS_FAULT) {
                    outcome = Outcome::EmulatorFailed;
                }
                println!("{}", line.trim_end());
            }
            Err(ending) => break ending,
        }
    };
    if ending == RecvTimeoutError::Timeout {
        eprintln!("The guest has been silent for {LONGEST_SILENCE:?}.");
        qemu.kill()?;
    }
    Ok(if qemu.wait()?.success() { outcome } else { Outcome::Failed })
}
