//! The root of a guest that cannot run the host's programs. Debian's packages are only unpacked, so no emulator is needed.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::apt::Apt;
use crate::architecture::Architecture;
use crate::shell;

/// Its libraries sign their return addresses, and run what the host's cross compiler builds.
const SUITE: &str = "trixie";
/// What a guest of the host's own kind gets with the host's compiler, or has no need to try again.
const MORE_PACKAGES: [&str; 7] =
    ["libasan8", "libc-bin", "libmimalloc3", "libstdc++6", "libtcmalloc-minimal4t64", "nodejs", "python3"];
const UNPACK: &str = r#"
    for package in *.deb; do dpkg-deb --extract "$package" root; done
    rm -rf root/bin root/sbin root/lib root/lib64 root/etc/pam.d root/etc/sudoers root/usr/share/doc root/usr/share/locale"#;

pub fn make_root(architecture: Architecture, packages: &[&str], root: &Path) -> Result<()> {
    let folder = shell::target_folder().join("vm");
    let kept = folder.join(format!("root-{}", architecture.debian()));
    if !kept.exists() {
        eprintln!("Fetching Debian's packages for {}", architecture.debian());
        let apt = Apt::private(&folder.join("apt-root"), architecture, &[SUITE])?;
        let scratch = tempfile::tempdir_in(&folder)?;
        apt.download(&apt.with_dependencies(&[packages, &MORE_PACKAGES].concat())?, scratch.path())?;
        shell::run(Command::new("sh").args(["-ec", UNPACK]).current_dir(&scratch))?;
        fs::rename(scratch.path().join("root"), &kept)?;
    }
    shell::run(Command::new("cp").args(["--archive", "--link"]).args([&kept, root]))
}
