//! The most that a metric may be: in the whole tree, in a program, under a function, or in a phase.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use super::entry::Place;
use crate::analysis::Pattern;
use crate::metric::{Metric, spelling};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Subject {
    Tree,
    /// Each process that matches, on its own.
    Program {
        name: Option<Pattern>,
        arguments: Option<Pattern>,
    },
    /// All stacks that pass through the function, together.
    Function {
        name: Pattern,
    },
    /// Each run of each phase that matches, on its own.
    Phase {
        name: Pattern,
        /// The limit holds for each of its sites.
        per_site: bool,
    },
}

impl Subject {
    pub fn phase(name: Pattern) -> Self {
        Self::Phase { name, per_site: false }
    }

    pub fn is_phase(&self) -> bool {
        matches!(self, Self::Phase { .. })
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tree => formatter.write_str("the whole job"),
            Self::Program { name, arguments } => {
                formatter.write_str("program")?;
                name.iter().try_for_each(|name| write!(formatter, " {name}"))?;
                arguments.iter().try_for_each(|arguments| write!(formatter, " with {arguments}"))
            }
            Self::Function { name } => write!(formatter, "function {name}"),
            Self::Phase { name, per_site: false } => write!(formatter, "phase {name}"),
            Self::Phase { name, per_site: true } => write!(formatter, "each site of phase {name}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Limit {
    pub subject: Subject,
    pub metric: Metric,
    #[serde(rename = "limit")]
    pub most: u64,
    /// Whether it passes when its subject matches nothing.
    #[serde(skip)]
    pub optional: bool,
    pub written_at: Option<Place>,
}

impl Limit {
    pub fn new(subject: Subject, metric: Metric, most: u64) -> Self {
        Self { subject, metric, most, optional: false, written_at: None }
    }

    pub fn parse(subject: Subject, metric: &str, most: &str) -> Result<Self> {
        let metric: Metric = metric.parse()?;
        match subject {
            Subject::Phase { .. } => {
                let choices = Metric::OF_PHASES.map(Metric::name).join(", ");
                ensure!(Metric::OF_PHASES.contains(&metric), "a phase has no {metric}; choose one of {choices}");
            }
            _ if metric.is_only_of_phases() => bail!("only a phase has a {metric}; use --max-phase, or [[phase]]"),
            Subject::Tree => {}
            Subject::Program { .. } => {
                ensure!(metric.is_per_process(), "only the whole job has a {metric}; use peak_footprint");
            }
            Subject::Function { .. } => {
                ensure!(
                    metric.has_stacks(),
                    "a function has no {metric}; choose one of {}",
                    Metric::names_with_stacks()
                );
            }
        }
        Ok(Self::new(subject, metric, metric.unit().parse(most)?))
    }

    /// `cc1plus=1GiB`, or `cc1plus parser.cpp:peak_heap=1GiB`
    pub fn of_program(text: &str) -> Result<Self> {
        let (who, metric, most) = split(text).context("write it as NAME[:METRIC]=VALUE, such as cc1plus=1GiB")?;
        let (name, arguments) = who.trim().split_once(' ').map_or((who, None), |(name, rest)| (name, Some(rest)));
        let subject = Subject::Program { name: Some(name.parse()?), arguments: arguments.map(str::parse).transpose()? };
        Self::parse(subject, metric.unwrap_or(Metric::PeakFootprint.name()), most)
    }

    /// `load_index=200MiB`, or `app::load:peak_heap=200MiB`
    pub fn of_function(text: &str) -> Result<Self> {
        let (name, metric, most) = split(text).context("write it as NAME[:METRIC]=VALUE, such as load_index=200MiB")?;
        Self::parse(Subject::Function { name: name.parse()? }, metric.unwrap_or(Metric::PeakAnon.name()), most)
    }

    /// `load=40MiB`, or `load:retained_heap=1MiB`. A colon belongs to the name unless something like a metric follows.
    pub fn of_phase(text: &str) -> Result<Self> {
        let (mut name, metric, most) = split(text).context("write it as NAME[:METRIC]=VALUE, such as load=200MiB")?;
        let names = || Metric::EVERY.iter().map(|metric| metric.name());
        let metric = metric.filter(|typed| spelling::nearest(&spelling::canonical(typed), names()).is_some());
        if metric.is_none() {
            name = &text[..text.len() - most.len() - 1];
        }
        Self::parse(Subject::phase(name.parse()?), metric.unwrap_or(Metric::GrowthFootprint.name()), most)
    }

    /// `peak_anon`, or `peak_anon of function load_index`
    pub fn title(&self) -> String {
        match &self.subject {
            Subject::Tree => self.metric.to_string(),
            subject => format!("{} of {subject}", self.metric),
        }
    }
}

/// A name, perhaps a metric, and a value. A `::` belongs to the name.
fn split(text: &str) -> Option<(&str, Option<&str>, &str)> {
    let (left, most) = text.rsplit_once('=')?;
    let named = left.rsplit_once(':').filter(|(name, _)| !name.ends_with(':'));
    Some(named.map_or((left, None, most), |(name, metric)| (name, Some(metric), most)))
}

/// `peak_anon=100MiB`
impl FromStr for Limit {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (metric, most) =
            text.split_once('=').context("write a limit as METRIC=VALUE, such as peak_footprint=512MiB")?;
        Self::parse(Subject::Tree, metric, most)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_name_a_subject_and_perhaps_a_metric() {
        let cases = [
            (Limit::of_function("app::load=1k"), "peak_anon of function app::load"),
            (Limit::of_function("app::load:peak_heap=1k"), "peak_heap of function app::load"),
            (Limit::of_phase("step:1=1k"), "growth_footprint of phase step:1"),
            (Limit::of_phase("a.py::test[x=1]:retained_heap=1k"), "retained_heap of phase a.py::test[x=1]"),
            (Limit::of_program("cc1plus=1k"), "peak_footprint of program cc1plus"),
            (Limit::of_program("work --shard=1:peak_rss=1k"), "peak_rss of program work with --shard=1"),
        ];
        for (limit, title) in cases {
            let limit = limit.unwrap();
            assert_eq!((limit.title().as_str(), limit.most), (title, 1024));
        }
    }
}
