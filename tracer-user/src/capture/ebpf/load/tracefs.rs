//! Attaching a program to a tracepoint through perf, which knows tracepoints by the numbers that tracefs gives them.

use std::fs::File;
use std::os::fd::{BorrowedFd, OwnedFd};

use anyhow::{Context, Result};
use aya_obj::generated::perf_type_id::PERF_TYPE_TRACEPOINT;
use rustix::fs::{Mode, OFlags, open, openat};
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen};

use crate::capture::ebpf::sys::{self, Extent};

/// The folder `events`.
pub struct Events(OwnedFd);

impl Events {
    pub fn open() -> Result<Self> {
        let folder = OFlags::PATH | OFlags::CLOEXEC;
        // This mount is attached nowhere, so nobody else sees it, and it ends with the descriptor.
        let mount = |_| {
            let system = fsopen("tracefs", FsOpenFlags::FSOPEN_CLOEXEC)?;
            fsconfig_create(&system)?;
            let root = fsmount(&system, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::MOUNT_ATTR_RDONLY)?;
            openat(root, "events", folder, Mode::empty())
        };
        let events = open("/sys/kernel/tracing/events", folder, Mode::empty()).or_else(mount);
        Ok(Self(events.context("tracefs is not at /sys/kernel/tracing, and tracer may not mount it")?))
    }

    /// `event` is `GROUP/TRACEPOINT`.
    pub fn attach(&self, program: BorrowedFd, event: &str) -> Result<OwnedFd> {
        let file = openat(&self.0, format!("{event}/id"), OFlags::CLOEXEC, Mode::empty())?;
        let id = std::io::read_to_string(File::from(file))?.trim().parse()?;
        let link = sys::link_to_event(program, 0, Extent::Nowhere, |attributes| {
            (attributes.type_, attributes.config) = (PERF_TYPE_TRACEPOINT as u32, id);
        });
        Ok(link?)
    }
}
