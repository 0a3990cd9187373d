//! `tracer mark`

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use rustix::fs::{Access, access};
use tracer_ebpf::mark::PREFIX;

use crate::output::console::say;

#[derive(clap::Args)]
#[command(override_usage = "tracer mark begin|end NAME")]
#[command(after_help = "It exits with 0 whatever happens, and does nothing unless its parent is traced.")]
pub struct Arguments {
    /// begin or end, and the name of the phase
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "WORDS")]
    words: Vec<OsString>,
}

pub fn execute(Arguments { words }: Arguments) -> i32 {
    match &words[..] {
        [verb, name] if verb.eq_ignore_ascii_case("begin") || verb.eq_ignore_ascii_case("end") => {
            let path = [PREFIX.as_bytes(), b"parent/", &verb.as_bytes().to_ascii_lowercase(), b"/", name.as_bytes()];
            // It fails, since no such path can exist.
            let _ = access(path.concat(), Access::EXISTS);
        }
        _ => say(
            "tracer: warning: nothing was marked; write `tracer mark begin NAME` or `tracer mark end NAME`, with quotes around a name that has spaces\n",
        ),
    }
    0
}
