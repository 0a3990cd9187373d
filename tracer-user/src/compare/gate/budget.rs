//! The budget file: limits and suppressions in TOML. Every fault is reported with its line.

use std::ops::Range;

use anyhow::{Context, Result, anyhow, bail, ensure};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Limit, Pattern, Place, Subject, Suppression};
use crate::metric::Metric;

#[derive(Debug, Default, PartialEq)]
pub struct Budget {
    pub limits: Vec<Limit>,
    pub suppressions: Vec<Suppression>,
}

impl Budget {
    pub fn parse(file: &str, text: &str) -> Result<Self> {
        let source = Source { file, text: text.trim_start_matches('\u{feff}') };
        let document = DeTable::parse(source.text).map_err(|error| {
            let place = source.place(error.span().unwrap_or_default());
            let line = source.text.lines().nth(place.line - 1).unwrap_or_default();
            let shown: String = line.trim().chars().take(80).collect();
            anyhow!(
                "{file}:{}: this is not TOML ({}): {shown}\nA limit is written once, with straight quotes: \
                 peak_footprint = \"512 MiB\"",
                place.line,
                error.message()
            )
        })?;
        let mut budget = Self::default();
        for section in source.entries(document.get_ref()) {
            let read = match section.key.as_str() {
                "limits" => Self::read_limits,
                "program" => Self::read_program,
                "function" => Self::read_function,
                "suppress" => Self::read_suppression,
                key if key.parse::<Metric>().is_ok() => return section.fault(anyhow!("put {key} under [limits]")),
                _ => return section.unknown(&["limits", "program", "function", "suppress"]),
            };
            let tables = section.value.get_ref().as_array().map_or(std::slice::from_ref(section.value), |all| all);
            for table in tables {
                let header = Entry { key: section.key.clone(), place: source.place(table.span()), value: table };
                let entries = header.check(table.get_ref().as_table().context("expected a table of keys here"))?;
                read(&mut budget, &header, source.entries(entries))?;
            }
        }
        ensure!(budget != Self::default(), "{file} sets no limit; add [limits] and peak_footprint = \"512 MiB\"");
        Ok(budget)
    }

    fn read_limits(&mut self, _: &Entry, entries: Vec<Entry>) -> Result<()> {
        entries.iter().try_for_each(|entry| self.add(&Subject::Tree, entry, false))
    }

    fn read_program(&mut self, header: &Entry, mut entries: Vec<Entry>) -> Result<()> {
        check_keys(&entries, &["name", "arguments", "optional"], Metric::ALL)?;
        let (name, arguments) = (take_pattern(&mut entries, "name")?, take_pattern(&mut entries, "arguments")?);
        if name.is_none() && arguments.is_none() {
            return header.fault(anyhow!("say which program, such as name = \"cc1plus\" or arguments = \"main.cpp\""));
        }
        self.read_rule(&Subject::Program { name, arguments }, header, entries)
    }

    fn read_function(&mut self, header: &Entry, mut entries: Vec<Entry>) -> Result<()> {
        check_keys(&entries, &["name", "optional"], Metric::ALL)?;
        let name = take_pattern(&mut entries, "name")?.context("say which function, such as name = \"load_index\"");
        self.read_rule(&Subject::Function { name: header.check(name)? }, header, entries)
    }

    fn read_rule(&mut self, subject: &Subject, header: &Entry, mut entries: Vec<Entry>) -> Result<()> {
        let flag = |entry: Entry| entry.check(entry.value.get_ref().as_bool().context("write true or false, unquoted"));
        let optional = take(&mut entries, "optional").map(flag).transpose()?.unwrap_or(false);
        if entries.is_empty() {
            return header.fault(anyhow!("{subject} has no limit; add one such as peak_anon = \"200 MiB\""));
        }
        entries.iter().try_for_each(|entry| self.add(subject, entry, optional))
    }

    fn read_suppression(&mut self, header: &Entry, mut entries: Vec<Entry>) -> Result<()> {
        check_keys(&entries, &["function", "library", "reason"], &[])?;
        let (function, library) = (take_pattern(&mut entries, "function")?, take_pattern(&mut entries, "library")?);
        self.suppressions.push(match (function, library) {
            (Some(function), None) => Suppression::Function(function),
            (None, Some(library)) => Suppression::Library(library),
            _ => return header.fault(anyhow!("give either function = \"NAME\" or library = \"NAME\"")),
        });
        Ok(())
    }

    fn add(&mut self, subject: &Subject, entry: &Entry, optional: bool) -> Result<()> {
        let limit = entry.check(entry.text().and_then(|most| Limit::parse(subject.clone(), &entry.key, &most)))?;
        self.limits.push(Limit { optional, written_at: Some(entry.place.clone()), ..limit });
        Ok(())
    }
}

struct Source<'a> {
    file: &'a str,
    text: &'a str,
}

impl Source<'_> {
    fn place(&self, span: Range<usize>) -> Place {
        let line = 1 + self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
        Place { file: self.file.to_owned(), line }
    }

    /// In the order of the file.
    fn entries<'t>(&self, table: &'t DeTable<'t>) -> Vec<Entry<'t>> {
        let mut entries = Vec::new();
        for (key, value) in table {
            let name = key.get_ref().trim().to_lowercase().replace('-', "_");
            entries.push(Entry { key: name, place: self.place(key.span()), value });
        }
        entries.sort_by_key(|entry| entry.place.line);
        entries
    }
}

