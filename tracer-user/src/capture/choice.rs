//! Choosing the backend.

use std::sync::Arc;

use anyhow::Result;

use super::backend::Backend;
use super::ebpf::Ebpf;
use super::notes::Notes;
use super::options::{BackendChoice, Options};
use super::ptrace::Ptrace;
use crate::binary::Library;
use crate::event::{Doubt, Sink};
use crate::host::rights;
use crate::profile::{Blame, Mode};

/// Starts the backend that `options` ask for, and takes out of them what it cannot do.
pub fn open<S: Sink>(
    mode: Mode,
    command: &[String],
    options: &mut Options,
    library: Arc<Library>,
    notes: Notes,
) -> Result<Box<dyn Backend<S>>> {
    if options.backend != BackendChoice::Ptrace {
        // The totals of a command come from the kernel alone.
        if let Err(error) = rights::need_own_proc()
            && std::mem::take(&mut options.heap)
        {
            log::warn!("the heap is not traced: {error}");
            (options.why_no_heap, options.blame) = (Doubt::ForeignProc, Blame::Touch);
        }
        match Ebpf::load(mode, options, library.clone(), notes) {
            Ok(ebpf) => return Ok(Box::new(ebpf)),
            Err(error) if options.backend == BackendChoice::Ebpf => return Err(error),
            Err(_) if !rights::may_load_ebpf() => {
                log::warn!("eBPF needs root, so this trace uses ptrace; sudo would add exact peaks and the heap");
            }
            Err(error) => {
                let cause = error.root_cause().to_string();
                let cause = cause.lines().next().unwrap_or_default();
                log::warn!("eBPF does not work here ({cause}), so this trace uses ptrace; --backend ebpf shows why");
            }
        }
    }
    rights::need_own_proc()?;
    if options.heap {
        options.why_no_heap = Doubt::HeapNeedsRoot;
    }
    if options.heap && options.blame == Blame::Touch {
        log::warn!("--blame touch needs eBPF, so memory is shown under the call that mapped it");
    }
    (options.heap, options.blame) = (false, Blame::Allocation);
    Ok(Box::new(Ptrace::new(command, options, library)))
}
