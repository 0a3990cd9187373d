//! Names that stay the same when code is edited, moved or rebuilt.

use std::borrow::Cow;

use crate::profile::{Process, Report};

/// What compilers append to the name of a copy or a part of a function.
const CLONE_MARKS: &[&str] = &[" [clone ", ".constprop", ".isra", ".part.", ".cold", ".lto_priv", ".llvm."];

/// A frame as it is displayed, less its line, address, build id, folder and clone number.
pub fn stable_name(frame: &str) -> Cow<'_, str> {
    if frame.starts_with('[') {
        return match (frame.find('/'), frame.rfind('/')) {
            (Some(first), Some(last)) => format!("{}{}", &frame[..first], &frame[last + 1..]).into(),
            _ => frame.into(),
        };
    }
    if let Some((module, _)) = frame.split_once("+0x") {
        return module.into();
    }
    let (name, file) = split_source(frame).map_or((frame, None), |(name, file, _)| (name, Some(file)));
    let name = &name[..CLONE_MARKS.iter().filter_map(|mark| name.find(mark)).min().unwrap_or(name.len())];
    match file {
        // Python has a `<module>` and a `<lambda>` in every file.
        Some(file) if name.starts_with('<') && name.ends_with('>') => format!("{name} ({file})").into(),
        _ => name.into(),
    }
}

/// The parts of `name (file:line)`.
pub fn split_source(frame: &str) -> Option<(&str, &str, u32)> {
    let (rest, line) = frame.strip_suffix(')')?.rsplit_once(':')?;
    let (name, file) = rest.rsplit_once(" (")?;
    Some((name, file, line.parse().ok()?))
}

/// Gives the programs of the earlier run their later names, so that `./old` can be compared with `./new`.
pub struct Programs<'a> {
    renamed: Option<(&'a str, &'a str)>,
}

impl<'a> Programs<'a> {
    pub fn of(before: &'a Report, after: &'a Report) -> Self {
        let only_in = |report: &'a Report, other: &Report| {
            let name = report.processes.first().map(Process::name)?;
            other.processes.iter().all(|process| process.name() != name).then_some(name)
        };
        Self { renamed: only_in(before, after).zip(only_in(after, before)) }
    }

    pub fn later_name<'b>(&self, program: &'b str) -> &'b str
    where
        'a: 'b,
    {
        self.renamed.filter(|&(old, _)| old == program).map_or(program, |(_, new)| new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rebuild_changes_no_name() {
        let cases = [
            ("load (main.c:12)", "load"),
            ("load.constprop.0.isra.0 (main.c:14)", "load"),
            ("Table::grow(int) [clone .cold]", "Table::grow(int)"),
            ("apply(void (*)(int))", "apply(void (*)(int))"),
            ("libz.so.1+0x1f00 [0a1b]", "libz.so.1"),
            ("<module> (job.py:3)", "<module> (job.py)"),
            ("[file /build/17/index.bin]", "[file index.bin]"),
            ("[allocator slack]", "[allocator slack]"),
        ];
        for (frame, name) in cases {
            assert_eq!(stable_name(frame), name);
        }
    }
}
