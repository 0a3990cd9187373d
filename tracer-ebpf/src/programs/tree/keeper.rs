//! tracer's own process that places and removes probes.
//!
//! Removing one from a page that a fork shares makes a copy and frees that, so the target's counter falls and no page
//! is gone. The keeper's charges tell which it was.

use tracer_ebpf::arch::CLOSE;

use super::task;
use crate::arch::UserRegisters;
use crate::base::kernel::{current, current_process, field, setting};
use crate::base::shared::Word;

static PROCESS: Word = Word::new(0);

/// The current task is changing a traced address space from outside. No other child of tracer's does.
#[inline(always)]
pub fn recognise() {
    if setting!(heap) != 0 && task::is_tracer(field!(current(), task_real_parent)) {
        PROCESS.set(current_process().into());
    }
}

#[inline(always)]
pub fn is_removing_probes() -> bool {
    let is_keeper = setting!(heap) != 0 && PROCESS.get() != 0 && PROCESS.get() == u64::from(current_process());
    is_keeper && UserRegisters::with_current(UserRegisters::syscall) == CLOSE
}
