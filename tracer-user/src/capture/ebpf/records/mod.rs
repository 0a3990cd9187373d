//! Turning the records in the ring into events.

mod copied;
mod mappings;
pub mod python;
pub mod ring;
pub mod sampler;
mod stack_ids;
mod tasks;
pub mod unwinder;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tracer_ebpf::record::{self, Header, cause, class, counter, kind, release};
use zerocopy::FromBytes;

use self::copied::Copied;
use self::python::Interpreters;
use self::sampler::Sampler;
use self::stack_ids::StackIds;
use self::unwinder::Unwinder;
use super::errands::Counts;
use super::probes::prober::Kernel;
use crate::arch::PAGE;
use crate::binary::CodeMap;
use crate::capture::files::{Files, Known};
use crate::event::{Cause, Counter, Event, HeapEvent, Loss, SharingEvent, Sink, SpaceId, StackId, ThreadKey};

const LOSSES: [Loss; class::COUNT] = [Loss::Heap, Loss::Levels, Loss::Mappings, Loss::Processes];

#[derive(Default)]
struct Space {
    /// A process that uses it.
    pid: u32,
    /// Whether its probes were placed before it ran.
    held: bool,
    /// Forks share it until one of them maps code.
    code: Arc<CodeMap>,
    /// The stack table's index for the code that it generates.
    generated: Option<u32>,
    latest_ns: u64,
}

struct Process {
    pid: u32,
    space: u32,
}

pub struct Decoder {
    pub unwinder: Unwinder,
    interpreters: Interpreters,
    kernel: Kernel,
    /// Whether the allocator is probed.
    pub heap: bool,
    pub sampler: Option<Sampler>,
    files: Files,
    known_files: FxHashMap<u64, Known>,
    spaces: FxHashMap<u32, Space>,
    /// The live ones.
    processes: FxHashMap<u32, Process>,
    stacks: StackIds,
    copies: FxHashMap<u64, Copied>,
    /// The latest mark of each class in a header.
    loss_marks: [u16; class::COUNT],
    /// The counts as last read from the kernel.
    lost: [u64; class::COUNT],
    /// Address spaces that `adopt` has found, whose mappings are still to be read.
    found: Vec<u32>,
}

pub fn counter_of(detail: u8) -> Counter {
    match detail {
        counter::FILE => Counter::File,
        counter::ANON => Counter::Anon,
        counter::SWAP => Counter::Swap,
        counter::SHMEM => Counter::Shmem,
        _ => Counter::Hugetlb,
    }
}

/// A record, and the bytes that follow it.
#[inline(always)]
fn read<T: FromBytes>(bytes: &[u8]) -> (T, &[u8]) {
    T::read_from_prefix(bytes).expect("the programs send whole records")
}

impl Decoder {
    pub fn new(
        kernel: Kernel,
        unwinder: Unwinder,
        interpreters: Interpreters,
        files: Files,
        heap: bool,
        sampler: Option<Sampler>,
    ) -> Self {
        let (known_files, spaces, processes, stacks, copies, loss_marks, lost, found) = Default::default();
        Self {
            unwinder,
            interpreters,
            kernel,
            heap,
            sampler,
            files,
            known_files,
            spaces,
            processes,
            stacks,
            copies,
            loss_marks,
            lost,
            found,
        }
    }

    #[inline]
    pub fn decode(&mut self, bytes: &[u8], sink: &mut impl Sink) {
        let (header, _) = read::<Header>(bytes);
        if header.losses != 0 {
            self.note_loss_mark(header, sink);
        }
        let space = SpaceId(header.space);
        match header.kind {
            // Probes that are being removed see only some calls.
            kind::ALLOC | kind::FREE if !self.heap => {}
            kind::ALLOC => {
                let (record::Alloc { thread, time, address, size, stack, .. }, _) = read(bytes);
                let event = HeapEvent::Alloc { address, size, stack: self.stack(stack), resized: header.detail != 0 };
                sink.accept(time, Event::Heap(space, ThreadKey(thread as u32), event));
            }
            kind::FREE => {
                let (record::Free { thread, address, .. }, _) = read(bytes);
                let event = match header.detail {
                    release::FREE => HeapEvent::Free { address },
                    release::REALLOC_BEGIN => HeapEvent::ReallocBegin { address },
                    detail => HeapEvent::ReallocEnd { freed: detail == release::REALLOC_FREED },
                };
                sink.accept(0, Event::Heap(space, ThreadKey(thread as u32), event));
            }
            kind::LEVEL => self.level(read(bytes).0, sink),
            kind::CHARGE => {
                let (record::Charge { time, delta_pages, total_pages, .. }, _) = read(bytes);
                let (total_bytes, delta_bytes) = (total_pages * PAGE as i64, delta_pages * PAGE as i64);
                sink.accept(
                    time,
                    Event::Sharing(SharingEvent::Charged {
                        counter: counter_of(header.detail),
                        total_bytes,
                        space,
                        delta_bytes,
                    }),
                );
            }
            _ => self.decode_rare(header, bytes, sink),
        }
    }

