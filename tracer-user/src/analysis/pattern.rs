//! Names with `*` in them, for programs, arguments, functions, phases and libraries.

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::metric::spelling;
use crate::profile::{Frame, FrameKind};

/// `*` stands for any text. Every other letter stands for itself, so `c++` and `operator[]` need no escapes.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Pattern(String);

impl Pattern {
    pub fn matches(&self, text: &str) -> bool {
        let Some((first, others)) = self.0.split_once('*') else { return self.0 == text };
        let (middle, last) = others.rsplit_once('*').unwrap_or(("", others));
        text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last)).is_some_and(|rest| holds(rest, middle))
    }

    /// Whether it matches any part of the text.
    pub fn occurs_in(&self, text: &str) -> bool {
        holds(text, &self.0)
    }

    /// The whole path, or its last part.
    pub fn matches_path(&self, path: &str) -> bool {
        self.matches(path) || path.rsplit_once('/').is_some_and(|(_, name)| self.matches(name))
    }

    /// The whole name, or the name without its outer namespaces or its template arguments.
    fn matches_name(&self, name: &str) -> bool {
        let plain = without_templates(name);
        let mut inner = plain.match_indices("::").chain(plain.match_indices('.'));
        self.matches(name)
            || self.matches(&plain)
            || inner.any(|(at, separator)| self.matches(&plain[at + separator.len()..]))
    }

    /// A Python function's classes and module count only for a pattern with a dot, so `load*` matches no more than names.
    pub fn matches_function(&self, frame: &Frame) -> bool {
        let is_qualified = || self.0.contains('.') && frame.qualified_name().is_some_and(|it| self.matches_name(&it));
        matches!(frame.kind, FrameKind::Function | FrameKind::Inlined)
            && (self.matches_name(&frame.name) || is_qualified())
    }

    /// As for a function. A test also matches without its parameters.
    pub fn matches_phase(&self, name: &str) -> bool {
        let test = name.split_once('[').filter(|_| name.ends_with(']')).map(|(test, _)| test);
        self.matches_name(name) || test.is_some_and(|test| self.matches_name(test))
    }

    /// For a name that is only shown and looked up.
    pub fn literal(name: &str) -> Self {
        Self(name.to_owned())
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    /// `; did you mean NAME?` if one of the names is close.
    pub fn hint<'a>(&self, names: impl Iterator<Item = &'a str>) -> String {
        let meant = spelling::nearest(&self.0, names).filter(|&name| name != self.0);
        meant.map_or(String::new(), |name| format!("; did you mean {name}?"))
    }
}

/// Whether the text holds the pieces between the stars, in order.
fn holds(text: &str, pieces: &str) -> bool {
    pieces.split('*').try_fold(text, |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
}

fn without_templates(name: &str) -> String {
    let mut depth = 0usize;
    let outside = name.chars().filter(|&letter| {
        let was = depth;
        depth = (depth + usize::from(letter == '<')).saturating_sub(usize::from(letter == '>'));
        was + depth == 0
    });
    outside.collect()
}

impl FromStr for Pattern {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        ensure!(!text.trim().is_empty(), "the name is empty; write \"*\" to match any");
        Ok(Self(text.trim().to_owned()))
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pattern(text: &str) -> Pattern {
        text.parse().unwrap()
    }

    #[test]
    fn a_star_is_any_text() {
        let cases = [("g++", "g++", true), ("cc1", "cc1plus", false), ("cc1*", "cc1", true), ("a*a", "a", false)];
        for (typed, text, expected) in cases.into_iter().chain([("a*b*c", "axbxc", true), ("a*b*c", "acb", false)]) {
            assert_eq!(pattern(typed).matches(text), expected, "{typed} {text}");
        }
        assert!(pattern("src/*.cpp").occurs_in("-O2 src/a.cpp -o a.o"));
    }

    #[test]
    fn a_function_is_found_by_its_last_names() {
        let is = |typed, name: &str| pattern(typed).matches_function(&Frame::bare(FrameKind::Function, name));
        assert!(is("load", "app::Index<std::string>::load<char>") && is("Index::load", "app::Index<int>::load"));
        assert!(is("load", "main.load") && is("load", "<app::Index as app::Source>::load"));
        assert!(!is("load", "reload") && !is("load", "run<app::load>") && !is("app", "app::load"));
    }

    #[test]
    fn a_python_function_is_found_by_its_class_and_its_module() {
        let (scope, source) = (Some("make.<locals>.Index".into()), Some(("/srv/app/store/__init__.py".into(), 3)));
        let frame = Frame { scope, source, ..Frame::bare(FrameKind::Function, "load") };
        let is = |typed| pattern(typed).matches_function(&frame);
        assert_eq!(["load", "Index.load", "app.store.make.Index.load", "store.*"].map(is), [true; 4]);
        assert_eq!(["Cache.load", "dex.load", "Index*", "store"].map(is), [false; 4]);
    }

    #[test]
    fn a_test_is_found_without_its_file_and_its_parameters() {
        let is = |typed| pattern(typed).matches_phase("tests/test_io.py::TestCsv::test_read[1.5]");
        assert_eq!(["test_read", "TestCsv::test_read[1.5]", "tests/test_io.py::*"].map(is), [true; 3]);
        assert_eq!(["read", "test_read[2]", "TestCsv"].map(is), [false; 3]);
    }
}
