//! What the gate needs of a baseline. The short form of the file holds just this, and so no arguments.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::analysis::diff::stable_name;
use crate::metric::{Metric, Quality};
use crate::profile::{Backend, Leaf, Report, Settings, TopSite, base_name, phase, program_name};

const MOST_FUNCTIONS: usize = 12;

#[derive(Clone, Debug, PartialEq)]
pub struct Brief {
    pub program: String,
    /// Of its arguments. It is too short to give any of them away.
    pub digest: String,
    pub conditions: Conditions,
    pub metrics: BTreeMap<Metric, u64>,
    /// The largest at the footprint's peak, by [`function_of`].
    pub functions: BTreeMap<String, u64>,
    /// For each metric, the most that each phase had.
    pub phases: BTreeMap<Metric, BTreeMap<String, u64>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Conditions {
    pub backend: Backend,
    pub architecture: String,
    /// Runners get a new patch level every few weeks, and that does not change how memory is counted, so it is left out.
    pub kernel: String,
    pub page_size_bytes: u64,
    pub cpus: u32,
    pub settings: Settings,
}

impl Brief {
    pub fn of(report: &Report, metrics: impl Iterator<Item = Metric>) -> Self {
        let (system, (of_phases, of_tree)) =
            (&report.system, metrics.partition::<Vec<_>, _>(|it| it.is_only_of_phases()));
        // Options and folders change while the job stays the same.
        let words = report.command.iter().skip(1).filter(|word| !word.starts_with('-')).map(|word| base_name(word));
        let mut brief = Self {
            program: program_name(&report.command, "").to_owned(),
            digest: format!("{:04x}", crc32fast::hash(Vec::from_iter(words).join("\0").as_bytes()) as u16),
            conditions: Conditions {
                backend: report.backend,
                architecture: system.architecture.clone(),
                kernel: Vec::from_iter(system.kernel.split(['.', '-']).take(2)).join("."),
                page_size_bytes: system.page_size_bytes,
                cpus: system.cpus,
                settings: report.settings,
            },
            metrics: of_tree.into_iter().map(|metric| (metric, report.value(metric).unwrap_or(0))).collect(),
            functions: functions(report)
                .into_iter()
                .take(MOST_FUNCTIONS)
                .map(|(name, _, bytes)| (name, bytes))
                .collect(),
            phases: of_phases.into_iter().map(|metric| (metric, BTreeMap::new())).collect(),
        };
        brief.take_phases(report);
        brief
    }

    /// Raises each phase to what it had in this run. A lower bound would fail runs that have not grown.
    pub fn take_phases(&mut self, report: &Report) {
        for (name, runs) in phase::by_name(&report.phases) {
            for (metric, figures) in &mut self.phases {
                let measured = &phase::largest(&runs, *metric).metrics[metric];
                if let Some(bytes) = measured.value.filter(|_| measured.quality < Quality::Incomplete) {
                    figures.entry(name.to_owned()).and_modify(|most| *most = bytes.max(*most)).or_insert(bytes);
                }
            }
        }
    }
}

/// `program: function`, and the kind of memory unless it is plain. It has no line, and no name of a file in memory.
fn function_of(site: &TopSite) -> String {
    let leaf = site.frames.first().and_then(|frame| Leaf::parse(frame));
    let code = site.own.as_ref().and_then(|own| own.frames.first()).or(site.frames.get(leaf.iter().len()));
    let words = code.map(|frame| stable_name(frame).into_owned()).into_iter();
    let words = words.chain(leaf.map(|leaf| leaf.frame(None).name.to_string()));
    format!("{}: {}", site.program, Vec::from_iter(words).join(" "))
}

/// The footprint's rows by function, largest first, each with its largest row.
pub fn functions(report: &Report) -> Vec<(String, &TopSite, u64)> {
    let mut sums = BTreeMap::<_, (&TopSite, u64)>::new();
    for site in report.own_sites.get(&Metric::PeakFootprint).into_iter().flatten() {
        sums.entry(function_of(site)).or_insert((site, 0)).1 += site.value;
    }
    let mut functions = Vec::from_iter(sums.into_iter().map(|(name, (site, bytes))| (name, site, bytes)));
    functions.sort_by_key(|&(.., bytes)| Reverse(bytes));
    functions
}
