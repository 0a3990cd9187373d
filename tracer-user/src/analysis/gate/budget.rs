//! The budget file: limits, suppressions and a baseline in TOML. Every fault is reported with its line.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::entry::{Entry, Source, Table};
use super::{Limit, Subject, Suppression, Tolerance};
use crate::analysis::Pattern;
use crate::metric::Metric;

#[derive(Debug, Default, PartialEq)]
pub struct Budget {
    pub limits: Vec<Limit>,
    pub suppressions: Vec<Suppression>,
    /// As it is written: relative to the budget's folder.
    pub baseline: Option<PathBuf>,
    pub tolerance: Option<String>,
    pub declared: Declaring,
}

/// Whether the command declares limits for its phases.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Declaring {
    #[default]
    Unlikely,
    /// The gate warns if it marks none.
    Likely,
    /// The gate fails if it marks none.
    Needed,
}

impl Budget {
    pub fn parse(file: &str, text: &str) -> Result<Self> {
        let budget = Self::find(file, text)?.with_context(|| format!("{file} has no [tool.tracer]; add that table"))?;
        ensure!(budget != Self::default(), "{file} sets no limit; add [limits] and peak_footprint = \"512 MiB\"");
        Ok(budget)
    }

    /// `None` for a Python project's file that has no `[tool.tracer]`.
    pub fn find(file: &str, text: &str) -> Result<Option<Self>> {
        let source = Source::new(file, text);
        let document = source.parse()?;
        let mut table = source.table(&document);
        if file.ends_with("pyproject.toml") || table.entries.iter().any(|entry| entry.key == "tool") {
            for key in ["tool", "tracer"] {
                let Some(entry) = table.take(key)? else { return Ok(None) };
                table =
                    source.tables(&entry)?.pop().with_context(|| format!("{}: expected a table here", entry.place))?;
            }
        }
        Self::read(&source, table).map(Some)
    }

    fn read(source: &Source, mut table: Table) -> Result<Self> {
        let path = |text: &str| (!text.trim().is_empty()).then(|| text.trim().into()).context("the path is empty");
        let tolerance = |text: &str| {
            let for_counts = || Tolerance::parse(text, Metric::HeapAllocations);
            Tolerance::parse(text, Metric::PeakFootprint).or_else(|error| for_counts().or(Err(error)))?;
            Ok(text.to_owned())
        };
        let mut budget = Self {
            baseline: table.take("baseline")?.map(|entry| entry.read(path)).transpose()?,
            tolerance: table.take("tolerance")?.map(|entry| entry.read(tolerance)).transpose()?,
            ..Self::default()
        };
        for section in table.entries {
            let read = match section.key.as_str() {
                "limits" => Self::read_limits,
                "program" => Self::read_program,
                "function" => Self::read_function,
                "phase" => Self::read_phase,
                "suppress" => Self::read_suppression,
                key if key.parse::<Metric>().is_ok() => bail!("{}: put {key} under [limits]", section.place),
                _ => bail!(section.unknown(
                    ["limits", "program", "function", "phase", "suppress", "baseline", "tolerance"],
                    "baseline, tolerance, [limits], [[program]], [[function]], [[phase]] or [[suppress]]"
                )),
            };
            for table in source.tables(&section)? {
                if let Some(stray) = table.entries.iter().find(|it| ["baseline", "tolerance"].contains(&&*it.key)) {
                    bail!("{}: put {} above the first table of limits", stray.place, stray.key);
                }
                read(&mut budget, table)?;
            }
        }
        Ok(budget)
    }

    fn read_limits(&mut self, table: Table) -> Result<()> {
        table.entries.iter().try_for_each(|entry| self.add(&Subject::Tree, entry, false))
    }

    fn read_program(&mut self, mut table: Table) -> Result<()> {
        check_keys(&table, &["name", "arguments", "optional"], Metric::ALL)?;
        let (name, arguments) = (take_pattern(&mut table, "name")?, take_pattern(&mut table, "arguments")?);
        if name.is_none() && arguments.is_none() {
            bail!("{}: say which program, such as name = \"cc1plus\" or arguments = \"main.cpp\"", table.place);
        }
        self.read_rule(&Subject::Program { name, arguments }, table)
    }

    fn read_function(&mut self, mut table: Table) -> Result<()> {
        check_keys(&table, &["name", "optional"], Metric::ALL)?;
        let Some(name) = take_pattern(&mut table, "name")? else {
            bail!("{}: say which function, such as name = \"load_index\"", table.place);
        };
        self.read_rule(&Subject::Function { name }, table)
    }

