//! The words for a service, which the summary, the page and the live view share: its cgroup, its kills and its leaks.

use super::site_name::SiteName;
use super::text::{age, ending, percent, sum};
use crate::metric::{count, size};
use crate::profile::{Cgroup, Leak, OomKill, Report, Start, TopSite};

/// `was still running`
pub fn outcome(report: &Report) -> String {
    if let Some(kill) = report.own_kill() {
        return format!("lost {} to the OOM killer", report.processes[kill.process_id as usize].with_pid());
    }
    match report.starts.last() {
        Some(Start { end_ns: Some(_), .. }) => "was empty".to_owned(),
        None if report.processes.is_empty() => "was empty".to_owned(),
        _ => ending(report.exit),
    }
}

/// `exited with status 0`
pub fn start_outcome(start: &Start) -> String {
    match (start.exit.filter(|_| start.end_ns.is_some()), start.oom_kills) {
        (Some(exit), 1) if exit.oom_killed => "was ended by the OOM killer".to_owned(),
        (Some(exit), 0) if exit.shell_status().is_none() => "ended while events were being lost".to_owned(),
        (exit, 0) => ending(exit.unwrap_or_default()),
        (exit, kills) => format!("{}; OOM kills: {kills}", ending(exit.unwrap_or_default())),
    }
}

/// `~` marks an estimate.
fn figure(cgroup: &Cgroup, bytes: u64) -> String {
    format!("{}{}", if cgroup.is_estimate { "~" } else { "" }, size(bytes))
}

pub fn usage(cgroup: &Cgroup) -> String {
    figure(cgroup, cgroup.usage_bytes)
}

/// What `docker stats` and `kubectl top` show, and its parts.
pub fn working_set(cgroup: &Cgroup) -> Option<[String; 2]> {
    let parts = sum(&cgroup.working_set_parts()?.named()).replace("page_cache", "recently used page cache");
    Some([figure(cgroup, cgroup.working_set_bytes?), parts.replace('_', " ")])
}

/// `60.0 MiB footprint + 2.0 MiB page cache`
pub fn usage_parts(cgroup: &Cgroup) -> String {
    sum(&cgroup.parts.named()).replace('_', " ")
}

/// How close it came.
pub fn closeness(cgroup: &Cgroup, limit_bytes: u64) -> String {
    let [needed, used] = [cgroup.peak_needed_bytes, cgroup.peak_usage_bytes].map(|bytes| percent(bytes, limit_bytes));
    format!("the need came to {needed} of it, and the usage, with cache, to at least {used}")
}

pub fn site(site: &TopSite, frames: usize, letters: usize) -> String {
    format!("{} {}", size(site.value), SiteName::of(&site.frames, site.own.as_ref()).line(frames, letters))
}

/// One line on a kill: who died, under which limit, what held most, and what had grown most.
pub fn post_mortem(report: &Report, kill: &OomKill) -> String {
    let victim = report.processes[kill.process_id as usize].with_pid();
    let (held, grown) = kill.post_mortem.as_ref().map_or((None, None), |it| (it.held.first(), it.grown.first()));
    let is_own = report.own_kill().is_some_and(|own| own.at_ns == kill.at_ns);
    let files = report.cgroup.as_ref().map(|it| it.parts.earlier_memory_files).filter(|&bytes| is_own && bytes > 0);
    let parts = [
        kill.footprint_bytes.map(|bytes| format!(" at a footprint of {}", size(bytes))),
        files.map(|bytes| format!(" and {} in older memory files", size(bytes))),
        kill.limit_bytes.map(|bytes| format!(", under a limit of {}", size(bytes))),
        held.map(|it| format!("; largest: {}", site(it, 2, 50))),
        grown.map(|it| format!("; grown most: +{}", site(it, 2, 50))),
    ];
    victim + &String::from_iter(parts.into_iter().flatten())
}

/// What tells a leak from a cache, a line for each kind of evidence.
pub fn evidence(leak: &Leak) -> Vec<String> {
    let known = &leak.evidence;
    let ages = known.blocks.and_then(|blocks| blocks.median_age_ns.zip(blocks.oldest_age_ns));
    let facts = [
        known.blocks.map(|it| {
            format!("live blocks: {}, with {} of {} freed", count(it.live), count(it.frees), count(it.allocations))
        }),
        ages.map(|(median, oldest)| format!("median age {}, oldest {}", age(median), age(oldest))),
        known.thread.as_ref().map(|name| format!("thread {name}")),
    ];
    let facts = Some(Vec::from_iter(facts.into_iter().flatten()).join("; ")).filter(|line| !line.is_empty());
    let ended = leak.growth.grown_bytes.checked_div(known.ended_processes).map(|each| match known.ended_processes {
        1 => format!("it grew by {} in a process, until that ended", size(each)),
        many => format!("it grew by about {} in each of {} processes, until they ended", size(each), count(many)),
    });
    let freed = known
        .was_freed_at_ends(&leak.growth)
        .then(|| "each freed it as it ended, which Python does to a leak too".to_owned());
    let pins = leak.pinned_by.iter().take(2).map(|pin| format!("pinned by live blocks: {}", site(pin, 2, 40)));
    ended.into_iter().chain(freed).chain(facts).chain(pins).collect()
}
