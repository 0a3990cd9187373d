//! The short form of a baseline: TOML that a reviewer can read, and that changes only when the job does.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Comparison;
use super::brief::{Brief, Conditions};
use super::entry::{Entry, Source, Table};
use crate::metric::{Metric, Unit, parse_size};
use crate::profile::{Settings, System};

pub const FORMAT: &str = "tracer-baseline";
const VERSION: u32 = 1;
const MIB: u64 = 1 << 20;

impl Brief {
    /// As the file will have it. A figure of the `old` file stays while the new one is within its noise, and passes.
    pub fn rounded(mut self, old: Option<&Self>, comparisons: &[Comparison]) -> Self {
        let settle = |metric: Metric, value: u64, old: Option<&u64>, noise: u64| {
            let passes = |old| comparisons.iter().all(|it| it.metric != metric || value <= it.limit_above(old));
            let noise = if metric.unit() == Unit::Bytes { noise } else { 0 };
            old.copied().filter(|&old| passes(old) && old.abs_diff(value) <= old / 50 + noise)
        };
        for (&metric, value) in &mut self.metrics {
            let kept = settle(metric, *value, old.and_then(|old| old.metrics.get(&metric)), MIB / 4);
            *value = kept.or_else(|| metric.unit().parse(&figure(metric.unit(), *value)).ok()).unwrap_or(*value);
        }
        for (&metric, figures) in &mut self.phases {
            for (name, value) in figures {
                let kept = settle(metric, *value, old.and_then(|old| old.phases.get(&metric)?.get(name)), MIB);
                *value = kept.unwrap_or(value.div_ceil(MIB).max(1).saturating_mul(MIB));
            }
        }
        let least = (self.metrics.get(&Metric::PeakFootprint).unwrap_or(&0) / 100).max(MIB);
        self.functions.retain(|_, bytes| *bytes >= least);
        self.functions.values_mut().for_each(|bytes| *bytes = bytes.saturating_add(MIB / 2) / MIB * MIB);
        match old {
            Some(old) if old.metrics == self.metrics => Self { functions: old.functions.clone(), ..self },
            _ => self,
        }
    }

    pub fn to_toml(&self) -> String {
        let Conditions { backend, architecture, kernel, page_size_bytes, cpus, settings } = &self.conditions;
        let Settings { mode, heap, hold, stacks, blame, memory_limit_bytes, fixed_addresses } = settings;
        let mut text = format!(
            "# A memory baseline. `tracer gate --update-baseline` writes it.\nformat = \"{FORMAT}\"\nversion = {VERSION}\n\
             program = {}\narguments_digest = {}\n\n[conditions]\nbackend = {}\nkernel = {}\npage_size = {page_size_bytes}\n\
             cpus = {cpus}\nmode = {}\nheap = {heap}\nhold = {hold}\nstacks = {stacks}\nblame = {}\n",
            quoted(&self.program),
            quoted(&self.digest),
            word(backend),
            quoted(kernel),
            word(mode),
            word(blame),
        );
        // An update leaves a baseline that names none as it is.
        if *architecture != System::first_architecture() {
            text += &format!("architecture = {}\n", quoted(architecture));
        }
        text.extend(fixed_addresses.then_some("fixed_addresses = true\n"));
        text.extend(memory_limit_bytes.map(|bytes| format!("memory_limit = {bytes}\n")));
        let mut section = |title: &str, rows: Vec<(String, String)>| {
            let _ = write!(text, "{}", if rows.is_empty() { String::new() } else { format!("\n[{title}]\n") });
            text.extend(rows.into_iter().map(|(key, value)| format!("{key} = \"{value}\"\n")));
        };
        let sizes = |figures: &BTreeMap<String, u64>| {
            figures.iter().map(|(name, &bytes)| (quoted(name), figure(Unit::Bytes, bytes))).collect()
        };
        section(
            "metrics",
            self.metrics.iter().map(|(it, &value)| (it.to_string(), figure(it.unit(), value))).collect(),
        );
        section("functions", sizes(&self.functions));
        self.phases.iter().for_each(|(metric, figures)| section(&format!("phases.{metric}"), sizes(figures)));
        text
    }

    pub fn parse(file: &str, text: &str) -> Result<Self> {
        let source = Source::new(file, text);
        let document = source.parse()?;
        let mut top = source.table(&document);
        ensure!(required(&mut top, "format")?.read(choice::<String>)? == FORMAT, "{file} is no {FORMAT}");
        let version = required(&mut top, "version")?.read(|text| Ok(text.parse::<u32>()?))?;
        ensure!(
            version <= VERSION,
            "{file} is a baseline of version {version}, and this tracer reads up to version {VERSION}; use a newer tracer"
        );
        let program = required(&mut top, "program")?.read(|text| Ok(text.to_owned()))?;
        let digest = required(&mut top, "arguments_digest")?.read(choice)?;
        let mut inner = |key| -> Result<Table> {
            let tables = top.take(key)?.map(|entry| source.tables(&entry)).transpose()?;
            Ok(tables.and_then(|mut all| all.pop()).unwrap_or(Table { place: top.place.clone(), entries: Vec::new() }))
        };
        let conditions = conditions(inner("conditions")?)?;
        let metric = |entry: &Entry| entry.key.parse::<Metric>().with_context(|| entry.place.clone());
        let figure = |entry: &Entry| metric(entry).and_then(|it| Ok((it, entry.read(|text| it.unit().parse(text))?)));
        let of_phases = |entry: &Entry| Ok((metric(entry)?, sizes(source.tables(entry)?.iter())?));
        let brief = Self {
            program,
            digest,
            conditions,
            metrics: inner("metrics")?.entries.iter().map(figure).collect::<Result<_>>()?,
            functions: sizes([inner("functions")?].iter())?,
            phases: inner("phases")?.entries.iter().map(of_phases).collect::<Result<_>>()?,
        };
        let sections = ["conditions", "metrics", "functions", "phases"];
        top.entries.first().map_or(Ok(brief), |stray| Err(stray.unknown(sections, &sections.join(", "))))
    }
}

