//! The mappings of an address space, from `/proc/PID/maps`.
//!
//! The target chooses the paths in there. `procfs` refuses one that is not UTF-8, and panics on one such as `/SYSV`.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use tracer_ebpf::record::HUGETLBFS_MAGIC;

use crate::event::{Backing, MapEvent, NewMapping, Purpose, Span};
use crate::host::description::Description;

pub struct Region {
    /// With `file`, the backing is still to be filled in.
    pub mapping: NewMapping,
    pub file: Option<Description>,
    /// For shared memory that is no file to its program, the file that the kernel keeps it in.
    pub hidden_file: Option<Description>,
    pub offset: u64,
    pub is_code: bool,
}

impl Region {
    /// The file offset, if it is code.
    pub fn code_offset(&self) -> Option<u64> {
        self.is_code.then_some(self.offset)
    }

    pub fn is_vdso(&self) -> bool {
        self.is_code && self.mapping.backing == Backing::Kernel
    }

    /// Whether its pages can count in the kernel's resident counters. Those of hugetlb and of devices do not.
    pub fn may_be_resident(&self) -> bool {
        let is_counted = |file: &Description| file.file_system != HUGETLBFS_MAGIC && file.device.is_none();
        self.mapping.backing != Backing::Kernel && self.file.as_ref().is_none_or(is_counted)
    }
}

/// The mappings of a process. A first thread that has exited shows none, so this takes any thread.
pub fn regions(pid: u32) -> Result<Vec<Region>> {
    let threads = super::threads(pid);
    ensure!(!threads.is_empty(), "it has ended");
    for thread in threads {
        match read(thread) {
            Ok(text) if !text.is_empty() => return Ok(lines(&text).filter_map(|line| line.region(thread)).collect()),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return Err(error.into()),
            _ => {}
        }
    }
    Ok(Vec::new())
}

/// The locks of a thread's address space. A locked stack is the sign of `mlockall`, which is taken to cover later mappings.
pub fn locks(thread: u32) -> Vec<MapEvent> {
    // Reading `smaps` walks all page tables.
    let status = std::fs::read(format!("/proc/{thread}/status")).unwrap_or_default();
    let is_zero = |line: &[u8]| line.strip_prefix(b"VmLck:").is_some_and(|size| size.trim_ascii() == b"0 kB");
    if status.split(|&letter| letter == b'\n').any(is_zero) {
        return Vec::new();
    }
    let text = std::fs::read(format!("/proc/{thread}/smaps")).unwrap_or_default();
    let (mut locks, mut latest) = (Vec::new(), None);
    for line in text.split(|&letter| letter == b'\n') {
        let flags = line.strip_prefix(b"VmFlags:").unwrap_or_default();
        latest = Line::parse(line).or(latest);
        if let Some(mapping) = latest.take_if(|_| flags.split(u8::is_ascii_whitespace).any(|flag| flag == b"lo")) {
            let later = (mapping.name == b"[stack]").then_some(true);
            locks.push(MapEvent::Lock { span: mapping.span, is_locked: true, populates: false, later, stack: None });
        }
    }
    locks
}

/// The program break, rounded up to a page, once it has moved.
pub fn heap_end(thread: u32) -> Option<u64> {
    lines(&read(thread).ok()?).filter(|line| line.name == b"[heap]").map(|line| line.span.end).max()
}

/// Whether the thread has a file with this inode mapped.
pub fn maps_inode(thread: u32, inode: u64) -> bool {
    read(thread).is_ok_and(|text| lines(&text).any(|line| line.inode == inode))
}

pub(super) struct SharedMapping {
    pub file: Description,
    pub handles: [PathBuf; 2],
    pub bytes: u64,
}

pub(super) fn shared(thread: u32) -> Vec<SharedMapping> {
    let describe = |line: Line| {
        let file = line.region(thread).and_then(|region| region.file.or(region.hidden_file))?;
        Some(SharedMapping { file, handles: line.handles(thread), bytes: line.span.end - line.span.start })
    };
    let text = read(thread).unwrap_or_default();
    lines(&text).filter(|line| line.permissions.contains('s')).filter_map(describe).collect()
}

fn read(thread: u32) -> std::io::Result<Vec<u8>> {
    std::fs::read(format!("/proc/{thread}/maps"))
}

/// The kernel escapes a newline in a path.
fn lines(text: &[u8]) -> impl Iterator<Item = Line<'_>> {
    text.split(|&letter| letter == b'\n').filter_map(Line::parse)
}

struct Line<'a> {
    span: Span,
    /// Such as `r-xp`.
    permissions: &'a str,
    offset: u64,
    volume: (u32, u32),
    inode: u64,
    /// A path, a label in brackets, or nothing.
    name: &'a [u8],
}

