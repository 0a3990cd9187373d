//! Finding out what works here, by trying each feature on a child of tracer's own.

mod checkup;
mod obstacles;
mod test_child;
pub mod text;

use std::time::Duration;

use anyhow::{Result, bail, ensure};

pub use self::checkup::Reach;
use self::checkup::{Checkup, Feature, Obstacle, State};
pub use self::test_child::Role;
use crate::capture::{BackendChoice, Options, ebpf};
use crate::fit::Outcome;
use crate::fit::trial;
use crate::metric::{Measurement, Metric, Quality};
use crate::profile::Report;
use crate::session::run;

/// So far above the test child's needs that the kernel logs no OOM kill.
const TRIAL_LIMIT_BYTES: u64 = 256 << 20;
const TRIAL_PATIENCE: Duration = Duration::from_secs(60);

pub fn examine() -> Checkup {
    let mut states = examine_ebpf();
    states.extend([
        (Feature::PtraceChildren, state(test_child::seize(Role::Child), || obstacles::to_ptrace(Role::Child))),
        (Feature::PtraceOthers, state(test_child::seize(Role::Orphan), || obstacles::to_ptrace(Role::Orphan))),
        (Feature::MemoryLimits, state(limit(), Vec::new)),
        (Feature::HostProcesses, obstacles::to_host_processes().map_or(State::Works, |one| State::Blocked(vec![one]))),
    ]);
    Checkup(states)
}

/// Causes are looked for only after a failure. If none is known, the error stands in.
fn state(attempt: Result<()>, causes: impl FnOnce() -> Vec<Obstacle>) -> State {
    let Err(error) = attempt else { return State::Works };
    log::debug!("{error:#}");
    let known = causes();
    State::Blocked(if known.is_empty() { vec![Obstacle { cause: format!("{error:#}"), fix: None }] } else { known })
}

fn examine_ebpf() -> Vec<(Feature, State)> {
    let (report, heap) = match trace(true) {
        Ok(report) => {
            let heap = check_heap(&report);
            (Ok(report), heap)
        }
        Err(error) => (trace(false), Err(error)),
    };
    let report = match report {
        Ok(report) => report,
        Err(error) => {
            let dependents = [
                Feature::ExactCounters,
                Feature::ExactSharing,
                Feature::HeapProbes,
                Feature::MultiLinks,
                Feature::BusyHosts,
            ];
            let failure = (Feature::Ebpf, state(Err(error), obstacles::to_ebpf));
            return [failure].into_iter().chain(dependents.map(|feature| (feature, State::Untried))).collect();
        }
    };
    let exact = |metric| check_exact(&report.metrics[&metric]);
    let multi_links = ebpf::check_multi_links();
    vec![
        (Feature::Ebpf, State::Works),
        (Feature::ExactCounters, state(exact(Metric::PeakAnon), obstacles::to_exact_counters)),
        (Feature::ExactSharing, state(exact(Metric::PeakFootprint), obstacles::to_exact_sharing)),
        (Feature::HeapProbes, state(heap, || obstacles::to_heap_probes(multi_links.is_ok()))),
        (Feature::MultiLinks, state(multi_links, obstacles::to_multi_links)),
        (Feature::BusyHosts, state(ebpf::check_twins(), obstacles::to_twins)),
    ]
}

fn trace(heap: bool) -> Result<Report> {
    let options = Options { backend: BackendChoice::Ebpf, heap, stacks: true, ..Options::TOTALS };
    let report = run(&Role::Worker.command(), &options, &mut ())?.report;
    ensure!(report.exit.code == Some(0), "the traced child failed; run again with --verbose, and report the output");
    check_size(&report.metrics[&Metric::PeakAnon])?;
    Ok(report)
}

/// The test child is tracer, which is let go as debuggers are, so only its first process has all its probes in time.
fn check_heap(report: &Report) -> Result<()> {
    let heap = &report.processes[0].metrics[&Metric::PeakHeap];
    check_exact(heap).and_then(|()| check_size(heap))
}

fn check_size(measured: &Measurement) -> Result<()> {
    let seen = measured.value.unwrap_or(0);
    ensure!(
        seen >= test_child::BLOCK_BYTES as u64,
        "only {seen} bytes of a child's {} were seen; run again with --verbose, and report the output",
        test_child::BLOCK_BYTES
    );
    Ok(())
}

/// An error with a bound comes from a race in this one run, and not from anything that the kernel lacks.
fn check_exact(measured: &Measurement) -> Result<()> {
    let is_bounded = measured.quality == Quality::Approximate && measured.error_bound.is_some();
    ensure!(measured.quality == Quality::Exact || is_bounded, "{}", measured.reason.as_deref().unwrap_or_default());
    Ok(())
}

fn limit() -> Result<()> {
    match trial(&Role::Worker.command(), TRIAL_LIMIT_BYTES, TRIAL_PATIENCE)? {
        Outcome::Passed => Ok(()),
        _ => bail!("a small child did not survive in a cgroup; raise the memory limit that tracer itself runs under"),
    }
}
