//! The command, and the ways in which it can fail to start.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;

use crate::host::caller::Caller;

pub struct Command {
    pub arguments: Vec<OsString>,
    pub caller: Caller,
}

impl Command {
    pub fn text(&self) -> Vec<String> {
        self.arguments.iter().map(|argument| argument.to_string_lossy().into_owned()).collect()
    }

    /// The existing files that its first word may stand for.
    pub fn programs(&self) -> impl Iterator<Item = PathBuf> {
        self.arguments.first().into_iter().flat_map(|name| programs(name))
    }
}

/// Where `execvp` would find something of this name.
pub(super) fn programs(name: &OsStr) -> Vec<PathBuf> {
    let mut paths = if name.as_encoded_bytes().contains(&b'/') {
        vec![name.into()]
    } else {
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).map(|folder| folder.join(name)).collect()
    };
    paths.retain(|path: &PathBuf| path.exists());
    paths
}

/// The command never started.
#[derive(Debug)]
pub enum LaunchError {
    NotFound(String),
    NotExecutable(String, Errno),
    FilterRefused,
    /// A signal came first.
    Interrupted(i32),
}

impl LaunchError {
    /// As a shell would report it.
    pub fn status(&self) -> i32 {
        match self {
            Self::NotFound(_) => 127,
            Self::NotExecutable(..) => 126,
            Self::FilterRefused => 125,
            Self::Interrupted(signal) => 128 + signal,
        }
    }
}

impl fmt::Display for LaunchError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NotFound(name) if programs(name.as_ref()).iter().any(|path| path.is_file()) => {
                write!(formatter, "the interpreter of {name:?} was not found; check its #! line and its line endings")
            }
            Self::NotFound(name) => write!(formatter, "{name:?} was not found; {}", how_to_find(name)),
            Self::NotExecutable(name, cause) => {
                write!(formatter, "cannot run {name:?}: {}; check that it is an executable file", cause.desc())
            }
            Self::FilterRefused => write!(formatter, "the kernel refused the filter of --seccomp; leave --seccomp out"),
            Self::Interrupted(signal) => write!(formatter, "interrupted by signal {signal}"),
        }
    }
}

impl std::error::Error for LaunchError {}

/// What the name itself gives away comes before sudo, which is in use for most runs.
fn how_to_find(name: &str) -> String {
    let is_variable = |word: &str| !word.is_empty() && word.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    if Path::new(name).is_file() {
        format!("for the file in this folder, write ./{name}, or put its interpreter before it")
    } else if name.split_once('=').is_some_and(|(start, _)| is_variable(start)) {
        "no shell reads the command, so set a variable with: env NAME=VALUE COMMAND".to_owned()
    } else if name.contains(char::is_whitespace) {
        "if it is a whole command line, leave out the quotes, or put sh -c before them".to_owned()
    } else if name.contains('/') {
        "check the path".to_owned()
    } else if std::env::var_os("SUDO_UID").is_some() {
        "sudo resets PATH, so to keep yours, run: sudo env \"PATH=$PATH\" tracer ...".to_owned()
    } else {
        "check the name and PATH".to_owned()
    }
}
