//! The guest's disk: the tests, and the light tools that they use. Those are the host's own, if the guest can run them.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use super::foreign;
use super::kernel::Kernel;
use crate::shell;

/// Their programs and libraries go on the disk. A test that needs any other shows as skipped.
pub const PACKAGES: [&str; 15] = [
    "bash",
    "binutils",
    "bsdutils",
    "busybox-static",
    "coreutils",
    "dash",
    "grep",
    "inotify-tools",
    "libjemalloc2",
    "libpam-modules",
    "mount",
    "sed",
    "sudo",
    "util-linux",
    "xz-utils",
];
/// The programs that the host builds for the guest need these.
const LIBRARIES: [&str; 3] = ["libstdc++.so.6", "libgcc_s.so.1", "libasan.so"];
const FOLDERS: [&str; 11] =
    ["dev", "etc/pam.d", "home", "proc", "root", "run", "sys", "tmp", "usr/bin", "usr/sbin", "var/tmp"];
const EARLY: &str = include_str!("early.sh");
const INIT: &str = include_str!("init.sh");

/// Makes an ext4 image in `scratch`. Every file is at the path that it has on the host, which the tests have built in.
/// `plan` tells `init.sh` what to run.
pub fn make(scratch: &Path, programs: Vec<PathBuf>, kernels: &[Kernel], plan: &str) -> Result<PathBuf> {
    let root = scratch.join("root");
    let mut files = BTreeSet::from_iter(programs);
    if let Some(kernel) = kernels.iter().find(|kernel| kernel.architecture.is_foreign()) {
        foreign::make_root(kernel.architecture, &PACKAGES, &root)?;
    } else {
        files.extend(tools()?);
        files.extend(libraries_of(&files)?);
    }
    FOLDERS.iter().try_for_each(|folder| fs::create_dir_all(root.join(folder)))?;
    for merged in ["bin", "sbin", "lib", "lib64"] {
        fs::create_dir_all(root.join("usr").join(merged))?;
        symlink(Path::new("usr").join(merged), root.join(merged))?;
    }
    fs::write(root.join("etc/tests"), plan)?;
    fs::write(root.join("init"), INIT)?;
    fs::set_permissions(root.join("init"), Permissions::from_mode(0o755))?;
    format(&root, files, kernels)
}

/// Adds these files, the repository's and the kernels' modules to a root, and makes an image beside it.
pub fn format(root: &Path, mut files: BTreeSet<PathBuf>, kernels: &[Kernel]) -> Result<PathBuf> {
    let sources = shell::output(Command::new("git").args(["ls-files", "--cached", "--others", "--exclude-standard"]))?;
    files.extend(sources.lines().map(|source| shell::root().join(source)).filter(|source| source.is_file()));
    files.iter().try_for_each(|file| copy(file, root).with_context(|| format!("cannot copy {}", file.display())))?;
    fs::create_dir_all(root.join("modules"))?;
    for kernel in kernels {
        shell::run(Command::new("cp").arg("-r").arg(kernel.modules()).arg(root.join("modules").join(&kernel.release)))?;
        make_initrd(root, kernel)?;
    }
    let image = root.with_file_name("disk.ext4");
    let mut format = Command::new("/sbin/mkfs.ext4");
    shell::output(format.args(["-q", "-O", "^has_journal", "-d"]).args([root, &image]).arg("4G"))?;
    Ok(image)
}

/// Where a kernel's initrd is, if it needs one to reach the disk, which is in that folder too.
pub fn initrd(beside: &Path, kernel: &Kernel) -> PathBuf {
    beside.with_file_name(format!("{}.cpio", kernel.release))
}

fn make_initrd(root: &Path, kernel: &Kernel) -> Result<()> {
    const PACK: &str =
        r#"cp "$1"/* "$2/usr/bin/busybox" . && chmod +x init && find . | busybox cpio -o -H newc > "$3""#;
    if fs::read_dir(kernel.early_modules())?.next().is_none() {
        return Ok(());
    }
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("init"), EARLY)?;
    let paths = [kernel.early_modules(), root.into(), initrd(root, kernel)];
    shell::run(Command::new("sh").args(["-ec", PACK, "sh"]).args(paths).current_dir(&folder))
}

/// The files of the host's node and JVM.
pub fn runtimes() -> Result<Vec<PathBuf>> {
    let list = r#"
        command -v node
        command -v java
        home=$(dirname "$(readlink -f "$(command -v java)")")/..
        find -L "$(readlink -f "$home")" -name jmods -prune -o -type f -print
        find /usr/share/nodejs -type f 2> /dev/null || true"#;
    Ok(shell::output(Command::new("sh").args(["-ec", list]))?.lines().map(PathBuf::from).collect())
}

fn tools() -> Result<BTreeSet<PathBuf>> {
    let listed = shell::output(Command::new("dpkg-query").arg("--listfiles").args(PACKAGES))?;
    let is_wanted = |path: &&str| ["bin/", "/lib/", "/libexec/"].iter().any(|part| path.contains(part));
    let mut files: BTreeSet<_> = listed.lines().filter(is_wanted).map(PathBuf::from).collect();
    for library in LIBRARIES {
        let path = shell::output(Command::new("gcc").arg(format!("-print-file-name={library}")))?;
        // Programs ask for a library by its first version number.
        let file = fs::canonicalize(path.trim())?.display().to_string();
        files.extend(file.match_indices('.').map(|(at, _)| PathBuf::from(&file[..at])).chain([file.clone().into()]));
    }
    files.extend(["/bin/sh", "/usr/bin/getent", "/usr/bin/python3"].map(PathBuf::from));
    let library = shell::output(Command::new("/usr/bin/python3").args(["-c", "import os; print(os.__file__)"]))?;
    let folder = Path::new(library.trim()).parent().context("Python has no library")?;
    let listed = shell::output(Command::new("find").arg(folder).args(["-name", "config-*", "-prune", "-o", "-print"]))?;
    files.extend(listed.lines().map(PathBuf::from));
    files.retain(|file| file.is_file());
    Ok(files)
}

fn libraries_of(files: &BTreeSet<PathBuf>) -> Result<Vec<PathBuf>> {
    let is_code = |file: &&PathBuf| {
        file.to_string_lossy().contains(".so")
            || file.metadata().is_ok_and(|file| file.permissions().mode() & 0o100 != 0)
    };
    // Scripts and static programs make it fail, and the list is whole even so.
    let listed = Command::new("ldd").args(files.iter().filter(is_code)).stderr(Stdio::null()).output()?.stdout;
    let listed = String::from_utf8_lossy(&listed);
    Ok(listed
        .split_whitespace()
        .filter(|word| word.starts_with('/') && !word.ends_with(':'))
        .map(PathBuf::from)
        .collect())
}

/// A file that is reached through links is copied once, and the name that was used links to it.
fn copy(file: &Path, root: &Path) -> Result<()> {
    let inside = |path: &Path| -> Result<PathBuf> {
        let path = root.join(path.strip_prefix("/")?);
        fs::create_dir_all(path.parent().context("it is inside the root")?)?;
        Ok(path)
    };
    let real = fs::canonicalize(file)?;
    let (original, name) = (inside(&real)?, inside(file)?);
    if !original.exists() {
        fs::copy(&real, &original)?;
        // Python would compile a module again if its time had changed.
        fs::File::open(&original)?.set_modified(real.metadata()?.modified()?)?;
    }
    if name.symlink_metadata().is_err() {
        symlink(real, name)?;
    }
    Ok(())
}
