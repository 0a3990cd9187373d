//! What happens just before and just after each system call that can change memory.

use std::path::PathBuf;

use tracer_ebpf::call::{Call, OpenFlags, PathArguments};
use tracer_ebpf::mark::PREFIX;

use super::memory_files::{Key, MemoryFiles};
use super::privilege;
use super::processes::Processes;
use super::sharing::Occasion;
use super::space::Space;
use super::tree::Tree;
use crate::capture::syscall::Syscall;
use crate::event::{Event, MapEvent, ProcessKey, SpaceId, Untraced};
use crate::launch::tracee::Tracee;

/// A call that opens a file matters only with one of these flags.
pub const WRITING: u64 = (libc::O_WRONLY | libc::O_RDWR) as u64;

const HERE: u64 = libc::AT_FDCWD as u64;

/// A call whose result is still to come.
pub enum Pending {
    Mapping {
        space: SpaceId,
        call: Syscall,
        most_released: u64,
    },
    Exec(SpaceId),
    Open,
    /// It takes a memory file's last name.
    Unlink(Key),
    Truncate(PathBuf),
    ResizePipe(PathBuf),
    /// It writes these bytes, or else as many as it returns.
    Write(Option<u64>),
}

/// At the start of a call by a thread of the process `pid`.
pub fn enter(tree: &mut Tree, pid: u32, tracee: Tracee, call: Call, arguments: [u64; 6]) -> Option<Pending> {
    let argument = |index: u8| arguments[usize::from(index)];
    let path = |at: PathArguments| tracee.path(at.folder.map_or(HERE, argument), argument(at.name));
    tree.readings.inodes_made += u64::from(call.makes_inode(arguments[1], arguments[2]));
    match call {
        Call::Exec(program) => enter_exec(tree, pid, path(program)?),
        call if call.changes_mappings() => enter_mapping(tree, pid, Syscall::entered(call, arguments)),
        Call::Ptrace if arguments[0] == libc::PTRACE_TRACEME as u64 => {
            tree.let_go(pid, Untraced::WantsDebugger);
            None
        }
        Call::Fcntl if arguments[1] as i32 == libc::F_SETPIPE_SZ => {
            Some(Pending::ResizePipe(tracee.descriptor(arguments[0])))
        }
        Call::Open(OpenFlags::NewMemoryFile) => Some(Pending::Open),
        Call::Open(OpenFlags::Argument(flags)) => enter_open(tree, argument(flags)),
        Call::Open(OpenFlags::Behind(pointer)) => enter_open(tree, tracee.word(argument(pointer))?),
        Call::Open(OpenFlags::Creating) => enter_open(tree, WRITING | libc::O_TRUNC as u64),
        Call::Write { .. } | Call::Send => Some(Pending::Write(None)),
        Call::Fallocate => {
            before_files_shrink(tree);
            Some(Pending::Write(Some(arguments[3])))
        }
        Call::Access { name } => {
            let text = tracee.text(argument(name))?.strip_prefix(PREFIX.as_bytes())?.into();
            tree.read(Occasion::Mark);
            tree.processes.events.send(Event::Mark(ProcessKey(pid), text));
            None
        }
        _ if tree.mappings.memory_files.is_empty() => None,
        Call::Close => {
            read_if(tree, MemoryFiles::may_end_at_close);
            None
        }
        Call::Shrink => {
            before_files_shrink(tree);
            None
        }
        Call::Truncate(file) => {
            before_files_shrink(tree);
            path(file).map(Pending::Truncate)
        }
        Call::Unlink { path: name, flags } if flags.is_none_or(|flags| argument(flags) == 0) => {
            let file = tree.mappings.memory_files.with_only_name(&path(name)?)?;
            before_files_shrink(tree);
            Some(Pending::Unlink(file))
        }
        _ => None,
    }
}

/// `result` is `None` if the call has failed.
pub fn leave(tree: &mut Tree, pid: u32, tracee: Tracee, call: Pending, result: Option<u64>) {
    let (all, mappings) = (&mut tree.processes, &mut tree.mappings);
    abandon(all, &call);
    match (call, result) {
        (Pending::Mapping { space, call, most_released }, Some(result)) => {
            all.spaces.entry(space).and_modify(|space| space.end_call(most_released));
            if let Some(cause) = mappings.apply(all, pid, tracee, space, Syscall { result, ..call }) {
                tree.let_go(pid, cause);
            }
        }
        (Pending::Mapping { space, call, .. }, None) => {
            if let Some(MapEvent::Unmap(span) | MapEvent::Remap { from: span, .. }) = call.event() {
                all.spaces.entry(space).and_modify(|space| space.residency.open(&span));
            }
        }
        (Pending::Open, Some(descriptor)) => mappings.note_file(all, pid, tracee.descriptor(descriptor)),
        (Pending::Truncate(path), Some(_)) => mappings.note_file(all, pid, path),
        (Pending::ResizePipe(pipe), Some(bytes)) => tree.readings.buffers.note_size(&pipe, bytes),
        (Pending::Write(bytes), Some(result)) => {
            if let Some(Space { buffers, .. }) = all.space_of(pid) {
                buffers.written_bytes = buffers.written_bytes.saturating_add(bytes.unwrap_or(result));
            }
        }
        (Pending::Unlink(file), Some(_)) => mappings.memory_files.unlinked(file),
        _ => {}
    }
}

pub fn abandon(all: &mut Processes, call: &Pending) {
    if let Pending::Mapping { space, .. } | Pending::Exec(space) = call {
        all.spaces.entry(*space).and_modify(|space| space.releases_under_way -= 1);
    }
}

fn enter_mapping(tree: &mut Tree, pid: u32, call: Syscall) -> Option<Pending> {
    let (space, event) = (tree.processes.space_of(pid)?, call.event()?);
    let released = call.most_released(space.counters.mapped, space.program_break);
    if released > 0 && space.release(released) {
        tree.read(Occasion::Release);
    }
    let space = tree.processes.space_of(pid)?;
    space.releases_under_way += 1;
    // Another thread may be given these addresses before this one's call is seen to return.
    if let MapEvent::Unmap(span) | MapEvent::Remap { from: span, keep_source: false, .. } = &event {
        space.residency.close(span);
    }
    Some(Pending::Mapping { space: space.id, call, most_released: released })
}

fn enter_exec(tree: &mut Tree, pid: u32, program: PathBuf) -> Option<Pending> {
    // A search of PATH tries many names.
    let file = std::fs::metadata(&program).ok()?;
    if tree.processes.space_of(pid).is_some_and(|space| space.users == [pid]) {
        tree.read(Occasion::End(Some(pid)));
    }
    if privilege::would_be_withheld(pid, &program, &file) {
        tree.let_go(pid, Untraced::Setuid);
        return None;
    }
    let space = tree.processes.space_of(pid).filter(|space| space.users == [pid])?;
    space.releases_under_way += 1;
    Some(Pending::Exec(space.id))
}

fn enter_open(tree: &mut Tree, flags: u64) -> Option<Pending> {
    if flags & libc::O_TRUNC as u64 != 0 {
        before_files_shrink(tree);
    }
    (flags & WRITING != 0).then_some(Pending::Open)
}

fn before_files_shrink(tree: &mut Tree) {
    read_if(tree, |files| files.bytes() > 0);
}

fn read_if(tree: &mut Tree, matters: fn(&MemoryFiles) -> bool) {
    tree.mappings.memory_files.refresh(tree.processes.readers());
    if matters(&tree.mappings.memory_files) {
        tree.read(Occasion::Release);
    }
}
