//! The recipes of docs/containers.md as they are written, with real engines and systemd.
//!
//! They change the machine, so they run only in the guest of `cargo xtask recipes`.

mod engines;
mod kubernetes;
mod system;

use crate::examples::pages::Page;
use crate::support::*;

const GUEST: Need =
    Need::Machine("the guest of `cargo xtask recipes`", || std::env::var_os("TRACER_TESTS_RECIPES").is_some());
const PAGE: &str = "docs/containers.md";

pub fn tests() -> Vec<Test> {
    [engines::tests(), kubernetes::tests(), system::tests()].into_iter().flatten().collect()
}

/// The one command on the page that has this text, with its placeholders filled in.
fn recipe(text: &str, fillings: &[(&str, &str)]) -> String {
    let [line] = &Vec::from_iter(Page::read(PAGE).commands(&["sh"]).into_iter().filter(|line| line.contains(text)))[..]
    else {
        panic!("not one recipe has {text:?}");
    };
    fillings.iter().fold(line.clone(), |line, (placeholder, value)| line.replace(placeholder, value))
}

fn image() -> String {
    format!("tracer:{}", env!("CARGO_PKG_VERSION"))
}

fn start(bench: &Bench, line: &str) -> Started {
    Started::new(bench.command("sh").args(["-c", &format!("exec {line}")]))
}

/// Runs a script that must succeed, and returns its stdout.
fn shell(bench: &Bench, script: &str) -> String {
    bench.tool("sh", &["-ec", script])
}

/// In bytes, from the summary's row that has this title.
fn figure(summary: &str, title: &str) -> u64 {
    let row = summary.lines().find_map(|line| line.trim_start().strip_prefix(title));
    let number = row.and_then(|row| row.split_once(" MiB")?.0.trim_matches([' ', '~', '≥']).parse::<f64>().ok());
    (number.unwrap_or_else(|| panic!("no {title} in: {summary}")) * MIB as f64) as u64
}