struct Entry<'t> {
    key: String,
    place: Place,
    value: &'t Spanned<DeValue<'t>>,
}

impl Entry<'_> {
    fn check<T>(&self, result: Result<T>) -> Result<T> {
        result.with_context(|| format!("{}:{}", self.place.file, self.place.line))
    }

    fn fault<T>(&self, cause: anyhow::Error) -> Result<T> {
        self.check(Err(cause))
    }

    fn unknown<T>(&self, known: &[&str]) -> Result<T> {
        let nearest = known.iter().min_by_key(|name| strsim::damerau_levenshtein(name, &self.key));
        self.fault(anyhow!("{:?} is not a key here; did you mean {}?", self.key, nearest.unwrap_or(&"")))
    }

    fn text(&self) -> Result<String> {
        match self.value.get_ref() {
            DeValue::String(text) => Ok(text.to_string()),
            DeValue::Integer(number) => Ok(i128::from_str_radix(number.as_str(), number.radix())?.to_string()),
            DeValue::Float(number) => Ok(number.as_str().to_owned()),
            other => bail!("{} takes one value in quotes, and not this {}", self.key, other.type_str()),
        }
    }
}

fn check_keys(entries: &[Entry], keys: &[&str], metrics: &[Metric]) -> Result<()> {
    let known: Vec<_> = keys.iter().copied().chain(metrics.iter().map(|metric| metric.name())).collect();
    entries.iter().find(|entry| !known.contains(&entry.key.as_str())).map_or(Ok(()), |entry| entry.unknown(&known))
}

fn take<'t>(entries: &mut Vec<Entry<'t>>, key: &str) -> Option<Entry<'t>> {
    entries.iter().position(|entry| entry.key == key).map(|index| entries.remove(index))
}

fn take_pattern(entries: &mut Vec<Entry>, key: &str) -> Result<Option<Pattern>> {
    take(entries, key).map(|entry| entry.check(entry.text().and_then(|text| text.parse()))).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "[limits]\npeak_footprint = \"1MiB\"\n[[program]]\nname = \"cc1\"\npeak_rss = 2048\n\
        [[function]]\nname = \"load\"\noptional = true\nheap_allocations = \"2k\"\n[[suppress]]\nlibrary = \"libz*\"\n";

    #[test]
    fn every_kind_of_rule_is_read() {
        let budget = Budget::parse("b.toml", CLEAN).unwrap();
        let line = |it: &Limit| (it.title(), it.most, it.optional, it.written_at.as_ref().unwrap().line);
        let expected = [
            ("peak_footprint".to_owned(), 1 << 20, false, 2),
            ("peak_rss of program cc1".to_owned(), 2048, false, 5),
            ("heap_allocations of function load".to_owned(), 2000, true, 9),
        ];
        assert_eq!(budget.limits.iter().map(line).collect::<Vec<_>>(), expected);
        assert_eq!(budget.suppressions, [Suppression::Library("libz*".parse().unwrap())]);
    }

    #[test]
    fn it_is_read_as_people_save_it() {
        let saved = CLEAN.replace('\n', "  \r\n").replace("1MiB", " 1 mib").replace("peak_rss", "Peak-RSS");
        let saved = format!("\u{feff}{}", saved.replace("[limits]", "[ Limits ]"));
        assert_eq!(Budget::parse("b.toml", &saved).unwrap(), Budget::parse("b.toml", CLEAN).unwrap());
    }

    #[test]
    fn a_fault_gets_its_line_and_its_fix() {
        let cases = [
            ("[limits]", "[limit]", 1, "did you mean limits?"),
            ("[limits]", "", 2, "under [limits]"),
            ("peak_footprint", "peak_fotprint", 2, "did you mean peak_footprint?"),
            ("\"1MiB\"", "\"1MiBB\"", 2, "did you mean MiB?"),
            ("\"1MiB\"", "1MiB", 2, "straight quotes"),
            ("\"1MiB\"", "[1]", 2, "one value"),
            ("name = \"cc1\"", "nmae = \"cc1\"", 4, "did you mean name?"),
            ("name = \"cc1\"", "", 3, "which program"),
            ("peak_rss = 2048", "", 3, "has no limit"),
            ("2048", "-1", 5, "not a size"),
            ("true", "\"yes\"", 8, "true or false"),
            ("heap_allocations", "peak_footprint", 9, "choose one of"),
            ("library", "libary", 11, "did you mean library?"),
        ];
        for (right, wrong, line, fix) in cases {
            let message = format!("{:#}", Budget::parse("b.toml", &CLEAN.replace(right, wrong)).unwrap_err());
            assert!(message.starts_with(&format!("b.toml:{line}: ")) && message.contains(fix), "{wrong}: {message}");
        }
        assert!(Budget::parse("b.toml", "[limits]\n").unwrap_err().to_string().contains("sets no limit"));
    }
}
