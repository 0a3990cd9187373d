//! Whether `attach` gives warm servers their real size: on this kernel, or on one of Debian's in QEMU.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::table::print_header;
use super::{Lab, Targets};
use crate::{apt, shell, vm};

const PACKAGES: [&str; 5] = ["gunicorn", "nginx-light", "postgresql", "redis-server", "redis-tools"];
/// What a guest needs of those.
const FILES: &str = "command -v gunicorn nginx redis-server redis-benchmark; cd /usr; \
    find -L $PWD/lib/postgresql/*/bin $PWD/lib/postgresql/*/lib/*.so $PWD/share/postgresql $PWD/share/zoneinfo/Etc \
        $PWD/lib/python3/dist-packages/gunicorn* $PWD/lib/python3/dist-packages/pkg_resources -type f";

pub fn run(lab: &Lab, kernel: Option<&str>, targets: &mut Targets) -> Result<()> {
    apt::install(PACKAGES)?;
    print_header(&["Server (MiB)", "`end_footprint`", "The cgroup cannot reclaim", "`suggested_limit`", "Survives it"]);
    let outcome = match kernel {
        None => shell::run(&mut lab.command("./sizes.py")),
        Some(series) => {
            let listed = shell::output(Command::new("bash").args(["-c", FILES]))?;
            let files =
                ["sizes.py", "tracer"].map(|name| lab.path(name)).into_iter().chain(listed.lines().map(PathBuf::from));
            vm::run_program(&Vec::from_iter(files), series, 2)
        }
    };
    let got = if outcome.is_ok() { "all do" } else { "not all do" };
    targets.add("Warm servers are within 3% + 2 MiB, and survive their limit", "all do", got, outcome.is_ok());
    Ok(())
}
