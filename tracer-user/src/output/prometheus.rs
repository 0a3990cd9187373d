//! The present state as OpenMetrics text. Every label has a bounded number of values in one scrape.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::text::{printable, shorten, without_build_id};
use crate::metric::{Metric, Quality};
use crate::profile::{Leak, Report};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const MOST_PROGRAMS: usize = 20;
const MOST_LEAKS: usize = 10;
const LABEL_LETTERS: usize = 200;
const SECOND_NS: u64 = 1_000_000_000;

type Labels = Vec<(&'static str, String)>;

/// The library writes a value as it is.
fn label(name: &'static str, value: &str) -> (&'static str, String) {
    (name, shorten(&printable(value), LABEL_LETTERS).replace('\\', r"\\").replace('"', "\\\""))
}

struct Exposition(Registry);

impl Exposition {
    /// Of series with the same labels, the first counts.
    fn gauges(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (Labels, u64)>) {
        let family = Family::<Labels, Gauge>::default();
        for (labels, value) in Vec::from_iter(series).into_iter().rev() {
            family.get_or_create(&labels).set(value as i64);
        }
        self.0.register(name, help, family);
    }

    /// What was not measured is left out.
    fn gauge(&mut self, name: &str, help: &str, value: Option<u64>) {
        if let Some(value) = value {
            let gauge: Gauge = Gauge::default();
            gauge.set(value as i64);
            self.0.register(name, help, gauge);
        }
    }

    fn counter(&mut self, name: &str, help: &str, value: Option<u64>) {
        if let Some(value) = value {
            self.0.register(name, help, ConstCounter::new(value));
        }
    }

    fn levels(&mut self, report: &Report) {
        let now = report.at_end;
        let kinds = [
            ("anon", now.anon_bytes),
            ("swap", now.swap_bytes),
            ("shmem", now.shmem_bytes),
            ("hugetlb", now.hugetlb_bytes),
            ("page_tables", now.page_table_bytes),
            ("locked", now.locked_bytes),
            ("kernel", now.kernel_bytes),
            ("file", now.file_bytes),
        ];
        self.gauge(
            "footprint_bytes",
            "What the kernel cannot take back without swap",
            report.value(Metric::EndFootprint),
        );
        let kinds = kinds.map(|(kind, bytes)| (vec![label("kind", kind)], bytes));
        self.gauges("memory_bytes", "Memory by kind; all but file add up to the footprint", kinds);
        let heap = report.value(Metric::EndHeap).filter(|_| report.probes.removed_at_ns.is_none());
        self.gauge("heap_bytes", "Requested from the allocator since the attach, and not freed", heap);
        let peaks = report.metrics.iter().filter(|(metric, _)| metric.is_peak());
        let peaks = peaks.filter_map(|(metric, it)| Some((vec![label("metric", metric.name())], it.value?)));
        self.gauges("peak_bytes", "The highest level since the attach", peaks);
        self.counter("heap_allocations", "Allocation calls", report.value(Metric::HeapAllocations));
        self.counter("heap_allocated_bytes", "What allocation calls asked for", report.value(Metric::HeapAllocated));
    }

    fn health(&mut self, report: &Report) {
        let exact = report.metrics.iter();
        let exact =
            exact.map(|(metric, it)| (vec![label("metric", metric.name())], (it.quality == Quality::Exact).into()));
        self.gauges("exact", "1 if the metric of this name is exact, else 0", exact);
        self.counter("lost_events", "Events that the kernel had to drop", Some(report.lost_events));
        self.counter("oom_kills", "Processes that the OOM killer ended", Some(report.oom_kill_count()));
    }

    fn cgroup(&mut self, report: &Report) {
        self.counter(
            "starts",
            "Times that the cgroup has begun to have processes",
            report.starts.last().map(|it| it.number),
        );
        let Some(cgroup) = &report.cgroup else { return };
        self.gauge("cgroup_limit_bytes", "The memory limit of the cgroup", cgroup.limit_bytes);
        self.gauge("cgroup_working_set_bytes", "The usage without inactive page cache", cgroup.working_set_bytes);
        let parts = cgroup.parts.named().map(|(part, bytes)| (vec![label("part", part)], bytes));
        self.gauges("cgroup_usage_bytes", "What the cgroup is charged for, by part", parts);
    }

    fn programs(&mut self, report: &Report) {
        let mut programs = BTreeMap::<_, (u64, u64)>::new();
        for process in report.processes.iter().filter(|process| process.end_ns.is_none()) {
            let (count, bytes) = programs.entry(label("program", process.name())).or_default();
            (*count, *bytes) = (*count + 1, *bytes + process.value(Metric::EndFootprint).unwrap_or(0));
        }
        let mut programs = Vec::from_iter(programs);
        programs.sort_by_key(|&(_, (_, bytes))| Reverse(bytes));
        let rest = programs.split_off(programs.len().min(MOST_PROGRAMS)).into_iter().map(|(_, figures)| figures);
        let rest = rest.reduce(|sum, figures| (sum.0 + figures.0, sum.1 + figures.1));
        programs.extend(rest.map(|figures| (label("program", "[other]"), figures)));
        let counts = programs.iter().map(|(program, (count, _))| (vec![program.clone()], *count));
        self.gauges("processes", "Running processes", counts);
        let sizes = programs.into_iter().map(|(program, (_, bytes))| (vec![program], bytes));
        self.gauges("program_footprint_bytes", "Summed over processes, so shared pages count for each", sizes);
    }

    fn leaks(&mut self, report: &Report) {
        let site = |leak: &Leak| Vec::from_iter(leak.frames.iter().map(|frame| without_build_id(frame))).join(" ← ");
        let series = |value: fn(&Leak) -> u64| {
            let labels = |leak: &Leak| vec![label("program", &leak.program), label("site", &site(leak))];
            report.leaks.iter().take(MOST_LEAKS).map(move |leak| (labels(leak), value(leak)))
        };
        self.gauge("leaks", "Sites that keep growing", report.settings.stacks.then_some(report.leaks.len() as u64));
        self.gauges("leak_bytes_per_second", "How fast the site grows", series(|leak| leak.growth.bytes_per_second));
        self.gauges(
            "leak_age_seconds",
            "For how long the site has grown",
            series(|leak| leak.growth.age_ns / SECOND_NS),
        );
        self.gauges("leak_live_bytes", "What the site holds", series(|leak| leak.live_bytes));
    }
}

pub fn render(report: &Report) -> String {
    let mut exposition = Exposition(Registry::with_prefix("tracer"));
    exposition.levels(report);
    exposition.health(report);
    exposition.cgroup(report);
    exposition.programs(report);
    exposition.leaks(report);
    let mut text = String::new();
    encode(&mut text, &exposition.0).expect("a string takes any text");
    text
}
