//! A cgroup's readings beside the events.

use super::*;
use crate::profile::Report;

const MIB: u64 = 1 << 20;

fn reading(limit_mebibytes: u64, shmem_mebibytes: u64, oom_kills: u64) -> Event {
    let (limit_bytes, bytes) = (Some(limit_mebibytes * MIB), shmem_mebibytes * MIB);
    let files = CgroupReading { usage_bytes: bytes, file_bytes: bytes, shmem_bytes: bytes, ..CgroupReading::default() };
    Event::Cgroup(CgroupReading { limit_bytes, oom_kills, has_killed: oom_kills > 0, ..files })
}

fn killed(id: u32) -> [Event; 2] {
    let death = Death { status: libc::SIGKILL, oom_victim: true };
    [
        ProcessEvent::End { process: ProcessKey(id), death },
        ProcessEvent::SpaceGone { space: SpaceId(id), mapped_bytes: None },
    ]
    .map(Event::Process)
}

fn followed(sharing: Sharing, events: impl IntoIterator<Item = Event>) -> Report {
    let mut model = Model::new(sharing);
    model.count_starts(0);
    model.finish_attaching();
    (1..).zip(events).for_each(|(time, event)| model.accept(time, event));
    named(&model, &model.present(), Detail::Whole, &circumstances()).report
}

#[test]
fn an_older_file_counts_once_when_it_is_mapped() {
    for sharing in [Sharing::Charged, Sharing::Inferred, Sharing::Sampled] {
        let pages = |counter, mebibytes| level(SPACE, counter, mebibytes * (MIB / page_size()), Cause::Other);
        let events = [start(1, exec()), reading(200, 100, 0), pages(Counter::Shmem, 60), pages(Counter::Anon, 10)];
        let cgroup = followed(sharing, events).cgroup.unwrap();
        assert_eq!((cgroup.peak_needed_bytes, cgroup.parts.earlier_memory_files), (110 * MIB, 40 * MIB), "{sharing:?}");
    }
}

#[test]
fn a_kill_never_gets_the_limit_of_another_start() {
    let life = |id| [start(id, exec())].into_iter().chain(killed(id));
    let events = [start(1, exec()), reading(30, 0, 0)].into_iter().chain(killed(1));
    let events = events.chain(life(2)).chain([reading(60, 0, 2)]).chain(life(3)).chain([reading(20, 0, 0)]);
    let limits = Vec::from_iter(followed(Sharing::Charged, events).oom_kills.iter().map(|kill| kill.limit_bytes));
    assert_eq!(limits, [Some(30 * MIB), Some(60 * MIB), None]);
}

#[test]
fn a_kill_gets_its_limit_though_an_older_reading_comes_first() {
    let events = [start(1, exec())].into_iter().chain(killed(1)).chain([reading(30, 0, 0), reading(30, 0, 1)]);
    assert_eq!(followed(Sharing::Charged, events).oom_kills[0].limit_bytes, Some(30 * MIB));
}

#[test]
fn a_kill_that_only_the_cgroup_has_counted_spoils_the_figures() {
    let quality = |report: &Report| report.metrics[&Metric::PeakFootprint].quality;
    let dying = followed(Sharing::Charged, [start(1, exec()), reading(30, 0, 1)]);
    assert_eq!((dying.oom_kill_count(), quality(&dying)), (0, Quality::Exact));
    let missed = followed(Sharing::Charged, [reading(30, 0, 2)]);
    assert_eq!((missed.oom_kill_count(), quality(&missed)), (2, Quality::Incomplete));
}

#[test]
fn a_process_that_a_run_finds_late_costs_no_earlier_peak() {
    let pages = |count| level(SPACE, Counter::Anon, count, Cause::Other);
    let settled = Event::Sharing(SharingEvent::Settled { unplaced_bytes: 0 });
    let report = profile([pages(100), pages(1), start(2, found()), settled]).report;
    assert_eq!(report.value(Metric::PeakFootprint), Some(100 * page_size()));
}
