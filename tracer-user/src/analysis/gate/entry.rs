//! The keys of a TOML file in the order that they were written, each with its line for error messages.

use std::fmt;
use std::ops::Range;

use anyhow::{Context, Result, anyhow, bail};
use serde::Serialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::metric::spelling;

/// A line of a budget file.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Place {
    pub file: String,
    pub line: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.file, self.line)
    }
}

pub struct Source<'a> {
    file: &'a str,
    text: &'a str,
    line_ends: Vec<usize>,
}

impl<'a> Source<'a> {
    pub fn new(file: &'a str, text: &'a str) -> Self {
        let text = text.trim_start_matches('\u{feff}');
        Self { file, text, line_ends: text.match_indices('\n').map(|(at, _)| at).collect() }
    }

    pub fn parse(&self) -> Result<DeTable<'a>> {
        DeTable::parse(self.text).map(Spanned::into_inner).map_err(|error| {
            let place = self.place(error.span().unwrap_or_default());
            let line = self.text.lines().nth(place.line - 1).unwrap_or_default();
            let shown: String = line.trim().chars().take(80).collect();
            anyhow!(
                "{place}: this is not TOML ({}): {shown}\nA limit is written once, with straight quotes: \
                 peak_footprint = \"512 MiB\"",
                error.message()
            )
        })
    }

    fn place(&self, span: Range<usize>) -> Place {
        Place { file: self.file.to_owned(), line: 1 + self.line_ends.partition_point(|&end| end < span.start) }
    }

    /// Its top level.
    pub fn table<'t>(&self, document: &'t DeTable<'t>) -> Table<'t> {
        Table { place: self.place(0..0), entries: self.entries(document) }
    }

    fn entries<'t>(&self, table: &'t DeTable<'t>) -> Vec<Entry<'t>> {
        let mut entries = Vec::new();
        for (key, value) in table {
            entries.push(Entry {
                key: spelling::canonical(key.get_ref()),
                written: key.get_ref(),
                place: self.place(key.span()),
                value,
            });
        }
        entries.sort_by_key(|entry| entry.place.line);
        entries
    }

    /// The one table of `[section]`, or each table of `[[section]]`.
    pub fn tables<'t>(&self, section: &Entry<'t>) -> Result<Vec<Table<'t>>> {
        let values = section.value.get_ref().as_array().map_or(std::slice::from_ref(section.value), |all| all);
        let table = |value: &'t Spanned<DeValue<'t>>| {
            let place = self.place(value.span());
            let Some(keys) = value.get_ref().as_table() else { bail!("{place}: expected a table of keys here") };
            Ok(Table { place, entries: self.entries(keys) })
        };
        values.iter().map(table).collect()
    }
}

pub struct Table<'t> {
    /// Of its heading.
    pub place: Place,
    pub entries: Vec<Entry<'t>>,
}

impl<'t> Table<'t> {
    /// TOML itself lets a key come twice if its letter case differs.
    pub fn take(&mut self, key: &str) -> Result<Option<Entry<'t>>> {
        let mut found = self.entries.extract_if(.., |entry| entry.key == key);
        match (found.next(), found.next()) {
            (Some(first), Some(again)) => bail!("{}: {key} is on line {} too; keep one", again.place, first.place.line),
            (first, _) => Ok(first),
        }
    }
}

pub struct Entry<'t> {
    pub key: String,
    /// The key as it stands there.
    pub written: &'t str,
    pub place: Place,
    value: &'t Spanned<DeValue<'t>>,
}

impl Entry<'_> {
    /// Reads its value as text, and puts its place in front of any error.
    pub fn read<T>(&self, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        let parsed = match self.value.get_ref() {
            DeValue::String(text) => parse(text),
            DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())
                .context("the number is too large")
                .and_then(|number| parse(&number.to_string())),
            DeValue::Float(number) => parse(number.as_str()),
            other => Err(anyhow!("{} takes one value in quotes, and not this {}", self.key, other.type_str())),
        };
        parsed.with_context(|| self.place.clone())
    }

    pub fn flag(&self) -> Result<bool> {
        self.value.get_ref().as_bool().with_context(|| format!("{}: write true or false, unquoted", self.place))
    }

    /// The error for a key that is not one of `known`. `expected` describes those.
    pub fn unknown<'a>(&self, known: impl IntoIterator<Item = &'a str>, expected: &str) -> anyhow::Error {
        let advice = match spelling::nearest(&self.key, known) {
            Some(meant) => format!("did you mean {meant}?"),
            None => format!("write {expected}"),
        };
        anyhow!("{}: {:?} is not a key here; {advice}", self.place, self.key)
    }
}
