//! Fetching Debian's kernels. One that has been fetched is kept.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::apt::Apt;
use crate::shell;

const SUITES: [&str; 2] = ["bookworm-security", "trixie-backports"];
/// In the order in which they load. A kernel has some of them built in.
const MODULES: [&str; 7] = [
    "virtio_ring",
    "virtio",
    "virtio_pci_legacy_dev",
    "virtio_pci_modern_dev",
    "virtio_pci",
    "virtio_console",
    "overlay",
];

pub struct Kernel {
    /// As `uname -r` gives it.
    pub release: String,
    folder: PathBuf,
}

impl Kernel {
    pub fn fetch_all(series: &[String], folder: &Path) -> Result<Vec<Self>> {
        let home = |series: &String| folder.join(format!("linux-{series}"));
        let absent: Vec<_> = series.iter().filter(|series| !home(series).exists()).collect();
        if !absent.is_empty() {
            let apt = Apt::private(&folder.join("apt-kernels"), &SUITES)?;
            absent.into_iter().try_for_each(|series| fetch(&apt, series, &home(series)))?;
        }
        let open = |folder: PathBuf| Ok(Self { release: fs::read_to_string(folder.join("release"))?, folder });
        series.iter().map(home).map(open).collect()
    }

    pub fn image(&self) -> PathBuf {
        self.folder.join("vmlinuz")
    }

    /// A folder of modules, whose names sort in the order in which they load.
    pub fn modules(&self) -> PathBuf {
        self.folder.join("modules")
    }
}

fn fetch(apt: &Apt, series: &str, home: &Path) -> Result<()> {
    let numbers = |name: &&String| -> Vec<u32> {
        name.split(|letter: char| !letter.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
    };
    // From 6.19 on, the image and its modules are in packages of their own.
    let names =
        apt.search(&format!(r"^linux-(image|binary|modules)-{}\..*-cloud-amd64$", series.replace('.', r"\.")))?;
    let newest = names.iter().max_by_key(numbers);
    let newest =
        newest.with_context(|| format!("Debian's {SUITES:?} have no Linux {series}; name one such as 6.12"))?;
    let release = newest.splitn(3, '-').last().unwrap_or_default();
    eprintln!("Fetching Linux {release}");

    let scratch = tempfile::tempdir_in(home.parent().context("it is inside the target folder")?)?;
    let packages: Vec<_> = names.iter().filter(|name| name.ends_with(release)).cloned().collect();
    apt.download(&packages, scratch.path())?;
    let unpack = r#"
        for package in *.deb; do dpkg-deb --extract "$package" tree; done
        mkdir -p kept/modules
        find tree -type f -name 'vmlinuz*' -exec mv {} kept/vmlinuz ';'
        find tree -name '*.ko*' > modules
        for module; do
            place=$((${place:-0} + 1))
            file=$(grep "/$module\.ko" modules) || continue
            xz --decompress --force --stdout "$file" > "kept/modules/$place-$module.ko"
        done"#;
    shell::run(Command::new("sh").args(["-ec", unpack, "sh"]).args(MODULES).current_dir(&scratch))?;
    fs::write(scratch.path().join("kept/release"), release)?;
    Ok(fs::rename(scratch.path().join("kept"), home)?)
}
