//! The summary for a terminal: what the job needs first, then what holds it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::chart;
use super::text::{command_line, ending, printable, shorten, table};
use crate::metric::{Metric, Quality, count, duration, size};
use crate::profile::{Blame, Composition, Findings, Process, Report, StartedBy, TopSite};

const TOP: usize = 5;
const NAME_LETTERS: usize = 72;

pub fn render(Findings { report, profile }: Findings, columns: Option<usize>) -> String {
    let sections = [
        heading(report),
        totals(report),
        profile.map(|profile| chart::render(profile, columns)).unwrap_or_default(),
        sites(report),
        processes(report),
        shared_files(report),
        mappings(report),
        remarks(report),
    ];
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}

fn heading(report: &Report) -> String {
    let time = |metric| duration(report.value(metric).unwrap_or(0));
    let limit =
        report.settings.memory_limit_bytes.map_or(String::new(), |bytes| format!(" under a limit of {}", size(bytes)));
    let command = printable(&shorten(&command_line(&report.command), NAME_LETTERS));
    format!(
        "tracer: {command} {} after {} ({} of CPU){limit}\n",
        ending(report.exit),
        time(Metric::WallTime),
        time(Metric::CpuTime)
    )
}

fn percent(part: u64, whole: u64) -> String {
    let percent = part as f64 * 100.0 / whole.max(1) as f64;
    if (0.0..0.1).contains(&percent) && part > 0 { "under 0.1%".to_owned() } else { format!("{percent:.1}%") }
}

/// `1.0 MiB anonymous + 2.0 MiB shared`
fn sum(parts: &[(u64, &str)]) -> String {
    let present = parts.iter().filter(|(bytes, _)| *bytes > 0);
    present.map(|(bytes, name)| format!("{} {name}", size(*bytes))).collect::<Vec<_>>().join(" + ")
}

fn totals(report: &Report) -> String {
    let value = |metric| report.value(metric).unwrap_or(0);
    let text = |metric| report.metrics[&metric].text();
    let row = |title: &str, metric: Metric, note: String| [title.to_owned(), text(metric), metric.to_string(), note];
    let more = |note: String| [String::new(), String::new(), String::new(), note];
    let at = |metric| duration(report.metrics[&metric].at_ns.unwrap_or(0));
    let parts = |metric| report.at_peak.get(&metric).copied().unwrap_or_default();
    let (need, resident): (Composition, Composition) = (parts(Metric::PeakFootprint), parts(Metric::PeakRss));
    let machine = report.system.memory_total_bytes;
    let share = percent(value(Metric::PeakFootprint), machine);
    let mut rows = vec![
        row(
            "Needs",
            Metric::PeakFootprint,
            format!("at {}; {share} of this machine's {}", at(Metric::PeakFootprint), size(machine)),
        ),
        more(sum(&[
            (need.anon_bytes, "anonymous"),
            (need.swap_bytes, "swapped"),
            (need.shmem_bytes, "shared"),
            (need.hugetlb_bytes, "hugetlb"),
            (need.page_table_bytes, "page tables"),
        ])),
        row("Safe limit", Metric::SuggestedLimit, "for a container without swap".to_owned()),
        row(
            "Anonymous",
            Metric::PeakAnon,
            format!(
                "touched; reserved: {} of anonymous mappings, {} in all",
                text(Metric::PeakVirtualAnon),
                text(Metric::PeakVirtual)
            ),
        ),
        row("File-backed", Metric::PeakFile, "the kernel can reclaim it, so it is not needed".to_owned()),
    ];
    let rare = [("Shared", Metric::PeakShmem, "mapped, summed over processes"), ("Swapped", Metric::PeakSwap, "")];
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
        (resident.anon_bytes, "anonymous"),
        (resident.file_bytes, "file-backed"),
        (resident.shmem_bytes, "shared"),
    ]);
    rows.push(row("Resident", Metric::PeakRss, format!("as top counts it: {resident}")));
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

fn sites(report: &Report) -> String {
    let (Some(sites), Some(total)) = (report.top_sites.get(&Metric::PeakAnon), report.value(Metric::PeakAnon)) else {
        return String::new();
    };
    let several_programs = report.processes.iter().any(|process| process.name() != report.processes[0].name());
    let by_allocation = report.settings.blame == Blame::Allocation;
    let mut rows = vec![
        ["resident", if by_allocation { "requested" } else { "" }, "site, innermost call first"].map(String::from),
    ];
    for site in sites.iter().take(TOP).filter(|site| site.value >= total / 200) {
        let mut lines = site_lines(site, several_programs).into_iter();
        rows.push([
            size(site.value),
            site.requested_bytes.map(size).unwrap_or_default(),
            lines.next().unwrap_or_default(),
        ]);
        rows.extend(lines.map(|line| [String::new(), String::new(), line]));
    }
    let title = match report.settings.blame {
        Blame::Allocation => "What holds the anonymous memory at its peak",
        Blame::Touch => "What first touched the anonymous memory at its peak (sampled; not always what holds it)",
    };
    format!("{title}\n{}", table(">><", &rows))
}

