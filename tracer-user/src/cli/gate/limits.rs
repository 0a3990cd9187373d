//! The flags that set limits, joined with the budgets.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::inputs::{self, Earlier};
use crate::analysis::Pattern;
use crate::analysis::gate::{Baseline, Budget, Comparison, Declaring, Limit, Suppression, Tolerance};
use crate::host::caller::Caller;
use crate::metric::Metric;

const DEFAULT_TOLERANCE: &str = "5%";

#[derive(clap::Args)]
#[command(next_help_heading = "Limits (each can be repeated, except the baseline)")]
pub struct LimitFlags {
    /// A limit for the whole job, such as peak_footprint=512MiB
    #[arg(long, value_name = "METRIC=VALUE")]
    max: Vec<Limit>,
    /// A limit for each run of a program, such as cc1plus=1GiB [default metric: peak_footprint]
    #[arg(long, value_name = "NAME[:METRIC]=VALUE", value_parser = Limit::of_program)]
    max_program: Vec<Limit>,
    /// A limit for a function and what it calls, such as load_index=200MiB [default metric: peak_anon]
    #[arg(long, value_name = "NAME[:METRIC]=VALUE", value_parser = Limit::of_function)]
    max_function: Vec<Limit>,
    /// A limit for each run of a phase, such as load=200MiB [default metric: growth_footprint]
    #[arg(long, value_name = "NAME[:METRIC]=VALUE", value_parser = Limit::of_phase)]
    max_phase: Vec<Limit>,
    /// The command declares limits for its own phases, so no other is needed [default: if it is pytest]
    #[arg(long)]
    declared_limits: bool,
    /// Leave what this function allocated out of limits on heap_unfreed
    #[arg(long, value_name = "FUNCTION")]
    suppress: Vec<Pattern>,
    /// Read limits, suppressions and a baseline from a TOML file [default: [tool.tracer] in pyproject.toml, unless a flag sets a limit]
    #[arg(long, value_name = "FILE")]
    budget: Vec<PathBuf>,
    /// Fail if memory has grown since this JSON report, recording or short baseline; a new one is short if its name ends in .toml
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Write this run to the baseline's file instead, if it passes the other limits
    #[arg(long)]
    update_baseline: bool,
    /// The growth that passes: a share, an amount or their sum, such as 2%+1MiB [default: 5%]
    #[arg(long)]
    tolerance: Vec<String>,
    /// A metric to compare with the baseline [default: peak_footprint, and growth_footprint of each phase]
    #[arg(long, value_name = "METRIC[=TOLERANCE]")]
    compare: Vec<String>,
}

pub struct Limits {
    /// All of them as one, with the path of the baseline.
    pub budget: Budget,
    /// It may be missing only when it is to be written.
    pub earlier: Option<Earlier>,
    pub updates_baseline: bool,
    pub comparisons: Vec<Comparison>,
}

impl Limits {
    /// Those compared with the baseline come first.
    pub fn metrics(&self) -> impl Iterator<Item = Metric> {
        self.comparisons.iter().map(|it| it.metric).chain(self.budget.limits.iter().map(|limit| limit.metric))
    }

    pub fn baseline(&self) -> Option<Baseline<'_>> {
        self.earlier.as_ref().map(|earlier| earlier.baseline(&self.comparisons))
    }
}

impl LimitFlags {
    /// `may_declare` says that the command, or a stored run, is of a kind that brings limits of its own.
    pub fn read(self, may_declare: bool, caller: &Caller) -> Result<Limits> {
        let mut budget = Budget {
            limits: [self.max, self.max_program, self.max_function, self.max_phase].concat(),
            suppressions: self.suppress.into_iter().map(Suppression::Function).collect(),
            ..Budget::default()
        };
        let mut files = self.budget.iter().map(|path| inputs::read_budget(path, caller)).collect::<Result<Vec<_>>>()?;
        if files.is_empty() && budget.limits.is_empty() && self.baseline.is_none() {
            files.extend(inputs::project_budget(caller)?);
        }
        for file in files {
            budget.limits.extend(file.limits);
            budget.suppressions.extend(file.suppressions);
            budget.baseline = only_one(budget.baseline, file.baseline, "baseline")?;
            budget.tolerance = only_one(budget.tolerance, file.tolerance, "tolerance")?;
        }
        budget.baseline = self.baseline.or(budget.baseline);
        let typed = Some(self.tolerance.join("+")).filter(|_| !self.tolerance.is_empty());
        ensure!(
            budget.baseline.is_some() || (typed.is_none() && self.compare.is_empty() && !self.update_baseline),
            "--tolerance, --compare and --update-baseline need a baseline; add --baseline FILE"
        );
        let tolerance = typed.as_deref().or(budget.tolerance.as_deref()).unwrap_or(DEFAULT_TOLERANCE);
        let comparisons = if budget.baseline.is_some() { comparisons(&self.compare, tolerance)? } else { Vec::new() };
        let earlier = match &budget.baseline {
            Some(path) if self.update_baseline => Earlier::read_if_any(path, caller)?,
            Some(path) => Some(Earlier::read_usable(path, &comparisons, caller)?),
            None => None,
        };
        let has_none = budget.limits.is_empty() && comparisons.is_empty();
        budget.declared = match may_declare {
            _ if self.declared_limits => Declaring::Needed,
            true if has_none => Declaring::Needed,
            true => Declaring::Likely,
            false => Declaring::Unlikely,
        };
        ensure!(
            !has_none || budget.declared == Declaring::Needed,
            "the gate has no limit; give --max peak_footprint=512MiB, --budget FILE or --baseline FILE, or \
             --declared-limits if the command states its own"
        );
        Ok(Limits { budget, earlier, updates_baseline: self.update_baseline, comparisons })
    }
}

fn only_one<T: PartialEq>(first: Option<T>, second: Option<T>, key: &str) -> Result<Option<T>> {
    ensure!(first.is_none() || second.is_none() || first == second, "two budgets give a {key}; keep one");
    Ok(first.or(second))
}

fn comparisons(typed: &[String], shared_tolerance: &str) -> Result<Vec<Comparison>> {
    let parse = |text: &str| {
        let (metric, own) = text.split_once('=').map_or((text, None), |(metric, own)| (metric, Some(own)));
        let metric = metric.parse()?;
        let tolerance = Tolerance::parse(own.unwrap_or(shared_tolerance), metric)?;
        Ok(Comparison { metric, tolerance, is_default: typed.is_empty(), has_own_tolerance: own.is_some() })
    };
    let defaults = [Metric::PeakFootprint, Metric::GrowthFootprint].map(Metric::name).into_iter();
    typed.iter().map(String::as_str).chain(defaults.filter(|_| typed.is_empty())).map(parse).collect()
}
