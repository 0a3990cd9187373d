//! A target that turns its files, and the folder that it shares with the outputs, against tracer.

mod binaries;
mod outputs;
mod paths;

use crate::support::*;

pub fn tests() -> Vec<Test> {
    [binaries::tests(), paths::tests(), outputs::tests()].into_iter().flatten().collect()
}

/// Moves a program's symbols and debug information to `NAME.debug`.
fn split_debug_file(bench: &Bench, name: &str) {
    let debug = format!("{name}.debug");
    bench.tool("objcopy", &["--only-keep-debug", name, &debug]);
    bench.tool("objcopy", &["--strip-all", &format!("--add-gnu-debuglink={debug}"), name]);
}

/// The innermost frame of the stack that holds the most.
fn largest_site(flame: &Flame) -> &str {
    flame.0.iter().max_by_key(|(_, bytes)| bytes).unwrap().0.last().unwrap()
}
