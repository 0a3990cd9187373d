//! The parts of the model, from which moments and drafts are taken.

use super::cgroup::Account;
use super::course::Course;
use super::memory::Memory;
use super::processes::Processes;
use super::remarks::Remarks;
use super::sites::growth::Growth;
use super::threads::Threads;

#[derive(Default)]
pub struct State {
    pub processes: Processes,
    pub threads: Threads,
    pub memory: Memory,
    pub growth: Growth,
    pub course: Course,
    pub cgroup: Account,
    pub remarks: Remarks,
}
