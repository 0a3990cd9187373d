//! Events in, a profile out. This is the one place that computes peaks; it does no I/O and reads no clock.
//!
//! Its memory follows live blocks, resident pages, distinct stacks and processes, never the number of events.

mod books;
mod buffers;
mod cgroup;
mod course;
mod duplicates;
mod evidence;
mod export;
mod footprint;
mod ledger;
mod memory;
mod moment;
mod older_files;
mod processes;
mod remarks;
mod sites;
mod space;
mod state;
#[cfg(test)]
mod tests;
mod threads;
mod whole;
mod window;

use self::course::{Marker, Step};
pub use self::export::{Circumstances, Draft};
use self::memory::Memory;
use self::moment::Marks;
pub use self::moment::Moment;
use self::processes::{Live, Row, Starts, shares_at_peak};
use self::state::State;
use self::window::Window;
use crate::event::{
    Birth, CgroupReading, Death, Doubt, Event, Mark, Oddity, ProcessEvent, ProcessKey, Sharing, Sink, SpaceId,
};
use crate::metric::Metric;
use crate::profile::{Detail, Start, StartedBy, Trigger};

/// It hands each event to the parts that it concerns.
#[derive(Default)]
pub struct Model {
    state: State,
    marks: Marks,
}

impl Sink for Model {
    #[inline]
    fn accept(&mut self, time_ns: u64, event: Event) {
        let State { memory, processes, growth, course, .. } = &mut self.state;
        memory.whole.pass_time(time_ns);
        memory.books.now_ns = memory.whole.now_ns;
        if memory.whole.now_ns >= growth.next_look_ns {
            growth.pass_time(memory.whole.now_ns, &memory.books.sites);
        }
        let step = Step::of(&event, processes);
        course.before(step, memory);
        self.apply(time_ns, event);
        self.state.course.after(step, &mut self.state.memory);
    }
}

impl Model {
    #[inline]
    fn apply(&mut self, time_ns: u64, event: Event) {
        let State { memory, processes, remarks, .. } = &mut self.state;
        let rows = &mut processes.rows;
        match event {
            Event::Heap(space, thread, event) => return memory.heap_call(rows, space, thread, event),
            Event::Level { space, counter, bytes, page_table_bytes, cause } => {
                memory.set_level(rows, space, counter, bytes, page_table_bytes, cause);
            }
            Event::Map(space, event) => memory.change_mappings(rows, space, event),
            Event::WriteFault { space, address, stack } => memory.write_fault(rows, space, address, stack),
            Event::LargeBlock { space, span, stack } => memory.claim(rows, space, &span, stack),
            Event::Kernel(event) => memory.count_kernel(event),
            Event::Cgroup(reading) => self.read_cgroup(reading),
            Event::Sharing(event) => memory.share(rows, event),
            Event::Process(event) => self.process_event(time_ns, event),
            Event::Mark(process, text) => {
                if let Err(oddity) = self.mark_phase(process, &text) {
                    self.state.remarks.note_odd_mark(oddity, &text);
                }
            }
            Event::File { path } => memory.books.paths.push(path),
            Event::Lost(loss) => {
                remarks.losses.insert(loss);
                remarks.mended_at_ns = None;
                memory.forget(rows, loss);
            }
            Event::Skipped(loss) => {
                memory.whole.window.doubt(Doubt::Skipped(loss));
                remarks.mended_at_ns = None;
                memory.forget(rows, loss);
            }
            Event::Mended => {
                remarks.mended_at_ns = Some(memory.whole.now_ns);
                memory.mend(rows);
            }
            Event::Doubt { pid, doubt } => {
                let at_ns = memory.whole.since_start(time_ns).filter(|_| time_ns != 0).unwrap_or(memory.whole.now_ns);
                let own = pid.and_then(|pid| processes.window_of(pid, at_ns));
                own.unwrap_or(&mut memory.whole.window).doubt(doubt);
            }
        }
        self.check_thresholds();
    }

    pub fn new(sharing: Sharing) -> Self {
        Self { state: State { memory: Memory::new(sharing), ..State::default() }, ..Self::default() }
    }

    /// The target is a cgroup, and the trace begins at this time whether or not that has a process.
    pub fn count_starts(&mut self, time_ns: u64) {
        self.state.processes.starts = Some(Starts::default());
        self.state.memory.whole.start(time_ns);
    }

    /// The peaks start here, since what is found comes piece by piece.
    pub fn finish_attaching(&mut self) {
        self.state.memory.finish_attaching(&mut self.state.processes.rows);
        self.state.course.forget_past(&mut self.state.memory);
    }

    pub fn latest_start(&self) -> Option<&Start> {
        self.state.processes.starts.as_ref()?.latest()
    }

