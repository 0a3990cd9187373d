//! The shape of tracer's own source.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![[] a_folder_imports_only_from_those_before_it]
}

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let all = paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    all.filter(|path| path.extension().is_some_and(|ending| ending == "rs")).collect()
}

/// The order is that of the table in docs/architecture.md.
fn a_folder_imports_only_from_those_before_it(_: &Bench) {
    let manual = fs::read_to_string(format!("{REPOSITORY}/docs/architecture.md")).unwrap();
    let order: Vec<_> =
        manual.lines().filter_map(|line| Some(line.strip_prefix("| `tracer-user/src/")?.split_once("/`")?.0)).collect();
    let root = Path::new(REPOSITORY).join("tracer-user/src");
    for path in sources(&root).into_iter().filter(|path| path.parent() != Some(&root)) {
        let inner = path.strip_prefix(&root).unwrap();
        let rank = order.iter().position(|folder| inner.starts_with(folder));
        let allowed = &order[..=rank.unwrap_or_else(|| panic!("docs/architecture.md lacks the folder of {inner:?}"))];
        let text = fs::read_to_string(&path).unwrap();
        for rest in text.split("crate::").skip(1) {
            let used = rest.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap();
            assert!(allowed.contains(&used), "{inner:?} uses crate::{used}, and may use only {allowed:?}");
        }
        // Enough of them would reach another folder without naming the crate.
        let depth = inner.components().count() - usize::from(inner.ends_with("mod.rs"));
        let outside_tests = text.split("#[cfg(test)]").next().unwrap();
        assert!(!outside_tests.contains(&"super::".repeat(depth)), "{inner:?} leaves its folder through super::");
    }
}
