//! Telling `tracer doctor` which kind of link a trace gets.

use anyhow::{Result, ensure};

use super::programs::Programs;
use crate::capture::Options;

pub fn check_multi_links() -> Result<()> {
    let programs = Programs::load(&Options { heap: true, ..Options::TOTALS })?;
    ensure!(programs.multi.is_some(), "the kernel refuses uprobe-multi links, so probes are placed one by one");
    Ok(())
}
