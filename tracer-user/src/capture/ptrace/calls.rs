//! What happens just before and just after each system call that can change memory.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use libc::{
    SYS_brk, SYS_close, SYS_close_range, SYS_creat, SYS_dup2, SYS_dup3, SYS_execve, SYS_execveat, SYS_fallocate,
    SYS_ftruncate, SYS_madvise, SYS_memfd_create, SYS_mmap, SYS_mprotect, SYS_mremap, SYS_munmap, SYS_open, SYS_openat,
    SYS_openat2, SYS_pkey_mprotect, SYS_ptrace, SYS_rename, SYS_renameat, SYS_renameat2, SYS_shmat, SYS_shmctl,
    SYS_shmdt, SYS_truncate, SYS_unlink, SYS_unlinkat,
};

use super::memory_files::Identity;
use super::privilege;
use super::reading::Occasion;
use super::tree::Tree;
use crate::capture::syscall::Syscall;
use crate::capture::tracee::Tracee;
use crate::event::SpaceId;

/// Every call that [`Tree::enter_call`] acts on, apart from [`OPENS`].
#[rustfmt::skip]
pub const FOLLOWED: [i64; 28] = [
    SYS_mmap, SYS_munmap, SYS_mremap, SYS_brk, SYS_madvise, SYS_mprotect, SYS_pkey_mprotect, SYS_shmat, SYS_shmdt,
    SYS_execve, SYS_execveat, SYS_ptrace,
    SYS_memfd_create, SYS_creat, SYS_openat2, SYS_close, SYS_close_range, SYS_dup2, SYS_dup3,
    SYS_ftruncate, SYS_fallocate, SYS_shmctl, SYS_truncate,
    SYS_unlink, SYS_unlinkat, SYS_rename, SYS_renameat, SYS_renameat2,
];
/// Calls that matter only with a flag of [`WRITING`], and the argument that holds their flags.
pub const OPENS: [(i64, usize); 2] = [(SYS_open, 1), (SYS_openat, 2)];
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
    Unlink(Identity),
    Truncate(PathBuf),
}

impl Tree {
    pub fn enter_call(&mut self, pid: u32, tracee: Tracee, number: i64, arguments: [u64; 6]) -> Option<Pending> {
        let [first, second, third, fourth, _, _] = arguments;
        #[expect(non_upper_case_globals, reason = "libc names the calls so")]
        match number {
            SYS_execve => self.enter_exec(pid, tracee.path(HERE, first)?),
            SYS_execveat => self.enter_exec(pid, tracee.path(first, second)?),
            SYS_mmap | SYS_munmap | SYS_mremap | SYS_brk | SYS_madvise | SYS_mprotect | SYS_pkey_mprotect
            | SYS_shmat | SYS_shmdt => self.enter_mapping(pid, Syscall::entered(number as u32, arguments)),
            SYS_ptrace if first == libc::PTRACE_TRACEME as u64 => {
                self.let_go(pid, "a process asked for a debugger of its own");
                None
            }
            SYS_memfd_create => Some(Pending::Open),
            SYS_open => self.enter_open(second),
            SYS_openat => self.enter_open(third),
            SYS_creat => self.enter_open(WRITING | libc::O_TRUNC as u64),
            SYS_openat2 => self.enter_open(tracee.word(third)?),
            _ if self.memory_files.is_empty() => None,
            SYS_close | SYS_close_range | SYS_dup2 | SYS_dup3 => {
                self.refresh_memory_files();
                if self.memory_files.may_end_at_close() {
                    self.read(Occasion::Release);
                }
                None
            }
            SYS_ftruncate | SYS_fallocate | SYS_shmctl => {
                self.before_files_shrink();
                None
            }
            SYS_truncate => {
                self.before_files_shrink();
                tracee.path(HERE, first).map(Pending::Truncate)
            }
            SYS_unlink => self.enter_unlink(tracee.path(HERE, first)?),
            SYS_unlinkat => self.enter_unlink(tracee.path(first, second)?),
            SYS_rename => self.enter_unlink(tracee.path(HERE, second)?),
            SYS_renameat => self.enter_unlink(tracee.path(third, fourth)?),
            SYS_renameat2 if arguments[4] == 0 => self.enter_unlink(tracee.path(third, fourth)?),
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