    fn decode_rare(&mut self, header: Header, bytes: &[u8], sink: &mut impl Sink) {
        match header.kind {
            kind::CALL => self.call(read(bytes).0, sink),
            kind::REGION => self.region(read(bytes).0, sink),
            kind::TASK => self.task(read(bytes).0, sink),
            kind::SPACE_GONE => self.space_gone(read(bytes).0, sink),
            kind::FILE => {
                let (record, components) = read(bytes);
                self.file(record, components, sink);
            }
            kind::SHARED_FILE => {
                let (record::SharedFile { time, file, pages, .. }, _) = read(bytes);
                if let Some(known) = self.known_files.get(&file) {
                    let writer = (header.space != 0).then_some(SpaceId(header.space));
                    sink.accept(
                        time,
                        Event::Sharing(SharingEvent::MemoryFile { file: known.id, bytes: pages * PAGE, writer }),
                    );
                }
            }
            kind::BYTES => {
                let (record::Bytes { thread, address, .. }, data) = read(bytes);
                self.copies.entry(thread).or_default().add(address, data);
            }
            kind::STACK => {
                let (record, frames) = read(bytes);
                self.define_stack(&record, frames);
            }
            kind::PYTHON_FRAMES => {
                let (record::PythonFrames { thread, .. }, entries) = read(bytes);
                self.interpreters.expect(thread, entries);
            }
            kind::PYTHON_CODE => {
                let (record, _) = read::<record::PythonCode>(bytes);
                self.interpreters.define(&record, &self.copies.remove(&record.thread).unwrap_or_default());
            }
            unknown => unreachable!("the programs send no record of kind {unknown}"),
        }
    }

    fn define_stack(&mut self, record: &record::Stack, walked: &[u8]) {
        let rest = self.copies.remove(&record.thread).unwrap_or_default();
        let space = self.spaces.entry(record.header.space).or_default();
        let (mut native, cut) = self.unwinder.frames(record, walked, &space.code, rest);
        let table = &mut self.unwinder.table;
        for frame in native.iter_mut().filter(|frame| frame.location.code.is_none()) {
            frame.location.code = space.generated;
        }
        let frames = self.interpreters.merge(record, &native, table);
        self.stacks.insert(record.id, table.intern(&frames, cut));
    }

    #[inline]
    fn stack(&self, id: u64) -> Option<StackId> {
        self.stacks.get(id)
    }

    #[inline]
    fn level(&self, record: record::Level, sink: &mut impl Sink) {
        let cause = match record.cause {
            cause::START => Cause::Start,
            cause::OUTSIDE => Cause::Outside,
            cause::OTHER => Cause::Other,
            fault => Cause::Fault {
                address: record.address,
                stack: self.stack(record.stack),
                in_allocator: fault == cause::FAULT_IN_ALLOCATOR,
            },
        };
        let (space, counter) = (SpaceId(record.header.space), counter_of(record.header.detail));
        let (bytes, page_table_bytes) = (record.pages * PAGE, u64::from(record.page_table_pages) * PAGE);
        sink.accept(record.time, Event::Level { space, counter, bytes, page_table_bytes, cause });
    }

    fn note_loss_mark(&mut self, header: Header, sink: &mut impl Sink) {
        let class = match header.kind {
            kind::ALLOC | kind::FREE => class::HEAP,
            kind::LEVEL | kind::CHARGE | kind::SHARED_FILE => class::LEVELS,
            kind::CALL | kind::REGION => class::MAPPINGS,
            _ => class::PROCESSES,
        };
        if std::mem::replace(&mut self.loss_marks[class], header.losses) != header.losses {
            sink.accept(0, Event::Lost(LOSSES[class]));
        }
    }

    /// Reports losses that no later record of their class has marked yet.
    pub fn check_losses(&mut self, sink: &mut impl Sink) {
        let Ok(Counts { totals, .. }) = self.kernel.lock().programs.errands.counts() else { return };
        for ((seen, lost), loss) in self.lost.iter_mut().zip(totals.lost).zip(LOSSES) {
            if std::mem::replace(seen, lost) != lost {
                sink.accept(0, Event::Lost(loss));
            }
        }
    }
}
