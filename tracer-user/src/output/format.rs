//! The files that a result can be written to, and what each needs.

use std::io::{Result, Write};

use crate::output::page::Sources;
use crate::output::{csv, folded, json, massif, page, pprof, svg};
use crate::profile::{Findings, Report, View, recording};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Record,
    Json,
    Html,
    Svg,
    Folded,
    Pprof,
    Massif,
    Csv,
}

impl Format {
    pub fn flag(self) -> &'static str {
        match self {
            Self::Record => "--record",
            Self::Json => "--json",
            Self::Html => "--html",
            Self::Svg => "--svg",
            Self::Folded => "--folded",
            Self::Pprof => "--pprof",
            Self::Massif => "--massif",
            Self::Csv => "--csv",
        }
    }

    pub fn needs_stacks(self) -> bool {
        matches!(self, Self::Svg | Self::Folded | Self::Pprof | Self::Massif)
    }

    /// Why it cannot be made from this result.
    pub fn obstacle(self, found: Findings, view: View) -> Option<String> {
        let (flag, measured) = (self.flag(), &found.report.metrics[&view.metric]);
        if found.profile.is_none() && (self.needs_stacks() || self == Self::Record) {
            Some(format!("{flag} needs a recording, and this is a JSON report; trace with --record"))
        } else if self.needs_stacks() && !found.report.settings.stacks {
            Some(format!("{flag} needs stacks; trace again without --no-stacks"))
        } else if (self.needs_stacks() || self == Self::Html) && found.report.explaining(view.metric) != view.metric {
            Some(format!("{}; trace again, or choose --metric peak_anon", Report::NO_FOOTPRINT_STACKS))
        } else if self.needs_stacks() && measured.value.is_none() {
            let reason = measured.reason.as_deref().unwrap_or_default();
            Some(format!("{flag} needs {}, which was not measured ({reason}); choose another --metric", view.metric))
        } else {
            None
        }
    }

    pub fn write(self, found: Findings, view: View, sources: Sources, out: &mut dyn Write) -> Result<()> {
        let profile = || found.profile.ok_or_else(|| std::io::Error::other("it needs a recording"));
        match self {
            Self::Record => recording::write(profile()?, out),
            Self::Json => json::write(found.report, out),
            Self::Html => page::write(found, view, sources, out),
            Self::Svg => svg::write(profile()?, view, out),
            Self::Folded => folded::write(profile()?, view, out),
            Self::Pprof => pprof::write(profile()?, view, out),
            Self::Massif => massif::write(profile()?, view, out),
            Self::Csv => csv::write(found.report, out),
        }
    }
}
