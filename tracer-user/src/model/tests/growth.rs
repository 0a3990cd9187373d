//! Which courses of a site's memory count as leaks, and what is held at a marked moment.

use super::*;
use crate::arch::page_size;
use crate::profile::{Detail, Exit, Leak, Trigger};

const MIB: f64 = (1 << 20) as f64;
const SECOND_NS: u64 = 1_000_000_000;
const STEPS_A_SECOND: u64 = 20;

/// From seconds to MiB.
type Course = fn(f64) -> f64;

/// A process in which site N holds one heap block, whose size follows course N.
struct Service {
    model: Model,
    around: Circumstances,
    step: u64,
}

impl Service {
    fn new() -> Self {
        let mut service = Self { model: Model::new(Sharing::Charged), around: circumstances(), step: 0 };
        service.around.settings.mode = Mode::Attach;
        service.send(start(1, exec()));
        service
    }

    fn send(&mut self, event: Event) {
        self.around.end_ns = 1 + self.step * SECOND_NS / STEPS_A_SECOND;
        self.model.accept(self.around.end_ns, event);
    }

    fn hold(&mut self, site: u32, mebibytes: f64) {
        self.send(Event::Heap(
            SPACE,
            ThreadKey(1),
            alloc(u64::from(site) << 40, (mebibytes * MIB) as u64 + 1, site, false),
        ));
    }

    fn follow(&mut self, until_seconds: u64, courses: &[Course]) -> Vec<Leak> {
        while self.step < until_seconds * STEPS_A_SECOND {
            self.step += 1;
            for (course, site) in courses.iter().zip(1..) {
                self.hold(site, course(self.step as f64 / STEPS_A_SECOND as f64));
            }
        }
        self.leaks()
    }

    fn leaks(&mut self) -> Vec<Leak> {
        let end = self.model.take_ending();
        named(&self.model, &end, Detail::Whole, &self.around).report.leaks
    }
}

#[track_caller]
fn assert_leak(leak: &Leak, site: &str, mebibytes_a_second: f64) {
    let ratio = leak.growth.bytes_per_second as f64 / MIB / mebibytes_a_second;
    assert!(leak.frames == [site] && (0.8..1.2).contains(&ratio), "{leak:?}");
}

fn noise(time: f64) -> f64 {
    (time * 7919.37).sin().abs()
}

#[test]
fn leaks_are_ranked_by_rate_and_not_by_size() {
    let leaks = Service::new().follow(12, &[|time| 500.0 + time / 4.0, |time| time, |time| 200.0 * noise(time)]);
    assert_eq!(leaks.len(), 2);
    assert_leak(&leaks[0], "2", 1.0);
    assert_leak(&leaks[1], "1", 0.25);
}

#[test]
fn a_leak_that_starts_late_is_found_as_soon_and_has_its_own_age() {
    let (mut service, course) = (Service::new(), [(|time| 50.0 + (time - 1000.0).max(0.0)) as Course]);
    assert_eq!(service.follow(1000, &course), []);
    assert_leak(&service.follow(1015, &course)[0], "1", 1.0);
    let leak = &service.follow(1300, &course)[0];
    assert!((280..340).contains(&(leak.growth.age_ns / SECOND_NS)), "{leak:?}");
}

#[test]
fn slow_and_uneven_leaks_are_found_in_time() {
    let courses: [Course; 3] =
        [|time| time / 1000.0, |time| (time / 60.0).floor(), |time| time / 10.0 + 3.0 * (time % 20.0)];
    let mut service = Service::new();
    for seconds in (3000..3600).step_by(37) {
        let leaks = service.follow(seconds, &courses);
        assert_eq!(leaks.len(), 3, "at {seconds} s: {leaks:?}");
        for (leak, (site, rate)) in leaks.iter().zip([("3", 0.1), ("2", 1.0 / 60.0), ("1", 0.001)]) {
            assert_leak(leak, site, rate);
        }
    }
}

