//! Records of levels and charges, and the [runs of faults](run) that send none.

use tracer_ebpf::record::{Charge, Level, counter, run};

use super::decode;
use crate::arch::page_size;
use crate::event::{Cause, Counter, Event, SharingEvent, Sink, SpaceId};

struct Run {
    /// With the address and the level of its latest page.
    record: Level,
    cause: Cause,
    /// The level of a later record of its space, if that differs. Such a level has the rest of the run in it.
    overtaken_by: Option<u64>,
}

#[derive(Default)]
pub struct Levels {
    /// As far as they have become events.
    counts: u64,
    runs: [Option<Run>; run::COUNTS as usize],
    /// Anonymous pages: the latest total of the charges, and those that came with levels instead.
    charged: [i64; 2],
    /// There is more than one address space, so charges matter.
    pub is_shared: bool,
}

impl Levels {
    pub fn has_runs(&self) -> bool {
        self.runs.iter().flatten().any(|run| !(run.record.address / page_size() + 1).is_multiple_of(run::MOST_PAGES))
    }

    /// To be called with the counts of each record, before it is taken.
    #[inline]
    pub fn catch_up(&mut self, counts: u64, sink: &mut impl Sink) {
        if counts != self.counts {
            (0..run::COUNTS).for_each(|index| self.extend(index, run::count(counts, index), sink));
        }
    }

    fn extend(&mut self, index: u32, count: u16, sink: &mut impl Sink) {
        let pages = count.wrapping_sub(run::count(self.counts, index));
        // A record can be overtaken on its way to the ring, and its counts are then behind.
        let is_news = (1..run::MOST_PAGES).contains(&pages.into());
        let Some(run) = self.runs[index as usize].as_mut().filter(|_| is_news) else { return };
        let Cause::Fault { stack, in_allocator, .. } = run.cause else { return };
        self.counts = run::with_count(self.counts, index, count);
        let address = (run.record.address / page_size() + 1) * page_size();
        run.record.address += u64::from(pages) * page_size();
        run.record.pages += u64::from(pages);
        let record = Level { time: 0, pages: run.overtaken_by.unwrap_or(run.record.pages), ..run.record };
        self.send(&record, Cause::Faults { address, pages, stack, in_allocator }, pages.into(), sink);
    }

    #[inline]
    pub fn take_level(&mut self, record: Level, cause: Cause, sink: &mut impl Sink) {
        for run in self.runs.iter_mut().flatten().filter(|run| run.record.header.space == record.header.space) {
            run.record.page_table_pages = record.page_table_pages;
            if record.header.detail == counter::ANON {
                run.overtaken_by = Some(record.pages).filter(|&pages| pages != run.record.pages);
            }
        }
        if let Some(index) = u32::from(record.opens).checked_sub(1) {
            self.counts = run::with_count(self.counts, index, run::count(record.header.runs, index).wrapping_add(1));
            self.runs[index as usize] = Some(Run { record, cause, overtaken_by: None });
        }
        self.send(&record, cause, 1, sink);
    }

    #[inline]
    fn send(&mut self, record: &Level, cause: Cause, faults: i64, sink: &mut impl Sink) {
        let space = SpaceId(record.header.space);
        if record.is_charged != 0 {
            self.charged[1] += faults;
            if self.is_shared {
                sink.accept(record.time, charged(Counter::Anon, space, self.charged[0] + self.charged[1], faults));
            }
        }
        let (bytes, page_table_bytes) = (record.pages * page_size(), u64::from(record.page_table_pages) * page_size());
        let counter = decode::counter(record.header.detail);
        sink.accept(record.time, Event::Level { space, counter, bytes, page_table_bytes, cause });
    }

    pub fn take_charge(&mut self, Charge { header, time, delta_pages, mut total_pages }: Charge, sink: &mut impl Sink) {
        if header.detail == counter::SWAP {
            return sink.accept(time, Event::Sharing(SharingEvent::Swapped));
        }
        if header.detail == counter::ANON {
            self.charged[0] = total_pages;
            total_pages += self.charged[1];
        }
        sink.accept(time, charged(decode::counter(header.detail), SpaceId(header.space), total_pages, delta_pages));
    }
}

fn charged(counter: Counter, space: SpaceId, total_pages: i64, delta_pages: i64) -> Event {
    let [total_bytes, delta_bytes] = [total_pages, delta_pages].map(|pages| pages * page_size() as i64);
    Event::Sharing(SharingEvent::Charged { counter, total_bytes, space, delta_bytes })
}

#[cfg(test)]
mod tests {
    use tracer_ebpf::record::Header;

    use super::*;

    /// In pages: each level with the first page and the length of its run, and each total of the charges.
    #[derive(Default)]
    struct Seen(Vec<(u64, Option<(u64, u16)>)>, Vec<i64>);

    impl Sink for Seen {
        fn accept(&mut self, _: u64, event: Event) {
            match event {
                Event::Level { bytes, cause: Cause::Faults { address, pages, .. }, .. } => {
                    self.0.push((bytes / page_size(), Some((address / page_size(), pages))));
                }
                Event::Level { bytes, .. } => self.0.push((bytes / page_size(), None)),
                Event::Sharing(SharingEvent::Charged { total_bytes, .. }) => {
                    self.1.push(total_bytes / page_size() as i64)
                }
                _ => {}
            }
        }
    }

    fn counts(count: u16) -> u64 {
        run::with_count(0, 2, count)
    }

    fn header(count: u16) -> Header {
        Header { detail: counter::ANON, runs: counts(count), ..Header::default() }
    }

    /// A run that has opened on page 129, at a level of 10, with a count that is about to wrap.
    fn opened() -> (Levels, Seen) {
        let (mut levels, mut seen) = (Levels { counts: counts(65_534), ..Levels::default() }, Seen::default());
        let address = 129 * page_size() + 8;
        let record = Level { header: header(65_534), opens: 3, is_charged: 1, pages: 10, address, ..Level::default() };
        levels.take_level(record, Cause::Fault { address, stack: None, in_allocator: false }, &mut seen);
        (levels, seen)
    }

    #[test]
    fn each_page_of_a_run_comes_once_though_counts_wrap_and_arrive_late() {
        let (mut levels, mut seen) = opened();
        [65_534, 65_535, 4, 1, 4, 5].into_iter().for_each(|count| levels.catch_up(counts(count), &mut seen));
        assert_eq!(seen.0, [(10, None), (15, Some((130, 5))), (16, Some((135, 1)))]);
    }

    #[test]
    fn a_run_does_not_undo_a_later_level() {
        for (other, expected) in [(12, 12), (10, 11)] {
            let (mut levels, mut seen) = opened();
            levels.take_level(
                Level { header: header(65_535), pages: other, ..Level::default() },
                Cause::Other,
                &mut seen,
            );
            levels.catch_up(counts(0), &mut seen);
            assert_eq!(seen.0[2], (expected, Some((130, 1))));
        }
    }

    #[test]
    fn the_charges_of_faults_are_added_to_the_kernel_sides_total() {
        let (mut levels, mut seen) = opened();
        levels.take_charge(Charge { header: header(65_535), time: 0, delta_pages: 0, total_pages: 100 }, &mut seen);
        levels.is_shared = true;
        levels.catch_up(counts(2), &mut seen);
        assert_eq!(seen.1, [101, 104]);
    }
}