fn conditions(mut table: Table) -> Result<Conditions> {
    let memory_limit_bytes = table.take("memory_limit")?.map(|entry| entry.read(parse_size)).transpose()?;
    let architecture = table.take("architecture")?.map(|entry| entry.read(choice)).transpose()?;
    let fixed_addresses = table.take("fixed_addresses")?.map_or(Ok(false), |entry| entry.flag())?;
    let mut get = |key| required(&mut table, key);
    Ok(Conditions {
        backend: get("backend")?.read(choice)?,
        architecture: architecture.unwrap_or_else(System::first_architecture),
        kernel: get("kernel")?.read(choice)?,
        page_size_bytes: get("page_size")?.read(parse_size)?,
        cpus: get("cpus")?.read(|text| Ok(text.trim().parse()?))?,
        settings: Settings {
            mode: get("mode")?.read(choice)?,
            heap: get("heap")?.flag()?,
            hold: get("hold")?.flag()?,
            stacks: get("stacks")?.flag()?,
            blame: get("blame")?.read(choice)?,
            memory_limit_bytes,
            fixed_addresses,
        },
    })
}

fn sizes<'a, 't: 'a>(tables: impl Iterator<Item = &'a Table<'t>>) -> Result<BTreeMap<String, u64>> {
    tables
        .flat_map(|table| &table.entries)
        .map(|entry| Ok((entry.written.to_owned(), entry.read(parse_size)?)))
        .collect()
}

fn required<'t>(table: &mut Table<'t>, key: &str) -> Result<Entry<'t>> {
    table.take(key)?.with_context(|| format!("{}: {key} is missing", table.place))
}

/// A word of the JSON report.
fn choice<T: DeserializeOwned>(text: &str) -> Result<T> {
    Ok(serde_json::from_value(Value::String(text.trim().to_lowercase()))?)
}

fn word(choice: &impl Serialize) -> String {
    serde_json::json!(choice).to_string()
}

/// The target's text, which no letter of it can end or turn around.
fn quoted(text: &str) -> String {
    let letter = |letter: char| match letter {
        '"' | '\\' => format!("\\{letter}"),
        _ if letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') => {
            format!("\\u{:04x}", u32::from(letter))
        }
        _ => letter.to_string(),
    };
    format!("\"{}\"", String::from_iter(text.chars().map(letter)))
}

/// Rounded up, to three digits where it has a fraction. Reading it rounds down, and writing that again changes nothing.
fn figure(unit: Unit, value: u64) -> String {
    let (scale, name) = match unit {
        Unit::Bytes if value >= MIB => (MIB, " MiB"),
        Unit::Bytes => (1 << 10, " KiB"),
        Unit::Nanoseconds => (1_000_000, "ms"),
        Unit::Count => return value.next_multiple_of(10u64.pow(value.max(1).ilog10().saturating_sub(2))).to_string(),
    };
    let per_unit =
        if unit == Unit::Bytes && value >= MIB { 100 / 10u64.pow((value / scale).ilog10().min(2)) } else { 1 };
    let steps = (u128::from(value) * u128::from(per_unit)).div_ceil(scale.into());
    format!("{}{name}", steps as f64 / per_unit as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIXTURE: &str =
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/version-1-baseline.toml"));

    #[test]
    fn a_figure_is_never_lowered_and_stays_once_it_is_rounded() {
        let values = (0..4000u64).map(|seed| seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (18 + seed % 46));
        for (value, unit) in values.zip([Unit::Bytes, Unit::Count, Unit::Nanoseconds].into_iter().cycle()) {
            let rounded = unit.parse(&figure(unit, value)).unwrap();
            assert!((value..=value + value / 100 + 1_000_000).contains(&rounded), "{value} {rounded}");
            assert_eq!(unit.parse(&figure(unit, rounded)).unwrap(), rounded);
        }
    }

    #[test]
    fn it_is_read_as_it_was_written_and_as_people_save_it() {
        let mut brief = Brief::parse("b.toml", FIXTURE).unwrap();
        assert_eq!(brief.to_toml(), FIXTURE);
        let saved = format!("\u{feff}{}", FIXTURE.replace('\n', " \r\n").replace("[metrics]", "[ Metrics ]"));
        assert_eq!(Brief::parse("b.toml", &saved.replace("ebpf", "eBPF")).unwrap(), brief);
        brief.functions.insert("a\"\\\n\u{7f}\u{202e}É".into(), MIB);
        assert_eq!(Brief::parse("b.toml", &brief.to_toml()).unwrap(), brief);
    }
}