#[test]
fn what_levels_off_or_comes_back_down_is_no_leak() {
    // Each with the time from which that can be told.
    let courses: [(u64, Course); 9] = [
        (0, |time| time.min(6.0) * 10.0),
        (70, |time| time.min(60.0)),
        (60, |time| 100.0 * (1.0 - (-time / 10.0).exp())),
        (0, |time| 100.0 * (time % 0.51)),
        (0, |time| 100.0 * (time % 1.52)),
        (0, |time| time % 7.0),
        (45, |time| time % 45.0),
        (0, |time| 100.0 * noise(time)),
        (0, |time| if time < 30.0 { 1.0 } else { 100.0 }),
    ];
    for (index, (from, course)) in courses.into_iter().enumerate() {
        let mut service = Service::new();
        for seconds in from..600 {
            assert_eq!(service.follow(seconds, &[course]), [], "course {index} at {seconds} s");
        }
    }
}

#[test]
fn a_leak_ends_when_events_do() {
    let mut service = Service::new();
    assert_eq!(service.follow(20, &[|time| time]).len(), 1);
    service.model.idle_until(30 * SECOND_NS);
    assert_eq!(service.leaks(), []);
}

#[test]
fn a_leak_outlasts_its_process_unless_that_was_a_short_job() {
    for (seconds, status, found) in [(30, 0, 0), (30, libc::SIGINT, 1), (90, 0, 1)] {
        let mut service = Service::new();
        service.around.settings.mode = Mode::Run;
        service.around.exit = Some(Exit::from_wait_status(status));
        service.follow(seconds, &[|time| time]);
        let death = Death { status, oom_victim: false };
        service.send(Event::Process(ProcessEvent::End { process: ProcessKey(1), death }));
        assert_eq!(service.leaks().len(), found, "{seconds} s, status {status}");
    }
}

#[test]
fn touch_stacks_take_over_when_the_heap_is_forgotten() {
    let mut service = Service::new();
    service.send(Event::Map(SPACE, map(0..1 << 30, Backing::Private, Purpose::Allocator, 1, false)));
    for page in 0..12 * 260 {
        service.step = page / 13;
        match page {
            ..1000 => service.send(Event::Heap(SPACE, ThreadKey(1), alloc(page * page_size(), page_size(), 2, false))),
            1000 => service.send(Event::Lost(Loss::Heap)),
            _ => {}
        }
        service.send(level(SPACE, Counter::Anon, page + 1, fault(page, 3, false)));
    }
    let leaks = service.leaks();
    assert_eq!((leaks.len(), leaks[0].blame), (1, Blame::Touch));
    assert_leak(&leaks[0], "3", 1.0);
}

#[test]
fn among_many_sites_histories_and_a_glance_stay_small_and_keep_the_leak() {
    let mut service = Service::new();
    (2..20_000).for_each(|site| service.hold(site, f64::from(site) / 2000.0));
    assert_leak(&service.follow(40, &[|time| time])[0], "1", 1.0);
    assert!(service.model.state.growth.histories() <= 4096);
    let glance = named(&service.model, &service.model.present(), Detail::Glance, &service.around);
    assert!(glance.sites.len() < 500 && glance.report.leaks == service.leaks());
}

#[test]
fn a_glance_leaves_out_processes_that_have_ended() {
    let mut service = Service::new();
    for child in 2..=200 {
        service.send(start(child, Birth::Fork { parent: ProcessKey(1) }));
        let death = Death { status: libc::SIGKILL, oom_victim: child == 150 };
        if child < 200 {
            service.send(Event::Process(ProcessEvent::End { process: ProcessKey(child), death }));
            service.send(Event::Process(ProcessEvent::SpaceGone { space: SpaceId(child), mapped_bytes: None }));
        }
    }
    let report = named(&service.model, &service.model.present(), Detail::Glance, &service.around).report;
    assert!(report.processes.len() < 25 && report.processes.last().unwrap().pid == 200);
    assert_eq!(report.processes[report.oom_kills[0].process_id as usize].pid, 150);
}

