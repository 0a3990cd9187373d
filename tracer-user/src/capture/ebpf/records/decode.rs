//! What the bytes of a record say. These are pure functions.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use tracer_ebpf::record::{self, Header, call_flag, cause, class, counter, kind, release};
use zerocopy::FromBytes;

use crate::arch::page_size;
use crate::capture::syscall::{Source, Syscall};
use crate::event::{
    Backing, Cause, Contents, Counter, Event, HeapEvent, NewMapping, ProcessKey, Purpose, SpaceId, StackId, ThreadKey,
};
use crate::host::description::Description;
use crate::host::snapshot::Region;

const VM_ACCESS: u64 = 0x7;
const VM_EXEC: u64 = 0x4;
const VM_GROWSDOWN: u64 = 0x100;
/// Set on the mappings that the kernel provides itself.
const VM_DONTEXPAND: u64 = 0x4_0000;

/// A record that means something only together with earlier ones.
pub enum Notice<'a> {
    Level(record::Level),
    Charge(record::Charge),
    Tick,
    Call(record::Call),
    Region(record::Region),
    Task(record::Task),
    SpaceGone(record::SpaceGone),
    /// With the id by which other records refer to it.
    File(u64, Description),
    SharedFile(record::SharedFile),
    Buffer(record::Buffer),
    Bytes(record::Bytes, &'a [u8]),
    Stack(record::Stack, &'a [u8]),
    PythonFrames(record::PythonFrames, &'a [u8]),
    PythonCode(record::PythonCode),
}

/// A record, and the bytes that follow it.
#[inline(always)]
fn read<T: FromBytes>(bytes: &[u8]) -> (T, &[u8]) {
    T::read_from_prefix(bytes).expect("the programs send whole records")
}

#[inline(always)]
pub fn header(bytes: &[u8]) -> Header {
    read(bytes).0
}

/// The record's class, and a mark that changes whenever one of that class is lost. `None` before the first loss.
#[inline(always)]
pub fn loss_mark(header: Header) -> Option<(usize, u16)> {
    let class = || match header.kind {
        kind::ALLOC | kind::FREE => class::HEAP,
        kind::LEVEL | kind::CHARGE | kind::SHARED_FILE | kind::WRITE_FAULT | kind::BUFFER => class::LEVELS,
        kind::CALL | kind::REGION => class::MAPPINGS,
        _ => class::PROCESSES,
    };
    (header.losses != 0).then(|| (class(), header.losses))
}

/// The time and the event of a record that is one by itself. The others are for [`notice`].
#[inline(always)]
pub fn event(bytes: &[u8], stack_of: impl Fn(u64) -> Option<StackId>) -> Option<(u64, Event)> {
    let (header, _) = read::<Header>(bytes);
    let space = SpaceId(header.space);
    Some(match header.kind {
        kind::ALLOC => {
            let (record::Alloc { thread, time, address, size, stack, .. }, _) = read(bytes);
            let event = HeapEvent::Alloc { address, size, stack: stack_of(stack), resized: header.detail != 0 };
            (time, Event::Heap(space, ThreadKey(thread as u32), event))
        }
        kind::FREE => {
            let (record::Free { thread, time, address, .. }, _) = read(bytes);
            let event = match header.detail {
                release::FREE => HeapEvent::Free { address },
                release::REALLOC_BEGIN => HeapEvent::ReallocBegin { address },
                detail => HeapEvent::ReallocEnd { freed: detail == release::REALLOC_FREED },
            };
            (time, Event::Heap(space, ThreadKey(thread as u32), event))
        }
        kind::LARGE_BLOCK => {
            let (record::Alloc { address, size, stack, .. }, _) = read(bytes);
            (0, Event::LargeBlock { space, span: address..address.saturating_add(size), stack: stack_of(stack) })
        }
        kind::WRITE_FAULT => {
            let (record::WriteFault { time, address, stack, .. }, _) = read(bytes);
            (time, Event::WriteFault { space, address, stack: stack_of(stack) })
        }
        kind::MARK => {
            let (record::Mark { time, process, .. }, text) = read(bytes);
            (time, Event::Mark(ProcessKey(process as u32), text.into()))
        }
        _ => return None,
    })
}

#[inline(always)]
pub fn cause(record: &record::Level, stack_of: impl Fn(u64) -> Option<StackId>) -> Cause {
    match record.cause {
        cause::START => Cause::Start,
        cause::OUTSIDE => Cause::Outside,
        cause::OTHER => Cause::Other,
        fault => {
            let in_allocator = fault == cause::FAULT_IN_ALLOCATOR;
            Cause::Fault { address: record.address, stack: stack_of(record.stack), in_allocator }
        }
    }
}

#[inline]
pub fn notice(bytes: &[u8]) -> Notice<'_> {
    fn with_rest<'a, T: FromBytes>(bytes: &'a [u8], make: fn(T, &'a [u8]) -> Notice<'a>) -> Notice<'a> {
        let (record, rest) = read(bytes);
        make(record, rest)
    }
    match read::<Header>(bytes).0.kind {
        kind::LEVEL => Notice::Level(read(bytes).0),
        kind::CHARGE => Notice::Charge(read(bytes).0),
        kind::TICK => Notice::Tick,
        kind::CALL => Notice::Call(read(bytes).0),
        kind::REGION => Notice::Region(read(bytes).0),
        kind::TASK => Notice::Task(read(bytes).0),
        kind::SPACE_GONE => Notice::SpaceGone(read(bytes).0),
        kind::FILE => with_rest(bytes, file),
        kind::SHARED_FILE => Notice::SharedFile(read(bytes).0),
        kind::BUFFER => Notice::Buffer(read(bytes).0),
        kind::BYTES => with_rest(bytes, Notice::Bytes),
        kind::STACK => with_rest(bytes, Notice::Stack),
        kind::PYTHON_FRAMES => with_rest(bytes, Notice::PythonFrames),
        kind::PYTHON_CODE => Notice::PythonCode(read(bytes).0),
        unknown => unreachable!("the programs send no record of kind {unknown}"),
    }
}

