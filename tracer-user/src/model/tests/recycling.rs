//! Leaks in workers that are replaced, and the evidence of a leak.

use super::*;
use crate::profile::Leak;

const MILLISECOND_NS: u64 = 1_000_000;

struct Server {
    model: Model,
    now_ms: u64,
    workers: u32,
    /// Whether a worker frees all before it ends.
    frees: bool,
}

impl Server {
    fn new() -> Self {
        Self { model: model_with(Sharing::Charged, []), now_ms: 1, workers: 1, frees: false }
    }

    fn send(&mut self, event: Event) {
        self.model.accept(self.now_ms * MILLISECOND_NS, event);
    }

    /// A worker lives for 40 steps, in each of which site 1 allocates what `bytes` says.
    fn worker(&mut self, step_ms: u64, bytes: fn(u64) -> u64, mut look: impl FnMut(Vec<Leak>)) {
        self.workers += 1;
        let (id, space) = (self.workers, SpaceId(self.workers));
        self.send(start(id, Birth::Fork { parent: ProcessKey(1) }));
        for step in 0..40 {
            self.now_ms += step_ms;
            self.send(Event::Heap(space, ThreadKey(id), alloc(step << 30, bytes(step), 1, false)));
            look(self.leaks());
        }
        for step in 0..if self.frees { 40 } else { 0 } {
            self.send(Event::Heap(space, ThreadKey(id), HeapEvent::Free { address: step << 30 }));
        }
        let death = Death { status: 0, oom_victim: false };
        self.send(Event::Process(ProcessEvent::End { process: ProcessKey(id), death }));
        self.send(Event::Process(ProcessEvent::SpaceGone { space, mapped_bytes: None }));
        look(self.leaks());
    }

    fn leaks(&self) -> Vec<Leak> {
        self.profile().report.leaks
    }

    fn profile(&self) -> Profile {
        named(&self.model, &self.model.present(), Detail::Whole, &circumstances())
    }
}

#[test]
fn a_leak_is_followed_from_worker_to_worker_and_does_not_flap() {
    for step_ms in [2, 100, 400] {
        let (mut server, mut listed) = (Server::new(), Vec::new());
        (0..20).for_each(|_| server.worker(step_ms, |_| 40_000, |leaks| listed.push(leaks.len())));
        assert!(listed.is_sorted() && listed[2 * 41] == 1, "steps of {step_ms} ms: {listed:?}");
        let mut latest = Vec::new();
        server.worker(step_ms, |_| 40_000, |leaks| latest.push(leaks[0].clone()));
        let (leak, blocks) = (&latest[9], latest[9].evidence.blocks.unwrap());
        assert_eq!((leak.evidence.ended_processes, leak.live_bytes, blocks.live, blocks.frees), (20, 400_000, 10, 0));
        assert!(leak.growth.bytes_per_second.abs_diff(40_000_000 / step_ms) < 1_000_000 / step_ms, "{leak:?}");
        server.model.idle_until(server.now_ms * MILLISECOND_NS + 100_000 * MILLISECOND_NS);
        assert_eq!(server.leaks(), []);
    }
}

#[test]
fn what_each_worker_needs_once_is_no_leak() {
    let courses: [fn(u64) -> u64; 5] = [
        |step| if step == 0 { 8 << 20 } else { 0 },
        |step| if step < 12 { 1 << 20 } else { 0 },
        |step| if step > 37 { 8 << 20 } else { 0 },
        |step| if step % 39 == 0 { 8 << 20 } else { 0 },
        |step| (4 << 20) >> (step / 3),
    ];
    for (index, course) in courses.into_iter().enumerate() {
        let mut server = Server::new();
        (0..8).for_each(|_| server.worker(50, course, |leaks| assert_eq!(leaks, [], "course {index}")));
    }
}

#[test]
fn slack_that_grows_names_the_blocks_that_pin_it() {
    let mut server = Server::new();
    server.send(Event::Map(SPACE, map(0..1 << 30, Backing::Private, Purpose::Allocator, 9, false)));
    for page in 0..12 * 250 {
        server.now_ms += 4;
        server.send(level(SPACE, Counter::Anon, page + 1, fault(page, 2, false)));
        if page % 8 == 7 {
            server.send(Event::Heap(SPACE, ThreadKey(1), alloc(page * page_size() + 100, 48, 3, false)));
        }
    }
    let profile = server.profile();
    let [slack] = &profile.report.leaks[..] else { panic!("{:?}", profile.report.leaks) };
    let [(site, bytes)] = Vec::from_iter(profile.trends.iter().flat_map(|it| it.pins.clone()))[..] else {
        panic!("one pin")
    };
    assert!(slack.frames == ["[allocator slack]"] && profile.inner_frames(&profile.sites[site]) == ["3"]);
    assert!(bytes.abs_diff(slack.live_bytes) < slack.live_bytes / 20, "{bytes} of {slack:?}");
}

#[test]
fn a_cache_shows_frees_and_young_blocks_and_the_name_of_its_thread() {
    let mut server = Server::new();
    server.send(Event::Process(ProcessEvent::Named { thread: ThreadKey(7), name: "cache".into() }));
    for index in 0..2000 {
        server.now_ms += 10;
        server.send(Event::Heap(SPACE, ThreadKey(7), alloc(index << 20, 2 * page_size(), 1, false)));
        if index % 2 == 1 {
            server.send(Event::Heap(SPACE, ThreadKey(7), HeapEvent::Free { address: (index / 2) << 20 }));
        }
    }
    let evidence = server.leaks()[0].evidence.clone();
    let blocks = evidence.blocks.unwrap();
    assert_eq!(
        (blocks.live, blocks.allocations, blocks.frees, evidence.thread.unwrap()),
        (1000, 2000, 1000, "cache".into())
    );
    let tenths = |age_ns: Option<u64>| (age_ns.unwrap() / MILLISECOND_NS + 50) / 100;
    assert_eq!([blocks.median_age_ns, blocks.oldest_age_ns].map(tenths), [50, 100]);
}

#[test]
fn what_workers_free_as_they_end_is_no_leak() {
    let mut server = Server { frees: true, ..Server::new() };
    (0..8).for_each(|_| server.worker(50, |_| 40_000, |leaks| assert_eq!(leaks, [])));
}

#[test]
fn a_buffer_that_grows_is_one_old_block() {
    let mut server = Server::new();
    for step in 1..=1500 {
        server.now_ms += 10;
        server.send(Event::Heap(
            SPACE,
            ThreadKey(1),
            HeapEvent::ReallocBegin { address: (step - 1) / 100 * (1 << 30) },
        ));
        server.send(Event::Heap(SPACE, ThreadKey(1), alloc(step / 100 * (1 << 30), step * page_size(), 1, step > 1)));
    }
    let blocks = server.leaks()[0].evidence.blocks.unwrap();
    assert_eq!((blocks.live, blocks.frees, blocks.oldest_age_ns), (1, 0, Some(14_990 * MILLISECOND_NS)));
}
