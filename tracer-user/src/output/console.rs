//! tracer's own stdout and stderr.

use std::io::Write;

use anyhow::{Context, Result};

use super::terminal::Terminal;
use super::text;

/// A mistake that the parser cannot see: flags that are wrong together, or a bad input file.
#[derive(Debug)]
pub struct BadUsage(pub String);

impl std::fmt::Display for BadUsage {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for BadUsage {}

/// Writes text for people to stdout, wrapped to its width.
pub fn print(text: &str) -> Result<()> {
    print_verbatim(Terminal::of(std::io::stdout()).show(text))
}

/// Writes to stdout. A reader such as `head` may stop early.
pub fn print_verbatim(bytes: impl AsRef<[u8]>) -> Result<()> {
    match std::io::stdout().write_all(bytes.as_ref()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("could not write to stdout"),
    }
}

/// Writes to stderr. A closed one is no reason to lose the report or the exit status.
pub fn say(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}

pub fn complain(error: &anyhow::Error) {
    let mut lines: Vec<_> = format!("{error:#}").lines().map(text::printable).collect();
    if error.chain().any(is_out_of_descriptors) {
        lines.push("tracer needs more descriptors; raise the hard limit that `ulimit -n` sets".to_owned());
    }
    say(&format!("tracer: error: {}\n", lines.join("\n")));
}

/// Any step can fail so, and libraries hide the error in types of their own, so its text is all that they share.
fn is_out_of_descriptors(cause: &(dyn std::error::Error + 'static)) -> bool {
    cause.to_string().contains(nix::errno::Errno::EMFILE.desc())
}
