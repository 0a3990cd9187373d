//! The Python wheel. It holds no Python: pip installs the binary as a script.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};

use super::files::{copy, normalise_modes, write};
use super::names::{SUMMARY, VERSION};
use super::prefix::{BINARY, MANUAL};
use crate::architecture::Architecture;
use crate::shell;

/// On PyPI, `tracer` is another project.
const PROJECT: &str = "tracer-bin";
/// A static binary suits any libc, so these are the oldest tags that every supported processor has.
const PLATFORMS: [&str; 3] = ["manylinux2014", "manylinux_2_17", "musllinux_1_1"];

pub fn pack(architecture: Architecture, prefix: &Path, root: &Path, folder: &Path) -> Result<String> {
    let stem = format!("{}-{VERSION}", PROJECT.replace('-', "_"));
    let (info, manual) = (format!("{stem}.dist-info"), prefix.join(MANUAL));
    let platforms = PLATFORMS.map(|platform| format!("{platform}_{}", architecture.kernel()));

    let mut paths = vec![format!("{stem}.data/scripts/tracer")];
    copy(&prefix.join(BINARY), &root.join(&paths[0]))?;
    let mut add = |name: &str, text: String| {
        let path = format!("{info}/{name}");
        write(root.join(&path), text).map(|()| paths.push(path))
    };
    for licence in ["LICENSE-MIT", "LICENSE-APACHE", "THIRD-PARTY-LICENSES"] {
        add(&format!("licenses/{licence}"), fs::read_to_string(manual.join(licence))?)?;
    }
    add("METADATA", metadata(&fs::read_to_string(manual.join("README.md"))?))?;
    let tags = platforms.each_ref().map(|platform| format!("Tag: py3-none-{platform}\n")).concat();
    add("WHEEL", format!("Wheel-Version: 1.0\nGenerator: xtask\nRoot-Is-Purelib: false\n{tags}"))?;

    let record = format!("{info}/RECORD");
    let rows: String = paths.iter().map(|path| record_row(root, path)).collect::<Result<_>>()?;
    write(root.join(&record), format!("{rows}{record},,\n"))?;
    normalise_modes(root)?;

    // zip would add to an earlier wheel, so it writes a new one first.
    let name = format!("{stem}-py3-none-{}.whl", platforms.join("."));
    shell::run(Command::new("zip").args(["--quiet", "-X", &name]).args(paths).arg(record).current_dir(root))?;
    fs::copy(root.join(&name), folder.join(&name))?;
    Ok(name)
}

fn metadata(readme: &str) -> String {
    let fields = [
        ("Metadata-Version", "2.1"),
        ("Name", PROJECT),
        ("Version", VERSION),
        ("Summary", SUMMARY),
        ("License", env!("CARGO_PKG_LICENSE")),
        ("Classifier", "Operating System :: POSIX :: Linux"),
        ("Description-Content-Type", "text/markdown"),
    ];
    fields.map(|(field, value)| format!("{field}: {value}\n")).concat() + "\n" + readme
}

fn record_row(root: &Path, path: &str) -> Result<String> {
    let bytes = fs::read(root.join(path))?;
    Ok(format!("{path},sha256={},{}\n", URL_SAFE_NO_PAD.encode(Sha256::digest(&bytes)), bytes.len()))
}
