//! The summary's first table: what the job needs, and what that consists of.

use crate::metric::{Metric, count, duration, size};
use crate::output::service;
use crate::output::text::{percent, sum, table};
use crate::profile::{Composition, Mode, Report, worst_case};

/// Mapped files are worth a line from this size on, since other tools count them as use.
const NOTABLE_FILE_BYTES: u64 = 16 << 20;

pub fn render(report: &Report, details: bool) -> String {
    let value = |metric| report.value(metric).unwrap_or(0);
    let text = |metric| report.metrics[&metric].text();
    let row = |title: &str, metric: Metric, note: String| [title.to_owned(), text(metric), metric.to_string(), note];
    let more = |note: String| [String::new(), String::new(), String::new(), note];
    let at = |metric| duration(report.metrics[&metric].at_ns.unwrap_or(0));
    let parts = |metric| report.at_peak.get(&metric).copied().unwrap_or_default();
    let (need, resident): (Composition, Composition) = (parts(Metric::PeakFootprint), parts(Metric::PeakRss));
    // The peak may have come under another limit.
    let limit = report.cgroup.as_ref().filter(|it| it.peak_needed_bytes >= value(Metric::PeakFootprint));
    let limit = limit.and_then(|cgroup| cgroup.limit_bytes);
    let (whose, room) = limit.map_or(("this machine's", report.system.memory_total_bytes), |it| ("its cgroup's", it));
    let share = percent(value(Metric::PeakFootprint), room);
    let needs = if report.exit.oom_killed { "Needs at least" } else { "Needs" };
    let mut rows = vec![
        row(
            needs,
            Metric::PeakFootprint,
            format!("at {}; {share} of {whose} {}", at(Metric::PeakFootprint), size(room)),
        ),
        more(sum(&report.footprint_parts(Metric::PeakFootprint))),
    ];
    if let Some(bytes) = report.need_with_earlier_files() {
        let note = format!("its cgroup also holds memory files from before the trace; {}", percent(bytes, room));
        rows.push(["With older files".to_owned(), format!("~{}", size(bytes)), String::new(), note]);
    }
    rows.push(match report.why_no_safe_limit() {
        Some(reason) => ["Safe limit", "unknown", Metric::SuggestedLimit.name(), reason].map(String::from),
        None => row("Safe limit", Metric::SuggestedLimit, "for a container without swap".to_owned()),
    });
    if report.settings.mode == Mode::Run && report.why_no_safe_limit().is_none() {
        rows.extend(report.exit.doubt().map(|doubt| more(format!("but {doubt}"))));
    }
    if let Some(worst) = worst_case(report, report.system.cpus.into()) {
        let note = format!("if its {} largest steps ran at once", worst.steps);
        rows.push([format!("Worst at -j{}", worst.jobs), format!("~{}", size(worst.bytes)), String::new(), note]);
    }
    if report.trigger.is_some() || report.settings.mode == Mode::Attach {
        let title = if report.trigger.is_some() { "At this moment" } else { "At the end" };
        rows.push(row(title, Metric::EndFootprint, sum(&report.footprint_parts(Metric::EndFootprint))));
    }
    if let Some(cgroup) = &report.cgroup {
        rows.push(["Cgroup's usage".to_owned(), service::usage(cgroup), String::new(), service::usage_parts(cgroup)]);
        if let Some([figure, parts]) = service::working_set(cgroup) {
            let note = "as docker stats and kubectl top show it".to_owned();
            rows.extend([["Working set".to_owned(), figure, String::new(), note], more(parts)]);
        }
        let close =
            |bytes| ["Cgroup's limit".to_owned(), size(bytes), String::new(), service::closeness(cgroup, bytes)];
        rows.extend(cgroup.limit_bytes.map(close));
    }
    if details || value(Metric::PeakFile) >= NOTABLE_FILE_BYTES {
        let note = if value(Metric::PeakLocked) > 0 || value(Metric::PeakKernel) >= NOTABLE_FILE_BYTES {
            "needed only where it is locked, or is a ring of the kernel's"
        } else {
            "the kernel can reclaim it, so it is not needed"
        };
        let anonymous = if value(Metric::PeakAnon) > need.anon_bytes && report.processes_with_memory().count() > 1 {
            "summed over processes, which share pages"
        } else {
            "heaps, stacks, and private copies of file pages"
        };
        rows.push(row("Anonymous", Metric::PeakAnon, anonymous.to_owned()));
        rows.push(row("File-backed", Metric::PeakFile, note.to_owned()));
    }
    if !details {
        return table("<><<", &rows);
    }
    let rare = [
        ("Shared", Metric::PeakShmem, "mapped, summed over processes"),
        ("Swapped", Metric::PeakSwap, ""),
        ("Locked", Metric::PeakLocked, "pages of files"),
        ("Kernel", Metric::PeakKernel, "pipes, sockets, rings, and inodes on tmpfs"),
    ];
    rows.extend(
        rare.iter()
            .filter(|(_, metric, _)| value(*metric) > 0)
            .map(|&(title, metric, note)| row(title, metric, note.to_owned())),
    );
    if need.hugetlb_bytes > 0 {
        rows.push([
            "Huge pages".to_owned(),
            size(need.hugetlb_bytes),
            String::new(),
            "hugetlb, which RSS leaves out".to_owned(),
        ]);
    }
    let resident = sum(&[
        ("anonymous", resident.anon_bytes),
        ("file-backed", resident.file_bytes),
        ("shared", resident.shmem_bytes),
    ]);
    rows.push(row("Resident", Metric::PeakRss, format!("as top counts it: {resident}")));
    // `peak_anon` can be above `peak_virtual_anon`, since a library's written data lies in a mapping of its file.
    let fileless = text(Metric::PeakVirtualAnon);
    rows.push(row("Reserved", Metric::PeakVirtual, format!("touched or not; {fileless} is usable and maps no file")));
    if report.value(Metric::PeakHeap).is_none() {
        rows.push(row(
            "Heap",
            Metric::PeakHeap,
            report.metrics[&Metric::PeakHeap].reason.as_deref().unwrap_or_default().to_owned(),
        ));
    } else {
        let per_second =
            |metric| (u128::from(value(metric)) * 1_000_000_000 / u128::from(value(Metric::WallTime).max(1))) as u64;
        let (calls, bytes) = (count(per_second(Metric::HeapAllocations)), size(per_second(Metric::HeapAllocated)));
        let temporary = percent(value(Metric::HeapTemporary), value(Metric::HeapAllocations));
        rows.push(row(
            "Heap",
            Metric::PeakHeap,
            format!("requested from malloc; {} unfreed at the end", text(Metric::HeapUnfreed)),
        ));
        let allocated = text(Metric::HeapAllocated);
        rows.push(row(
            "Allocations",
            Metric::HeapAllocations,
            format!("{calls}/s, {temporary} temporary; {allocated} in all, {bytes}/s"),
        ));
    }
    table("<><<", &rows)
}