    fn read_phase(&mut self, mut table: Table) -> Result<()> {
        check_keys(&table, &["name", "optional"], Metric::EVERY)?;
        let Some(name) = take_pattern(&mut table, "name")? else {
            bail!("{}: say which phase, such as name = \"load\", or \"*\" for each", table.place);
        };
        self.read_rule(&Subject::phase(name), table)
    }

    fn read_rule(&mut self, subject: &Subject, mut table: Table) -> Result<()> {
        let optional = table.take("optional")?.map_or(Ok(false), |entry| entry.flag())?;
        if table.entries.is_empty() {
            let usual = if subject.is_phase() { Metric::GrowthFootprint } else { Metric::PeakAnon };
            bail!("{}: {subject} has no limit; add one such as {usual} = \"200 MiB\"", table.place);
        }
        table.entries.iter().try_for_each(|entry| self.add(subject, entry, optional))
    }

    fn read_suppression(&mut self, mut table: Table) -> Result<()> {
        check_keys(&table, &["function", "library", "reason"], &[])?;
        self.suppressions.push(match (take_pattern(&mut table, "function")?, take_pattern(&mut table, "library")?) {
            (Some(function), None) => Suppression::Function(function),
            (None, Some(library)) => Suppression::Library(library),
            _ => bail!("{}: give either function = \"NAME\" or library = \"NAME\"", table.place),
        });
        Ok(())
    }

    fn add(&mut self, subject: &Subject, entry: &Entry, optional: bool) -> Result<()> {
        let limit = entry.read(|most| Limit::parse(subject.clone(), &entry.key, most))?;
        self.limits.push(Limit { optional, written_at: Some(entry.place.clone()), ..limit });
        Ok(())
    }
}

fn check_keys(table: &Table, keys: &[&str], metrics: &[Metric]) -> Result<()> {
    let known = || keys.iter().copied().chain(metrics.iter().map(|metric| metric.name()));
    let Some(stray) = table.entries.iter().find(|entry| known().all(|key| key != entry.key)) else { return Ok(()) };
    let or_metric = if metrics.is_empty() { "" } else { ", or a metric" };
    Err(stray.unknown(known(), &format!("one of {}{or_metric}", keys.join(", "))))
}

fn take_pattern(table: &mut Table, key: &str) -> Result<Option<Pattern>> {
    table.take(key)?.map(|entry| entry.read(str::parse)).transpose()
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
    fn a_python_project_has_it_under_its_tools() {
        let own = "baseline = 'memory.toml'\ntolerance = '2%'\n[[phase]]\nname = 'test_*'\ngrowth_heap = 1\n";
        let project = format!("[tool.tracer]\n{}[tool.ruff]\nlimits = 3\n", own.replace("[[", "[[tool.tracer."));
        let budget = Budget::parse("pyproject.toml", &project).unwrap();
        assert_eq!((budget.baseline, budget.tolerance), (Some("memory.toml".into()), Some("2%".into())));
        assert_eq!(budget.limits[0].title(), "growth_heap of phase test_*");
        assert_eq!(Budget::find("pyproject.toml", "[project]\nname = 'x'").unwrap(), None);
        let fault = |text: &str| format!("{:#}", Budget::parse("b.toml", text).unwrap_err());
        assert!(fault(&own.replace("2%", "2,")).starts_with("b.toml:2: "));
        assert!(fault("[limits]\nbaseline = 'x'").contains("b.toml:2: put baseline above"));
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
            ("heap_allocations", "peak_swap", 9, "choose one of"),
            ("peak_rss", "Name", 5, "on line 4 too"),
            ("peak_rss", "memory", 5, "one of name, arguments, optional, or a metric"),
            ("[[suppress]]", "[[ignore]]", 10, "or [[suppress]]"),
            ("library", "libary", 11, "did you mean library?"),
        ];
        for (right, wrong, line, fix) in cases {
            let message = format!("{:#}", Budget::parse("b.toml", &CLEAN.replace(right, wrong)).unwrap_err());
            assert!(message.starts_with(&format!("b.toml:{line}: ")) && message.contains(fix), "{wrong}: {message}");
        }
        assert!(Budget::parse("b.toml", "[limits]\n").unwrap_err().to_string().contains("sets no limit"));
    }
}
