//! `--update-baseline`

use anyhow::{Result, bail};

use super::inputs::Earlier;
use super::limits::Limits;
use crate::analysis::gate::{Baseline, Brief};
use crate::host::caller::Caller;
use crate::metric::count;
use crate::output::console::{BadUsage, say};
use crate::output::destination::Destination;
use crate::output::json;
use crate::output::text::printable;
use crate::profile::{Findings, Stored, recording};

/// A baseline keeps its form. A new one is short if its name ends in `.toml`, and else a JSON report.
#[derive(PartialEq)]
enum Form {
    Report,
    Recording,
    Short,
}

pub struct BaselineFile {
    file: Destination,
    form: Form,
}

impl BaselineFile {
    pub fn open(limits: &Limits, stored_runs: &[Stored], caller: &Caller) -> Result<Option<Self>> {
        let Some(path) = limits.budget.baseline.as_ref().filter(|_| limits.updates_baseline) else { return Ok(None) };
        let form = match &limits.earlier {
            Some(Earlier::Whole(Stored::Recording(_))) => Form::Recording,
            Some(Earlier::Short(_)) => Form::Short,
            None if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("toml")) => Form::Short,
            _ => Form::Report,
        };
        if form == Form::Recording && stored_runs.iter().any(|run| run.profile().is_none()) {
            bail!(BadUsage(format!("{} is a recording, so --from needs one too", path.display())));
        }
        Ok(Some(Self { file: Destination::open(path, caller)?, form }))
    }

    /// What the file will say. In the short form, each phase has the most that it had in any of the `runs`.
    pub fn baseline<'a>(&self, typical: Findings<'a>, runs: &[Findings], limits: &'a Limits) -> Baseline<'a> {
        let mut whole = Baseline::of_run(typical, &limits.comparisons);
        if self.form != Form::Short {
            return whole;
        }
        runs.iter().for_each(|run| whole.brief.take_phases(run.report));
        let old = limits.baseline().map(|old| old.brief);
        Baseline::of_brief(whole.brief.rounded(old.as_ref(), &limits.comparisons), &limits.comparisons)
    }

    pub fn write(self, run: Findings, new: &Brief, limits: &Limits) -> Result<()> {
        let name = printable(&self.file.path.display().to_string());
        let mut contents = Vec::new();
        match (self.form, run.profile) {
            (Form::Short, _) => contents = new.to_toml().into(),
            (Form::Recording, Some(profile)) => recording::write(profile, &mut contents)?,
            _ => json::write(run.report, &mut contents)?,
        }
        self.file.write(|out| out.write_all(&contents))?;
        let old = limits.baseline().map(|old| old.brief.metrics).unwrap_or_default();
        let figures = new.metrics.iter().map(|(metric, &value)| {
            let old = old.get(metric).map(|&old| format!("{} → ", metric.unit().format(old)));
            format!("{metric} {}{}", old.unwrap_or_default(), metric.unit().format(value))
        });
        let phases = new.phases.values().map(|figures| figures.len() as u64).max().filter(|&phases| phases > 0);
        let figures = figures.chain(phases.map(|phases| format!("phases {}", count(phases))));
        say(&format!("tracer: wrote the baseline {name}: {}\n", Vec::from_iter(figures).join(", ")));
        Ok(())
    }
}
