//! Noticing that sudo has taken a command out of the caller's Python environment.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use procfs::process::Process;

use super::command::{Command, programs};

const VARIABLES: [&str; 2] = ["VIRTUAL_ENV", "CONDA_PREFIX"];
/// They look other programs up.
const WRAPPERS: [&str; 5] = ["sh", "bash", "env", "make", "setarch"];

/// sudo clears these variables, but its own process still shows them.
fn active() -> Option<PathBuf> {
    let parent = Process::new(rustix::process::getppid()?.as_raw_pid()).and_then(|it| it.environ()).unwrap_or_default();
    let find = |name| std::env::var_os(name).or_else(|| parent.get(OsStr::new(name)).cloned());
    VARIABLES.into_iter().find_map(find).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// The environment's folder, if the command would have used it without sudo.
pub fn left_behind(command: &Command) -> Option<PathBuf> {
    let (folder, name) = (std::env::var_os("SUDO_UID").and_then(|_| active())?, Path::new(command.arguments.first()?));
    let bin = folder.join("bin");
    let is_lost = |program: &Path| {
        bin.join(program).exists() && programs(program.as_os_str()).first() != Some(&bin.join(program))
    };
    let is_indirect =
        name.extension().is_some_and(|it| it == "py" || it == "sh") || WRAPPERS.iter().any(|it| name == *it);
    let is_looked_up = name.parent() == Some(Path::new(""));
    ((is_looked_up && is_lost(name)) || (is_indirect && is_lost(Path::new("python3")))).then_some(folder)
}
