//! `--verbose` for the kernel side: what its programs have given up on.

use std::os::fd::{AsFd, OwnedFd};

use anyhow::Result;
use aya::programs::RawTracePoint;
use aya_log::EbpfLogger;

use super::object::LOGGING_PROGRAM as PROGRAM;
use crate::capture::ebpf::sys;

pub struct KernelLog {
    program: OwnedFd,
    logger: EbpfLogger<&'static dyn log::Log>,
}

impl KernelLog {
    /// `None` unless such lines are shown.
    pub fn start(ebpf: &mut aya::Ebpf) -> Result<Option<Self>> {
        if !log::log_enabled!(log::Level::Debug) {
            return Ok(None);
        }
        let program: &mut RawTracePoint = ebpf.program_mut(PROGRAM).expect("the object has the program").try_into()?;
        program.load()?;
        Ok(Some(Self { program: program.fd()?.as_fd().try_clone_to_owned()?, logger: EbpfLogger::init(ebpf)? }))
    }

    pub fn flush(&mut self) {
        // The kernel refuses an empty list of arguments.
        if let Err(error) = sys::run(self.program.as_fd(), &[0]) {
            log::debug!("cannot run {PROGRAM}: {error}");
        }
        self.logger.flush();
    }
}