#[test]
fn a_threshold_keeps_the_moment_at_which_it_was_first_passed() {
    let mut service = Service::new();
    service.model.mark_above(vec![2 * page_size()]);
    for _ in 0..2 {
        service.send(private(0..9, 1));
        (0..9).for_each(|page| service.send(level(SPACE, Counter::Anon, page + 1, fault(page, 2, false))));
        service.send(level(SPACE, Counter::Anon, 0, Cause::Other));
        service.send(Event::Map(SPACE, MapEvent::Unmap(0..9 * page_size())));
    }
    let moment = service.model.take_mark().unwrap();
    assert!(moment.trigger == Some(Trigger::Threshold) && service.model.take_mark().is_none());
    assert_holders(
        &named(&service.model, &moment, Detail::Whole, &service.around),
        Metric::EndAnon,
        &[("1", 3 * page_size())],
    );
}

#[test]
fn a_long_attach_keeps_few_rows_and_whole_totals() {
    let mut service = Service { model: Model::new(Sharing::Charged), ..Service::new() };
    service.send(start(1, found()));
    for child in 2..=10_001 {
        service.step += 1;
        let (process, space) = (ProcessKey(child), SpaceId(child));
        service.send(start(child, Birth::Fork { parent: ProcessKey(1) }));
        service.send(Event::Heap(space, ThreadKey(child), alloc(page_size(), 10, 1, false)));
        let pages = [(2000, 500), (3000, 400)].into_iter().find(|&(pid, _)| pid == child).map_or(1, |(_, pages)| pages);
        service.send(level(space, Counter::Anon, pages, Cause::Other));
        if child == 4000 {
            service.send(Doubt::NotHeld.for_process(child));
        }
        let death = Death { status: libc::SIGKILL, oom_victim: child == 5000 };
        service.send(Event::Process(ProcessEvent::End { process, death }));
        service.send(Event::Process(ProcessEvent::SpaceGone { space, mapped_bytes: None }));
    }
    let report = named(&service.model, &service.model.present(), Detail::Whole, &service.around).report;
    assert!(report.processes.len() < 1100 && report.processes.len() as u64 + report.processes_left_out == 10_001);
    let calls = &report.metrics[&Metric::HeapAllocations];
    assert_eq!((calls.value, calls.quality), (Some(10_000), Quality::Incomplete));
    let is_kept = |pid| report.processes.iter().any(|process| process.pid == pid && process.parent_id == Some(0));
    assert_eq!([2000, 3000, 4000, 10_001].map(is_kept), [true, true, false, true]);
    let moment = service.model.take_mark().unwrap();
    let report = named(&service.model, &moment, Detail::Whole, &service.around).report;
    let victim = &report.processes[report.oom_kills[0].process_id as usize];
    assert_eq!((victim.pid, victim.value(Metric::EndAnon)), (5000, Some(page_size())));
}

#[test]
fn a_group_that_is_killed_at_once_has_one_report_and_each_refill_its_own() {
    let mut service = Service::new();
    let death = Death { status: libc::SIGKILL, oom_victim: true };
    for group in [2..5, 5..6, 6..8] {
        for child in group.clone() {
            service.send(start(child, Birth::Fork { parent: ProcessKey(1) }));
            service.send(level(SpaceId(child), Counter::Anon, 1000, Cause::Other));
        }
        for child in group {
            service.send(Event::Process(ProcessEvent::End { process: ProcessKey(child), death }));
            service.send(Event::Process(ProcessEvent::SpaceGone { space: SpaceId(child), mapped_bytes: None }));
        }
    }
    let moments = Vec::from_iter(std::iter::from_fn(|| service.model.take_mark()));
    let victims = moments.iter().map(|moment| {
        let report = named(&service.model, moment, Detail::Whole, &service.around).report;
        report.processes[report.own_kill().unwrap().process_id as usize].pid
    });
    assert_eq!(Vec::from_iter(victims), [2, 5, 6]);
}