    /// Whether any process has started.
    pub fn has_started(&self) -> bool {
        !self.state.processes.rows.is_empty()
    }

    /// Says that nothing has happened between the last event and this time, which shows that growth has stopped.
    pub fn idle_until(&mut self, time_ns: u64) {
        if let Some(until_ns) = self.state.memory.whole.since_start(time_ns) {
            self.state.growth.pass_time(until_ns, &self.state.memory.books.sites);
        }
    }

    pub fn present(&self) -> Moment {
        Moment::now(&self.state)
    }

    /// The moment that a finished trace's profile is about.
    pub fn take_ending(&mut self) -> Moment {
        self.marks.ending.take().unwrap_or_else(|| self.present())
    }

    /// Keeps the present for [`Self::take_mark`].
    pub fn mark(&mut self, trigger: Trigger) {
        self.marks.keep(trigger, || Moment::now(&self.state));
    }

    /// Marks the moment at which the footprint first passes each of these. One that it has passed already is now.
    pub fn mark_above(&mut self, thresholds: Vec<u64>) {
        self.marks.thresholds = thresholds;
        self.check_thresholds();
    }

    /// The oldest moment that was marked: on request, at a threshold or at an OOM kill.
    pub fn take_mark(&mut self) -> Option<Moment> {
        self.marks.waiting.pop_front()
    }

    /// The profile so far, with `moment` as its end.
    pub fn draft(&self, moment: &Moment, detail: Detail, around: &Circumstances) -> Draft {
        Draft::new(&self.state, moment, detail, around)
    }

    #[inline]
    fn check_thresholds(&mut self) {
        if self.marks.passes_threshold(self.state.memory.whole.window.peaks[Metric::PeakFootprint].bytes) {
            self.mark(Trigger::Threshold);
        }
    }

    fn mark_phase(&mut self, process: ProcessKey, text: &[u8]) -> Result<(), Oddity> {
        let (State { memory, processes, course, .. }, mark) = (&mut self.state, Mark::parse(text)?);
        let with_live = |key| Some((key, processes.live(key)?));
        let Some(own) = with_live(process) else { return Ok(()) };
        let parent = own.1.parent.filter(|_| mark.is_for_parent).and_then(with_live);
        course.phases.mark(&mark, Marker { own, parent }, memory)?;
        if mark.is_valid_text { Ok(()) } else { Err(Oddity::InvalidText) }
    }

    fn read_cgroup(&mut self, reading: CgroupReading) {
        let State { memory, processes, cgroup, .. } = &mut self.state;
        let start = processes.starts.as_ref().and_then(Starts::latest).map_or(1, |start| start.number);
        processes.kills.read_limit(&reading);
        let counted = cgroup.add(reading, (!processes.is_empty()).then_some(start), &mut memory.whole);
        // A cgroup that is the target's only for now may go on to kill others.
        if let Some(unseen) = counted.and_then(|kills| kills.checked_sub(processes.kills.count)).filter(|&it| it > 0)
            && processes.starts.is_some()
        {
            processes.kills.unseen = unseen;
            memory.whole.window.doubt(Doubt::KillsUnseen);
        }
    }

    fn process_event(&mut self, time_ns: u64, event: ProcessEvent) {
        let State { memory, processes, threads, remarks, .. } = &mut self.state;
        match event {
            ProcessEvent::Start { process, pid, space, birth } => {
                memory.whole.start(time_ns);
                self.start(process, pid, space, &birth);
            }
            ProcessEvent::End { process, death } => self.exit(process, Some(death)),
            ProcessEvent::Vanished { process } => self.exit(process, None),
            ProcessEvent::ThreadStart { process } => processes.count_threads(process, 1),
            ProcessEvent::ThreadEnd { process, thread } => {
                processes.count_threads(process, -1);
                threads.end(thread);
                if let Some(live) = processes.live(process) {
                    memory.change(&mut processes.rows, live.space, |space, books| space.end_thread(books, thread));
                }
            }
            ProcessEvent::Cpu { process, nanoseconds } => {
                if let Some(live) = processes.live(process) {
                    processes.rows[live.row as usize].window.cpu_ns += nanoseconds;
                }
            }
            ProcessEvent::SpaceGone { space, mapped_bytes } => memory.remove(&mut processes.rows, space, mapped_bytes),
            ProcessEvent::Uses(runtime) => drop(remarks.runtimes.insert(runtime)),
            ProcessEvent::KilledByProbe { pid } => remarks.killed_by_probes.push(pid),
            ProcessEvent::Named { thread, name } => {
                // A process has the key of its first thread.
                if let Some(live) = processes.live(ProcessKey(thread.0)) {
                    processes.rows[live.row as usize].comm = Some(name.clone());
                }
                threads.rename(thread, name);
            }
            ProcessEvent::Has { thread, stack } => threads.note_stack(thread, stack),
            ProcessEvent::ProbesRemoved { keeps_blame } => memory.remove_probes(&mut processes.rows, keeps_blame),
        }
        let State { memory, processes, course, .. } = &mut self.state;
        if processes.has_too_many_rows() {
            let shares = shares_at_peak(&processes.rows, &memory.whole, &memory.books.sites.epochs);
            let references = memory.row_references().chain(course.phases.row_references());
            processes.retire(&shares, references.chain(self.marks.row_references()));
        }
    }

