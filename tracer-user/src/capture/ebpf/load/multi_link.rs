//! Uprobe-multi links (Linux 6.6): all of a library's probes for one process in one call.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use anyhow::Result;
use aya_obj::generated::{BPF_F_UPROBE_MULTI_RETURN, bpf_attach_type};
use serde::{Deserialize, Serialize};

use super::object::{Object, Use};
use crate::capture::ebpf::sys;
use crate::host::switch::Switch;

const MULTI: bpf_attach_type = bpf_attach_type::BPF_TRACE_UPROBE_MULTI;

/// A probe's offset in its file, and its cookie.
pub type Place = (u64, u64);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Plain,
    Return,
}

/// The programs for probes of each kind.
#[derive(Clone, Copy)]
pub struct Handlers {
    pub plain: &'static str,
    /// A multi link needs none.
    pub returning: Option<&'static str>,
}

impl Handlers {
    pub const LARGE: Self = Self { plain: "large_request", returning: None };

    pub fn of_heap() -> Self {
        if Switch::HeapPrograms.is_off() {
            Self { plain: "heap_nothing", returning: Some("heap_nothing_return") }
        } else {
            Self { plain: "heap_probe", returning: Some("heap_return") }
        }
    }
}

pub struct MultiProgram(pub OwnedFd);

impl MultiProgram {
    /// `None` on a kernel with the first version of such links, which missed all threads but one.
    pub fn load(object: &Object, name: &str) -> Result<Option<Self>> {
        let loaded = Self(object.load(name, Use::MultiProbe)?);
        // A directory takes no probe. A kernel with these links says so, and a mended one refuses a negative pid first.
        let refusal = |pid| {
            link(loaded.0.as_fd(), pid, c"/", &[(0, 0)], Kind::Plain).err().and_then(|error| error.raw_os_error())
        };
        let works = refusal(std::process::id()) == Some(libc::EBADF) && refusal(u32::MAX) == Some(libc::EINVAL);
        Ok(works.then_some(loaded))
    }
}

pub fn link(program: BorrowedFd, pid: u32, path: &CStr, places: &[Place], kind: Kind) -> io::Result<OwnedFd> {
    assert_ne!(pid, 0, "pid 0 would probe every process");
    let flags = if kind == Kind::Return { BPF_F_UPROBE_MULTI_RETURN } else { 0 };
    let (offsets, cookies): (Vec<u64>, Vec<u64>) = places.iter().copied().unzip();
    sys::link(program, MULTI, |attributes| {
        // SAFETY: every member of the union is plain integers.
        let link = unsafe { &mut attributes.link_create.__bindgen_anon_3.uprobe_multi };
        (link.path, link.pid, link.flags) = (path.as_ptr() as u64, pid, flags);
        (link.offsets, link.cookies, link.cnt) =
            (offsets.as_ptr() as u64, cookies.as_ptr() as u64, offsets.len() as u32);
    })
}
