//! Everything that changed, as `tracer diff` shows it.

use super::{Change, Grouping, MetricChange, PhaseChange, ProcessChange, SiteChange};
use crate::metric::Metric;
use crate::profile::{Blame, Findings, View};

pub struct Diff<'a> {
    pub before: Findings<'a>,
    pub after: Findings<'a>,
    /// The view that people are shown, and that `own_sites` compares.
    pub view: View,
    pub own_sites: Vec<SiteChange>,
    /// For scripts: the metric that `sites` compares.
    pub site_metric: Metric,
    pub metrics: Vec<MetricChange>,
    pub kinds: Vec<(&'static str, Change)>,
    pub sites: Vec<SiteChange>,
    /// By `peak_footprint`.
    pub processes: Vec<ProcessChange>,
    pub phases: Vec<PhaseChange<'a>>,
    /// What makes the runs hard to compare.
    pub warnings: Vec<String>,
}

impl<'a> Diff<'a> {
    pub fn of(before: Findings<'a>, after: Findings<'a>, metric: Option<Metric>, blame: Blame) -> Self {
        let (old, new) = (before.report, after.report);
        let view = View { metric: metric.unwrap_or(old.explaining(new.explaining(Metric::PeakFootprint))), blame };
        let has_moment = old.focus.is_some() || new.focus.is_some();
        let site_metric = metric.unwrap_or(if has_moment { Metric::PeakFootprint } else { Metric::PeakAnon });
        let sites = super::sites(before, after, View { metric: site_metric, blame }, Grouping::InnerFrames);
        let own_sites = super::sites(before, after, view, Grouping::OwnLine);
        let other_blame = |run: &Findings| run.profile.is_none() && run.report.settings.blame != view.blame;
        let doubts = [
            (old.backend != new.backend, "the runs were traced with different backends"),
            (old.settings.heap != new.settings.heap, "only one run traced the heap, so their sites differ in kind"),
            (old.exit != new.exit, "the runs ended differently"),
            (
                metric.is_none() && !view.metric.is_footprint(),
                "an earlier tracer wrote one of the files, which has no stacks for the footprint",
            ),
            (
                [old, new].iter().any(|report| !report.top_sites.contains_key(&view.metric)),
                "sites were not compared, because a run has no stacks for that metric",
            ),
            (
                view.metric.is_resident() && [before, after].iter().any(other_blame),
                "a JSON report has its sites under another --blame; compare recordings instead",
            ),
            (
                sites.iter().chain(&own_sites).any(|site| !site.exact),
                "a JSON report lists only its largest sites, and the others count as 0; recordings have them all",
            ),
        ];
        Self {
            before,
            after,
            view,
            own_sites,
            site_metric,
            metrics: super::metrics(old, new),
            kinds: super::kinds(old, new, Metric::PeakFootprint),
            sites,
            processes: if has_moment { Vec::new() } else { super::processes(old, new, Metric::PeakFootprint) },
            phases: super::phases(old, new),
            warnings: doubts.into_iter().filter(|(holds, _)| *holds).map(|(_, doubt)| doubt.to_owned()).collect(),
        }
    }
}
