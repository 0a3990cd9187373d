//! Keeping the gate's many files apart.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, bail};

use super::given::Given;
use crate::host::file::Identity;
use crate::output::destination::is_stream;

/// No output may replace an input or another output. They must all be open already, so that they exist.
pub fn check(given: &Given, baseline_path: Option<&Path>) -> Result<()> {
    let (inputs, baseline) = (["from", "budget"], ["baseline"]);
    let outputs = ["verdict", "junit", "markdown", "bencher", "github_benchmark"].into_iter().chain(given.outputs());
    let mut seen = HashMap::new();
    for flag in inputs.into_iter().chain(baseline).chain(outputs) {
        let is_written = !inputs.contains(&flag) && (flag != "baseline" || given.has("update_baseline"));
        // A budget can name the baseline too.
        let paths = if flag == "baseline" {
            Vec::from_iter(baseline_path)
        } else {
            given.values(flag).map(Path::new).collect()
        };
        for path in paths.into_iter().filter(|path| !is_stream(path)) {
            let Some(found) = Identity::of_regular(path.metadata()) else { continue };
            if let Some(other) = seen.insert(found, flag).filter(|_| is_written) {
                let [other, flag] = [other, flag].map(|flag| flag.replace('_', "-"));
                bail!("--{other} and --{flag} both name {}; give each its own file", path.display());
            }
        }
    }
    Ok(())
}
