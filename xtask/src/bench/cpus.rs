//! What a page fault costs in guests that make room for few and for many CPUs.

use anyhow::Result;

use super::Lab;
use crate::vm;

const POSSIBLE_CPUS: [u8; 2] = [2, 128];

pub fn run(lab: &Lab) -> Result<()> {
    let files = ["faults.sh", "tracer", "unit_cost"].map(|name| lab.path(name));
    POSSIBLE_CPUS.into_iter().try_for_each(|possible| vm::run_program(&files, "7", possible))
}