/// The innermost frame, and below it as many callers as fit on a line.
fn site_lines(site: &TopSite, with_program: bool) -> Vec<String> {
    // A build id is for tools.
    let brief = |frame: &String| {
        shorten(
            frame.split_once(" [").filter(|(place, _)| place.contains("+0x")).map_or(frame, |(place, _)| place),
            NAME_LETTERS,
        )
    };
    let mut frames = site.frames.iter().map(brief);
    let program = if with_program { format!("{}: ", site.program) } else { String::new() };
    let first = program + &frames.next().unwrap_or_default();
    let mut callers = String::new();
    for frame in frames {
        if !callers.is_empty() && callers.len() + frame.len() > NAME_LETTERS {
            break;
        }
        callers += &format!(" ← {frame}");
    }
    [first, callers].into_iter().filter(|line| !line.is_empty()).collect()
}

fn processes(report: &Report) -> String {
    let mut ranked: Vec<&Process> =
        report.processes.iter().filter(|process| process.started_by != StartedBy::Vfork).collect();
    if ranked.len() < 2 {
        return String::new();
    }
    ranked.sort_by_key(|process| Reverse(process.own_peak_bytes().max(process.share_at_peak_bytes.unwrap_or(0))));
    // Whatever made up much of the tree's peak is shown, however it ranks alone.
    let notable = report.value(Metric::PeakFootprint).unwrap_or(0) / 10;
    let shown =
        ranked.iter().enumerate().filter(|(rank, process)| *rank < TOP || process.share_at_peak_bytes > Some(notable));
    let mut rows = vec![["own peak", "at job's peak", "wall", "CPU", "pid", "program"].map(String::from)];
    for (_, process) in shown {
        let time = |metric| duration(process.value(metric).unwrap_or(0));
        let share = process.share_at_peak_bytes.map_or("-".to_owned(), size);
        let peak = process.metrics[&Metric::PeakFootprint].text();
        rows.push([
            peak,
            share,
            time(Metric::WallTime),
            time(Metric::CpuTime),
            process.pid.to_string(),
            process.label.clone(),
        ]);
    }
    let together = ranked.iter().filter(|process| process.share_at_peak_bytes.is_some()).count();
    let title = format!("The largest of {} processes; {together} ran at the job's peak", count(ranked.len() as u64));
    format!("{title}\n{}", table(">>>>><", &rows))
}

fn shared_files(report: &Report) -> String {
    let row = |file: &crate::profile::SharedFile| {
        let writer = file.writer_id.map(|id| &report.processes[id as usize]);
        let writer =
            writer.map_or(String::new(), |process| format!("written by {} (pid {})", process.label, process.pid));
        [size(file.bytes), shorten(&file.path, NAME_LETTERS), writer]
    };
    let rows: Vec<_> = report.shared_files.iter().take(TOP).map(row).collect();
    if rows.is_empty() { String::new() } else { format!("Files in memory at the peak\n{}", table("><<", &rows)) }
}

fn mappings(report: &Report) -> String {
    let mut rows = vec![["resident", "mapped", "name"].map(String::from)];
    for mapping in report.mappings.iter().take(TOP) {
        rows.push([
            size(mapping.peak_resident_bytes),
            size(mapping.peak_mapped_bytes),
            shorten(&mapping.name, NAME_LETTERS),
        ]);
    }
    if rows.len() == 1 {
        String::new()
    } else {
        format!("The largest mappings, each at its own peak\n{}", table(">><", &rows))
    }
}

/// Why figures are marked, and the warnings.
fn remarks(report: &Report) -> String {
    let mut doubts = BTreeMap::<_, Vec<&str>>::new();
    for (metric, measured) in &report.metrics {
        let always_approximate = matches!(metric, Metric::SuggestedLimit | Metric::CpuTime);
        if matches!(measured.quality, Quality::Approximate | Quality::Incomplete) && !always_approximate {
            doubts
                .entry((measured.quality, measured.reason.as_deref().unwrap_or_default()))
                .or_default()
                .push(metric.name());
        }
    }
    let doubts = doubts
        .into_iter()
        .map(|((quality, reason), metrics)| format!("{} ({}): {reason}.", quality.name(), metrics.join(", ")));
    doubts
        .chain(report.warnings.iter().map(|warning| format!("warning: {warning}")))
        .map(|line| printable(&line) + "\n")
        .collect()
}