    fn start(&mut self, process: ProcessKey, pid: u32, space: SpaceId, birth: &Birth) {
        let replaced = self.end_image(process);
        let State { memory, processes, growth, course, .. } = &mut self.state;
        let maker = match *birth {
            Birth::Fork { parent } | Birth::Found { parent, .. } => Some(parent),
            Birth::Exec(_) => None,
        };
        let parent = maker.and_then(|key| processes.live(key));
        course.phases.start_image(process, maker, space);
        let started_by = match birth {
            _ if memory.has(space) => StartedBy::Vfork,
            Birth::Fork { .. } => StartedBy::Fork,
            Birth::Exec(_) => StartedBy::Exec,
            Birth::Found { .. } => StartedBy::Attach,
        };
        let (command, executable) = match (birth, parent.map(|live| &processes.rows[live.row as usize])) {
            (Birth::Exec(program) | Birth::Found { program, .. }, _) => {
                (program.command.clone(), program.executable.clone())
            }
            (Birth::Fork { .. }, row) => {
                row.map(|row| (row.command.clone(), row.executable.clone())).unwrap_or_default()
            }
        };
        let row = Row {
            parent: if started_by == StartedBy::Exec { replaced } else { parent }.map(|live| live.row),
            pid,
            command,
            executable: executable.clone(),
            comm: None,
            started_by,
            exit: None,
            window: Window { start_ns: memory.whole.now_ns, ..Window::default() },
            inherited_bytes: 0,
            share: Default::default(),
            share_at_peak: Default::default(),
        };
        if let Some(starts) = &mut processes.starts {
            if starts.enter(&row, &mut memory.whole) {
                processes.kills.begin_start();
                growth.begin_start(&memory.books.sites);
            }
            self.marks.ending = None;
        }
        let row = processes.start(process, maker.or(replaced.and_then(|live| live.parent)), space, row);
        if started_by == StartedBy::Vfork {
            return memory.count_users(&mut processes.rows, space, 1);
        }
        let owner = processes.owners.assign(row, &executable);
        memory.add(&mut processes.rows, space, owner, birth, parent.map(|live| live.space));
    }

    /// The moments are taken while the process is still on the books.
    fn exit(&mut self, process: ProcessKey, death: Option<Death>) {
        let State { memory, processes, course, .. } = &mut self.state;
        let Some(live) = processes.live(process) else { return };
        let (exit, is_last) = (processes.exit(live.row, death), processes.ends_with(live.row));
        let is_new_kill = exit.oom_killed && {
            let levels = memory.spaces().map(|(row, space)| (row, space.usage.level(Metric::PeakFootprint)));
            let mut holders = Vec::from_iter(levels.filter(|&(_, bytes)| bytes > 0));
            if holders.iter().all(|&(row, _)| row != live.row) {
                holders.push((live.row, processes.rows[live.row as usize].window.peaks[Metric::PeakFootprint].bytes));
            }
            processes.kills.add(live.row, holders, &memory.books, &mut memory.whole)
        };
        if exit.oom_killed {
            memory.change(&mut processes.rows, live.space, |space, _| {
                space.climbs.iter_mut().for_each(|it| it.is_killed = true)
            });
        }
        let pid = processes.rows[live.row as usize].pid;
        processes.starts.iter_mut().for_each(|starts| starts.leave(pid, exit, is_last, &memory.whole));
        let (is_ending, is_late) = (is_last && self.marks.ending.is_none(), death.is_none() || !memory.has(live.space));
        course.phases.end_process(process, is_late, memory);
        let moment = || Moment { is_ending, is_late, ..Moment::now(&self.state) };
        if is_new_kill {
            self.marks.keep(Trigger::OomKill, || moment().with_gains(&self.state));
        }
        if is_ending {
            self.marks.ending = Some(moment());
        }
        self.end_image(process);
    }

    fn end_image(&mut self, process: ProcessKey) -> Option<Live> {
        let live = self.state.processes.end_image(process, self.state.memory.whole.now_ns)?;
        self.state.memory.count_users(&mut self.state.processes.rows, live.space, -1);
        Some(live)
    }
}
