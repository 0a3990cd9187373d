//! Fetching Debian's kernels. One that has been fetched is kept.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::apt::Apt;
use crate::architecture::Architecture;
use crate::shell;

const SUITES: [&str; 2] = ["bookworm-security", "trixie-backports"];
/// The end of a series' name that asks for pages of that size.
const LARGE_PAGES: &str = "-16k";
/// Keeps the image, and the modules that the kernel has not built in, each after those that it depends on.
const UNPACK: &str = r#"
    for package in *.deb; do dpkg-deb --extract "$package" tree; done
    mkdir -p kept/early kept/modules
    find tree -type f -name 'vmlinuz*' -exec mv {} kept/vmlinuz ';'
    find tree -name '*.ko*' > modules
    keep() (
        file=$(grep "/$(echo "$2" | sed 's/[-_]/[-_]/g')\.ko" modules) && [ ! -e "$2.seen" ] || exit 0
        xz --decompress --force --stdout "$file" > "$2.seen"
        for other in $(tr '\0' '\n' < "$2.seen" | sed -n 's/^depends=//p' | tr , ' '); do keep "$1" "$other"; done
        cp "$2.seen" "kept/$1/$((100 + $(find kept -type f | wc -l)))-$2.ko"
    )
    if grep --quiet '/ext4\.ko' modules; then for module in crc32c_generic ext4 nvme; do keep early $module; done; fi
    for module in virtio_pci virtio_console overlay; do keep modules $module; done"#;

pub struct Kernel {
    pub architecture: Architecture,
    /// As `uname -r` gives it.
    pub release: String,
    folder: PathBuf,
}

impl Kernel {
    pub fn fetch_all(architecture: Architecture, series: &[String], folder: &Path) -> Result<Vec<Self>> {
        let home = |series: &String| folder.join(format!("linux-{series}-{}", architecture.debian()));
        let absent: Vec<_> = series.iter().filter(|series| !home(series).exists()).collect();
        if !absent.is_empty() {
            let apt =
                Apt::private(&folder.join(format!("apt-kernels-{}", architecture.debian())), architecture, &SUITES)?;
            absent.into_iter().try_for_each(|series| fetch(&apt, architecture, series, &home(series)))?;
        }
        let open =
            |folder: PathBuf| Ok(Self { architecture, release: fs::read_to_string(folder.join("release"))?, folder });
        series.iter().map(home).map(open).collect()
    }

    pub fn image(&self) -> PathBuf {
        self.folder.join("vmlinuz")
    }

    /// A folder of modules, whose names sort in the order in which they load.
    pub fn modules(&self) -> PathBuf {
        self.folder.join("modules")
    }

    /// Likewise, those without which it cannot read its disk. A cloud kernel has none.
    pub fn early_modules(&self) -> PathBuf {
        self.folder.join("early")
    }
}

fn fetch(apt: &Apt, architecture: Architecture, series: &str, home: &Path) -> Result<()> {
    let numbers = |name: &&String| -> Vec<u32> {
        name.split(|letter: char| !letter.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
    };
    // From 6.19 on, the image and its modules are in packages of their own.
    let (name, large) = (architecture.debian(), series.strip_suffix(LARGE_PAGES));
    let flavour = large.map_or(format!("cloud-{name}"), |_| format!("{name}{LARGE_PAGES}"));
    let number = large.unwrap_or(series).replace('.', r"\.");
    let names = apt.search(&format!(r"^linux-(image|binary|modules)-{number}\..*-{flavour}$"))?;
    let newest = names.iter().max_by_key(numbers);
    let newest = newest
        .with_context(|| format!("Debian's {SUITES:?} have no Linux {series} for {name}; name one such as 6.12"))?;
    let release = newest.splitn(3, '-').last().unwrap_or_default();
    eprintln!("Fetching Linux {release}");

    let scratch = tempfile::tempdir_in(home.parent().context("it is inside the target folder")?)?;
    let packages: Vec<_> = names.iter().filter(|name| name.ends_with(release)).cloned().collect();
    apt.download(&packages, scratch.path())?;
    shell::run(Command::new("sh").args(["-ec", UNPACK]).current_dir(&scratch))?;
    fs::write(scratch.path().join("kept/release"), release)?;
    Ok(fs::rename(scratch.path().join("kept"), home)?)
}
