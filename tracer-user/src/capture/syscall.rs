//! What a successful system call means for the mappings.

use tracer_ebpf::call::Call;

use crate::arch::{ADDRESS_SPACE_BYTES, huge_page_size, page_size};
use crate::event::{Address, Backing, Contents, Inode, MapEvent, NewMapping, Purpose, Span, StackId};

const MADV_DONTNEED_LOCKED: i32 = 24;
const MADV_GUARD_INSTALL: i32 = 102;

/// What the descriptor of an `mmap`, or the segment of a `shmat`, refers to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Source {
    /// `Private` stands for `/dev/zero`, which gives anonymous memory.
    pub backing: Backing,
    pub huge_page: Option<u64>,
    pub inode: Inode,
}

pub struct Syscall {
    pub call: Call,
    pub arguments: [u64; 6],
    pub result: u64,
    pub source: Option<Source>,
    /// The size of the segment, for `shmat`.
    pub segment_bytes: u64,
    pub by_allocator: bool,
    pub stack: Option<StackId>,
}

fn pages(start: Address, length: u64, page: u64) -> Span {
    start - start % page_size()..start.saturating_add(length).checked_next_multiple_of(page).unwrap_or(start)
}

fn has(flags: u64, flag: i32) -> bool {
    flags & flag as u64 != 0
}

fn is_accessible(protection: u64) -> bool {
    has(protection, libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC)
}

impl Syscall {
    /// A call of which only the arguments are known yet.
    pub fn entered(call: Call, arguments: [u64; 6]) -> Self {
        Self { call, arguments, result: 0, source: None, segment_bytes: 0, by_allocator: false, stack: None }
    }

    pub fn event(&self) -> Option<MapEvent> {
        let [first, second, third, fourth, ..] = self.arguments;
        let span = self.span();
        Some(match self.call {
            Call::Mmap => MapEvent::Map { mapping: self.mapping(), fixed: has(fourth, libc::MAP_FIXED) },
            Call::Munmap => MapEvent::Unmap(span),
            Call::Mprotect => MapEvent::Protect { span, accessible: is_accessible(third) },
            Call::Mremap => MapEvent::Remap {
                from: pages(first, second, page_size()),
                to: span,
                fixed: has(fourth, libc::MREMAP_FIXED),
                keep_source: has(fourth, libc::MREMAP_DONTUNMAP),
            },
            Call::Brk => MapEvent::Break { address: self.result, by_allocator: self.by_allocator, stack: self.stack },
            Call::Madvise => match third as i32 {
                libc::MADV_DONTNEED | MADV_DONTNEED_LOCKED | MADV_GUARD_INSTALL => MapEvent::Discard(span),
                libc::MADV_REMOVE => MapEvent::Punch(span),
                libc::MADV_FREE => MapEvent::LazyFree(span),
                _ => return None,
            },
            Call::Shmat => MapEvent::Map {
                mapping: NewMapping {
                    backing: Backing::SharedAnonymous,
                    huge_page: self.source.and_then(|source| source.huge_page),
                    contents: self.source.map(|source| Contents { inode: source.inode, offset: 0 }),
                    stack: self.stack,
                    ..NewMapping::private(span, Purpose::Segment(self.result))
                },
                fixed: has(third, libc::SHM_REMAP),
            },
            Call::Shmdt => MapEvent::Detach(first),
            Call::Mlock | Call::Mlock2 => {
                let populates = self.call == Call::Mlock || !has(third, libc::MLOCK_ONFAULT as i32);
                MapEvent::Lock { span, is_locked: true, populates, later: None, stack: self.stack }
            }
            Call::Mlockall => MapEvent::Lock {
                span: if has(first, libc::MCL_CURRENT) { span } else { 0..0 },
                is_locked: true,
                populates: !has(first, libc::MCL_ONFAULT),
                later: Some(has(first, libc::MCL_FUTURE)),
                stack: self.stack,
            },
            Call::Munlock | Call::Munlockall => {
                let later = (self.call == Call::Munlockall).then_some(false);
                MapEvent::Lock { span, is_locked: false, populates: false, later, stack: None }
            }
            _ => return None,
        })
    }

