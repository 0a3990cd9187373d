//! Writing and reading the BPF maps through programs, which unlike the calls for maps never make the kernel skip one.

use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tracer_ebpf::arch::Rule;
use tracer_ebpf::hash::mix;
use tracer_ebpf::python::Interpreter;
use tracer_ebpf::state::{Costs, Totals, errand};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::sys::{self, Visitor};

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct Counts {
    pub totals: Totals,
    /// Summed over the CPUs.
    pub costs: Costs,
}

#[derive(Clone)]
pub struct Errands {
    writer: Arc<OwnedFd>,
    reader: Arc<Visitor>,
}

impl Errands {
    /// With the programs `errand` and `read_totals`.
    pub fn new(writer: OwnedFd, reader: impl AsFd) -> Result<Self> {
        let (writer, reader) = (Arc::new(writer), Arc::new(Visitor::new(reader.as_fd(), std::process::id())?));
        let errands = Self { writer, reader };
        errands.run(errand::MEET, 0, ()).map(|()| errands)
    }

    /// Traces this child of tracer's from its `exec`.
    pub fn expect(&self, pid: u32) -> Result<()> {
        self.run(errand::EXPECT, pid.into(), ())
    }

    /// Has a record show how far the runs of faults have come.
    pub fn tick(&self) {
        let _ = self.run(errand::TICK, 0, ());
    }

    /// Wakes the collector, while the heap is traced.
    pub fn wake(&self) {
        let _ = self.run(errand::WAKE, 0, ());
    }

    pub fn counts(&self) -> Result<Counts> {
        self.reader.read().context("cannot read the kernel side's totals")
    }

    /// Each of these fails when its map is full.
    pub fn add_rule(&self, file_key: u64, offset: u64, rule: Rule) -> Result<()> {
        self.run(errand::ADD_RULE, file_key, [offset, rule.to_bits()])
    }

    pub fn add_interpreter(&self, space: u32, interpreter: Interpreter) -> Result<()> {
        self.run(errand::ADD_INTERPRETER, space.into(), interpreter)
    }

    pub fn add_wish(&self, pid: u32) -> Result<()> {
        self.run(errand::ADD_WISH, pid.into(), ())
    }

    pub fn remove_interpreter(&self, space: u32) {
        let _ = self.run(errand::REMOVE_INTERPRETER, space.into(), ());
    }

    pub fn remove_wish(&self, pid: u32) {
        let _ = self.run(errand::REMOVE_WISH, pid.into(), ());
    }

    pub fn end_heap(&self) -> Result<()> {
        self.run(errand::END_HEAP, 0, ())
    }

    /// The cgroup is at `path` from the open folder, or will be.
    pub fn watch_cgroup(&self, folder: RawFd, path: &Path) -> Result<()> {
        let letters = path.iter().rev().flat_map(|name| name.as_encoded_bytes().iter().chain(&[0]));
        let hash = letters.fold(0, |hash, &letter| mix(hash, letter.into()));
        self.run(errand::WATCH_CGROUP, folder as u64, [path.iter().count() as u64, hash])
    }

    /// Has it reported under `id` when this memory file shrinks.
    pub fn follow_file(&self, file: RawFd, id: u64) -> Result<()> {
        self.run(errand::FOLLOW_FILE, file as u64, id)
    }

    fn run<T: IntoBytes + Immutable>(&self, what: u64, first: u64, rest: T) -> Result<()> {
        let mut words = [0; errand::WORDS];
        (words[0], words[1]) = (what, first);
        words[2..].as_mut_bytes()[..size_of::<T>()].copy_from_slice(rest.as_bytes());
        ensure!(sys::run(self.writer.as_fd(), &words)? == 1, "the kernel side has no room");
        Ok(())
    }
}
