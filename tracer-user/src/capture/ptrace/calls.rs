//! What happens just before and just after each system call that can change memory.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use tracer_ebpf::call::{Call, OpenFlags, PathArguments};

use super::memory_files::Key;
use super::privilege;
use super::reading::Occasion;
use super::tree::Tree;
use crate::capture::syscall::Syscall;
use crate::event::SpaceId;
use crate::launch::tracee::Tracee;

/// A call that opens a file matters only with one of these flags.
pub const WRITING: u64 = (libc::O_WRONLY | libc::O_RDWR) as u64;

const HERE: u64 = libc::AT_FDCWD as u64;

/// A call whose result is still to come.
pub enum Pending {
    Mapping {
        space: SpaceId,
        call: Syscall,
    },
    Exec(SpaceId),
    Open,
    /// It takes a memory file's last name.
    Unlink(Key),
    Truncate(PathBuf),
}

impl Tree {
    pub fn enter_call(&mut self, pid: u32, tracee: Tracee, call: Call, arguments: [u64; 6]) -> Option<Pending> {
        let argument = |index: u8| arguments[usize::from(index)];
        let path = |at: PathArguments| tracee.path(at.folder.map_or(HERE, argument), argument(at.name));
        match call {
            Call::Exec(program) => self.enter_exec(pid, path(program)?),
            call if call.changes_mappings() => self.enter_mapping(pid, Syscall::entered(call, arguments)),
            Call::Ptrace if arguments[0] == libc::PTRACE_TRACEME as u64 => {
                self.let_go(pid, "a process asked for a debugger of its own");
                None
            }
            Call::Open(OpenFlags::NewMemoryFile) => Some(Pending::Open),
            Call::Open(OpenFlags::Argument(flags)) => self.enter_open(argument(flags)),
            Call::Open(OpenFlags::Behind(pointer)) => self.enter_open(tracee.word(argument(pointer))?),
            Call::Open(OpenFlags::Creating) => self.enter_open(WRITING | libc::O_TRUNC as u64),
            _ if self.memory_files.is_empty() => None,
            Call::Close => {
                self.refresh_memory_files();
                if self.memory_files.may_end_at_close() {
                    self.read(Occasion::Release);
                }
                None
            }
            Call::Shrink | Call::Fallocate => {
                self.before_files_shrink();
                None
            }
            Call::Truncate(file) => {
                self.before_files_shrink();
                path(file).map(Pending::Truncate)
            }
            Call::Unlink { path: name, flags } if flags.is_none_or(|flags| argument(flags) == 0) => {
                self.enter_unlink(path(name)?)
            }
            _ => None,
        }
    }

    /// `result` is `None` if the call has failed.
    pub fn leave_call(&mut self, pid: u32, tracee: Tracee, call: Pending, result: Option<u64>) {
        self.abandon_call(&call);
        match (call, result) {
            (Pending::Mapping { space, call }, _) => self.leave_mapping(pid, tracee, space, call, result),
            (Pending::Open, Some(descriptor)) => self.note_file(pid, tracee.descriptor(descriptor)),
            (Pending::Truncate(path), Some(_)) => self.note_file(pid, path),
            (Pending::Unlink(file), Some(_)) => self.memory_files.unlinked(file),
            _ => {}
        }
    }

    pub fn abandon_call(&mut self, call: &Pending) {
        if let Pending::Mapping { space, .. } | Pending::Exec(space) = call {
            self.spaces.entry(*space).and_modify(|space| space.releases_under_way -= 1);
        }
    }

    fn enter_exec(&mut self, pid: u32, program: PathBuf) -> Option<Pending> {
        // A search of PATH tries many names.
        let file = std::fs::metadata(&program).ok()?;
        if self.space_of(pid).is_some_and(|space| space.users == [pid]) {
            self.read(Occasion::End);
        }
        if privilege::would_be_withheld(pid, &program, &file) {
            self.let_go(pid, "a setuid program would not get its privileges under ptrace");
            return None;
        }
        let space = self.space_of(pid).filter(|space| space.users == [pid])?;
        space.releases_under_way += 1;
        Some(Pending::Exec(space.id))
    }

    fn enter_open(&mut self, flags: u64) -> Option<Pending> {
        if flags & libc::O_TRUNC as u64 != 0 {
            self.before_files_shrink();
        }
        (flags & WRITING != 0).then_some(Pending::Open)
    }

    fn enter_unlink(&mut self, path: PathBuf) -> Option<Pending> {
        let file = self.memory_files.with_only_name(&path)?;
        self.before_files_shrink();
        Some(Pending::Unlink(file))
    }

    fn before_files_shrink(&mut self) {
        self.refresh_memory_files();
        if self.memory_files.bytes() > 0 {
            self.read(Occasion::Release);
        }
    }

    /// Follows the file behind a link in `/proc`, if it is in memory.
    fn note_file(&mut self, pid: u32, link: PathBuf) {
        if let Some(process) = self.processes.get(&pid) {
            self.memory_files.note(link, process.space, &mut self.files, &mut self.events);
        }
    }

    /// Follows the memory files that a process has come with, and may write to.
    pub fn note_descriptors(&mut self, pid: u32) {
        let thread = self.processes[&pid].threads[0];
        for entry in std::fs::read_dir(format!("/proc/{thread}/fd")).into_iter().flatten().flatten() {
            // The mode of the link itself says how the file was opened.
            if entry.metadata().is_ok_and(|link| link.mode() & libc::S_IWUSR != 0) {
                self.note_file(pid, entry.path());
            }
        }
    }
}