    /// Before the call: the most memory that it can give back, in a space of this size and with this break.
    pub fn most_released(&self, mapped_bytes: u64, program_break: Address) -> u64 {
        let length = |span: &Span| span.end.saturating_sub(span.start);
        match &self.event() {
            Some(MapEvent::Map { mapping, fixed: true }) if self.call == Call::Mmap => length(&mapping.span),
            Some(MapEvent::Map { fixed: true, .. } | MapEvent::Detach(_)) => mapped_bytes,
            Some(
                MapEvent::Unmap(span)
                | MapEvent::Discard(span)
                | MapEvent::Punch(span)
                | MapEvent::Lock { span, is_locked: false, .. },
            ) => length(span),
            Some(MapEvent::Remap { from, to, fixed, .. }) => {
                length(from).saturating_sub(length(to)) + if *fixed { length(to) } else { 0 }
            }
            Some(MapEvent::Break { .. }) if self.arguments[0] != 0 => program_break.saturating_sub(self.arguments[0]),
            _ => 0,
        }
    }

    /// The addresses that the call acts on, and so those that it may have populated.
    pub fn span(&self) -> Span {
        let [first, second, third, ..] = self.arguments;
        match self.call {
            Call::Mmap => pages(self.result, second, self.huge_page().unwrap_or(page_size())),
            Call::Mremap => pages(self.result, third, page_size()),
            Call::Shmat => pages(self.result, self.segment_bytes, page_size()),
            // Its record has one buffer in place of the list.
            Call::Read | Call::ReadVector => pages(second, self.result, page_size()),
            Call::Brk => pages(0, self.result, page_size()),
            Call::Mlockall | Call::Munlockall => pages(0, ADDRESS_SPACE_BYTES, page_size()),
            _ => pages(first, second, page_size()),
        }
    }

    /// The most that the call can have added to a file, if it writes to one.
    pub fn most_written(&self) -> Option<u64> {
        let bytes = if self.call == Call::Fallocate { self.arguments[3] } else { self.result };
        // It can start and end in the middle of a page.
        self.call.written_descriptor().map(|_| (bytes / page_size()).saturating_add(2).saturating_mul(page_size()))
    }

    /// The span and file offset of the code that the call has mapped.
    pub fn code(&self) -> Option<(Span, u64)> {
        (self.call == Call::Mmap && has(self.arguments[2], libc::PROT_EXEC)).then(|| (self.span(), self.arguments[5]))
    }

    /// For an `mmap` of a file.
    pub fn mapped_descriptor(&self) -> Option<i32> {
        (self.call == Call::Mmap && !has(self.arguments[3], libc::MAP_ANONYMOUS)).then_some(self.arguments[4] as i32)
    }

    fn huge_page(&self) -> Option<u64> {
        let flags = self.arguments[3];
        let asked = || match flags >> libc::MAP_HUGE_SHIFT & libc::MAP_HUGE_MASK as u64 {
            0 => huge_page_size(),
            bits => 1 << bits,
        };
        self.source.map_or(has(flags, libc::MAP_HUGETLB).then(asked), |source| source.huge_page)
    }

    fn mapping(&self) -> NewMapping {
        let [_, _, protection, flags, _, offset] = self.arguments;
        let file = self.source.filter(|source| source.backing != Backing::Private);
        let backing = match self.source.map_or(Backing::Private, |source| source.backing) {
            Backing::Private if has(flags, libc::MAP_SHARED) => Backing::SharedAnonymous,
            backing => backing,
        };
        let purpose = if self.by_allocator {
            Purpose::Allocator
        } else if has(flags, libc::MAP_GROWSDOWN) {
            Purpose::MainStack
        } else if has(flags, libc::MAP_STACK) {
            Purpose::ThreadStack
        } else if has(flags, libc::MAP_DENYWRITE) {
            // The kernel ignores this flag, and only glibc's loader still passes it.
            Purpose::Image
        } else {
            Purpose::General
        };
        NewMapping {
            span: self.span(),
            backing,
            accessible: is_accessible(protection),
            purpose,
            huge_page: self.huge_page(),
            contents: file.map(|source| Contents { inode: source.inode, offset }),
            is_locked: has(flags, libc::MAP_LOCKED),
            stack: self.stack,
        }
    }
}