impl<'a> Line<'a> {
    /// `START-END PERMISSIONS OFFSET DEVICE INODE NAME`
    fn parse(line: &'a [u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&letter| letter == b' ');
        let mut word = || str::from_utf8(fields.next()?).ok();
        let ((start, end), permissions) = (word()?.split_once('-')?, word()?);
        let (offset, (major, minor), inode) = (word()?, word()?.split_once(':')?, word()?);
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let name = fields.next().unwrap_or_default().trim_ascii_start();
        let (span, volume) = (hex(start)?..hex(end)?, (hex(major)? as u32, hex(minor)? as u32));
        Some(Self { span, permissions, offset: hex(offset)?, volume, inode: inode.parse().ok()?, name })
    }

    fn region(&self, thread: u32) -> Option<Region> {
        let anonymous = if self.permissions.contains('s') { Backing::SharedAnonymous } else { Backing::Private };
        let mut file = None;
        let (backing, purpose) = match self.name {
            b"[vsyscall]" => return None,
            name if name.starts_with(b"[uprobes") => return None,
            b"[heap]" => (Backing::Private, Purpose::Allocator),
            b"[stack]" => (Backing::Private, Purpose::MainStack),
            b"" | b"/dev/zero (deleted)" => (anonymous, Purpose::General),
            name if name.starts_with(b"[anon") => (anonymous, Purpose::General),
            [b'[', .., b']'] => (Backing::Kernel, Purpose::General),
            name if is_segment(name) => {
                (Backing::SharedAnonymous, Purpose::Segment(self.span.start.saturating_sub(self.offset)))
            }
            _ => {
                file = Some(self.file(thread));
                (anonymous, Purpose::General)
            }
        };
        let (span, accessible) = (self.span.clone(), self.permissions.contains(['r', 'w', 'x']));
        let mapping = NewMapping { backing, accessible, ..NewMapping::private(span, purpose) };
        let hidden_file = (file.is_none() && backing == Backing::SharedAnonymous).then(|| {
            let path = if is_segment(self.name) { self.path() } else { "[shared anonymous]".as_ref() };
            Description::of(path, &self.handles(thread)[0]).unwrap_or_else(|| Description::in_memory(path, self.inode))
        });
        Some(Region { mapping, file, hidden_file, offset: self.offset, is_code: self.permissions.contains('x') })
    }

    fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(self.name))
    }

    /// Two ways to its file. Only root may follow the first.
    fn handles(&self, thread: u32) -> [PathBuf; 2] {
        let link = PathBuf::from(format!("/proc/{thread}/map_files/{:x}-{:x}", self.span.start, self.span.end));
        let mut in_root = PathBuf::from(format!("/proc/{thread}/root"));
        in_root.as_mut_os_string().push(self.path());
        [link, in_root]
    }

    fn file(&self, thread: u32) -> Description {
        let found = self.handles(thread).iter().find_map(|handle| Description::of(self.path(), handle));
        found.unwrap_or_else(|| Description::guess(self.path(), self.volume, self.inode))
    }
}

/// The kernel names a System V segment after its key.
fn is_segment(name: &[u8]) -> bool {
    let key = name.strip_prefix(b"/SYSV").and_then(|rest| rest.strip_suffix(b" (deleted)"));
    key.is_some_and(|key| key.len() == 8 && key.iter().all(u8::is_ascii_hexdigit))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No thread has the id 0, so each file is known by its name alone.
    fn region(permissions: &str, name: &[u8]) -> Option<Region> {
        let head = format!("5000-7000 {permissions} 00001000 00:01 7      ");
        Line::parse(&[head.as_bytes(), name].concat()).unwrap().region(0)
    }

    #[test]
    fn any_path_is_a_file() {
        for name in [&b"/SYSV"[..], b"/SYSVinit.data", b"/caf\xe9 [1]"] {
            let Region { mapping, file, offset, is_code, .. } = region("r-xp", name).unwrap();
            assert_eq!(file.unwrap().path.as_os_str().as_bytes(), name);
            assert_eq!((mapping.span, offset, is_code), (0x5000..0x7000, 0x1000, true));
        }
    }

    #[test]
    fn the_kernels_own_names_are_no_files() {
        let cases = [
            ("rw-p", "", Backing::Private),
            ("rw-p", "[anon:pool]", Backing::Private),
            ("rw-s", "/dev/zero (deleted)", Backing::SharedAnonymous),
            ("rw-s", "/SYSV0000abcd (deleted)", Backing::SharedAnonymous),
            ("r-xp", "[vdso]", Backing::Kernel),
        ];
        for (permissions, name, backing) in cases {
            let found = region(permissions, name.as_bytes()).unwrap();
            assert!(found.file.is_none() && found.mapping.backing == backing, "{name}");
        }
        assert!(region("--xp", b"[vsyscall]").is_none());
    }
}