pub fn counter(detail: u8) -> Counter {
    match detail {
        counter::FILE => Counter::File,
        counter::ANON => Counter::Anon,
        counter::SWAP => Counter::Swap,
        counter::SHMEM => Counter::Shmem,
        _ => Counter::Hugetlb,
    }
}

/// The path's `names` come innermost first, each with a zero after it.
fn file(record: record::File, names: &[u8]) -> Notice<'_> {
    let mut path = PathBuf::from("/");
    path.extend(names.rsplit(|&letter| letter == 0).filter(|name| !matches!(*name, [] | b"/")).map(OsStr::from_bytes));
    let record::File { id, inode, magic, block_size, volume, device_number, .. } = record;
    let split = |number: u32| (number >> 20, number & 0xf_ffff);
    let (volume, device) = (Some(split(volume as u32)), (device_number != 0).then(|| split(device_number)));
    Notice::File(id, Description { path, volume, inode, file_system: magic, block_size, device })
}

pub fn syscall(record: &record::Call, source: Option<Source>, stack: Option<StackId>) -> Syscall {
    Syscall {
        call: tracer_ebpf::arch::call(record.number as u32),
        arguments: record.arguments,
        result: record.result,
        source,
        segment_bytes: record.length,
        by_allocator: record.header.detail & call_flag::BY_ALLOCATOR != 0,
        stack,
    }
}

/// A mapping that `exec` has made, and its offset in the file if it is code.
pub fn region(record: &record::Region, source: Option<Source>) -> Region {
    let has = |flag| record.vm_flags & flag != 0;
    let anonymous = if has(VM_DONTEXPAND) { Backing::Kernel } else { Backing::Private };
    let purpose = if has(VM_GROWSDOWN) { Purpose::MainStack } else { Purpose::Image };
    let mapping = NewMapping {
        backing: source.map_or(anonymous, |source| source.backing),
        accessible: has(VM_ACCESS),
        contents: source.map(|source| Contents { inode: source.inode, offset: record.page_offset * page_size() }),
        ..NewMapping::private(record.start..record.end, purpose)
    };
    Region { mapping, file: None, hidden_file: None, offset: record.page_offset * page_size(), is_code: has(VM_EXEC) }
}

#[cfg(test)]
mod tests {
    use zerocopy::{FromZeros, Immutable, IntoBytes};

    use super::*;

    fn header(kind: u8, detail: u8) -> Header {
        Header { kind, detail, space: 3, ..Header::new_zeroed() }
    }

    /// Only stack 77 is known.
    fn decoded(record: impl IntoBytes + Immutable) -> Option<(u64, Event)> {
        event(record.as_bytes(), |id| (id == 77).then_some(StackId(1)))
    }

    #[test]
    fn heap_calls_keep_their_thread_and_lose_a_stack_that_is_unknown() {
        let heap = |time, event| Some((time, Event::Heap(SpaceId(3), ThreadKey(9), event)));
        let alloc =
            |stack| record::Alloc { header: header(kind::ALLOC, 1), thread: 9, time: 5, address: 16, size: 8, stack };
        let block = |stack| HeapEvent::Alloc { address: 16, size: 8, stack, resized: true };
        assert_eq!([alloc(77), alloc(78)].map(decoded), [heap(5, block(Some(StackId(1)))), heap(5, block(None))]);
        let free =
            |detail| decoded(record::Free { header: header(kind::FREE, detail), thread: 9, time: 6, address: 16 });
        assert_eq!(free(release::FREE), heap(6, HeapEvent::Free { address: 16 }));
        assert_eq!(free(release::REALLOC_FREED), heap(6, HeapEvent::ReallocEnd { freed: true }));
    }

    #[test]
    fn a_path_is_turned_around_and_may_hold_any_bytes() {
        let record = record::File {
            header: header(kind::FILE, 0),
            id: 8,
            device_number: 1 << 20 | 5,
            ..FromZeros::new_zeroed()
        };
        let bytes = [record.as_bytes(), b"caf\xe9\0/\0dev\0/\0"].concat();
        assert!(event(&bytes, |_| None).is_none());
        let Notice::File(8, file) = notice(&bytes) else { panic!("it is a file") };
        assert_eq!((file.path.as_os_str().as_bytes(), file.device), (&b"/dev/caf\xe9"[..], Some((1, 5))));
    }

    #[test]
    fn a_loss_is_marked_in_the_class_of_its_record() {
        let mark = |kind, losses| loss_mark(Header { losses, ..header(kind, 0) });
        assert_eq!([mark(kind::FREE, 0), mark(kind::FREE, 2)], [None, Some((class::HEAP, 2))]);
        assert_eq!(
            [mark(kind::CHARGE, 1), mark(kind::TASK, 1)],
            [Some((class::LEVELS, 1)), Some((class::PROCESSES, 1))]
        );
    }
}
