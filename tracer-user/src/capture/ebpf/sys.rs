//! The `bpf` and `perf_event_open` calls that aya 0.14 does not make, or whose descriptors it does not hand out.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use aya_obj::generated::{bpf_attach_type, bpf_attr, bpf_cmd, bpf_prog_info, perf_event_attr};
use zerocopy::{FromBytes, IntoBytes};

/// Returns the call's result, and the attributes as the kernel has left them.
fn bpf(command: bpf_cmd, fill: impl FnOnce(&mut bpf_attr)) -> io::Result<(i64, bpf_attr)> {
    // SAFETY: the attributes are plain integers.
    let mut attributes: bpf_attr = unsafe { std::mem::zeroed() };
    fill(&mut attributes);
    // SAFETY: each pointer in the attributes is to memory that outlives the call, with its length beside it.
    let result = unsafe { libc::syscall(libc::SYS_bpf, command as u32, &raw mut attributes, size_of::<bpf_attr>()) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok((result, attributes)) }
}

/// Makes a `bpf` call that returns a descriptor.
pub fn create(command: bpf_cmd, fill: impl FnOnce(&mut bpf_attr)) -> io::Result<OwnedFd> {
    // SAFETY: a result that is not an error is a new descriptor.
    bpf(command, fill).map(|(descriptor, _)| unsafe { OwnedFd::from_raw_fd(descriptor as i32) })
}

pub fn link(program: BorrowedFd, kind: bpf_attach_type, fill: impl FnOnce(&mut bpf_attr)) -> io::Result<OwnedFd> {
    create(bpf_cmd::BPF_LINK_CREATE, |attributes| {
        attributes.link_create.__bindgen_anon_1.prog_fd = program.as_raw_fd() as u32;
        attributes.link_create.attach_type = kind as u32;
        fill(attributes);
    })
}

/// A typed program has named its tracepoint already.
pub fn link_to_tracepoint(program: BorrowedFd, tracepoint: Option<&str>) -> io::Result<OwnedFd> {
    let name = tracepoint.map(CString::new).transpose()?;
    create(bpf_cmd::BPF_RAW_TRACEPOINT_OPEN, |attributes| {
        attributes.raw_tracepoint.name = name.as_ref().map_or(0, |name| name.as_ptr() as u64);
        attributes.raw_tracepoint.prog_fd = program.as_raw_fd() as u32;
    })
}

/// Runs a program for raw tracepoints with these arguments, and returns its result.
pub fn run(program: BorrowedFd, arguments: &[u64]) -> io::Result<u32> {
    let (_, attributes) = bpf(bpf_cmd::BPF_PROG_TEST_RUN, |attributes| {
        attributes.test.prog_fd = program.as_raw_fd() as u32;
        (attributes.test.ctx_in, attributes.test.ctx_size_in) =
            (arguments.as_ptr() as u64, size_of_val(arguments) as u32);
    })?;
    // SAFETY: every member of the union is plain integers.
    Ok(unsafe { attributes.test.retval })
}

/// How often the kernel has skipped the program, for any task.
pub fn skipped_runs(program: BorrowedFd) -> io::Result<u64> {
    // SAFETY: it is plain integers.
    let mut details: bpf_prog_info = unsafe { std::mem::zeroed() };
    bpf(bpf_cmd::BPF_OBJ_GET_INFO_BY_FD, |attributes| {
        attributes.info.bpf_fd = program.as_raw_fd() as u32;
        (attributes.info.info, attributes.info.info_len) = (&raw mut details as u64, size_of::<bpf_prog_info>() as u32);
    })?;
    Ok(details.recursion_misses)
}

/// A task iterator.
pub struct Visitor(OwnedFd);

impl Visitor {
    pub fn of_all(program: BorrowedFd) -> io::Result<Self> {
        link(program, bpf_attach_type::BPF_TRACE_ITER, |_| {}).map(Self)
    }

    /// It visits one thread.
    pub fn new(program: BorrowedFd, thread: u32) -> io::Result<Self> {
        assert_ne!(thread, 0, "thread 0 would visit every task");
        // `bpf_iter_link_info`, whose member for tasks starts with the thread.
        let scope = [thread, 0, 0, 0];
        let link = link(program, bpf_attach_type::BPF_TRACE_ITER, |attributes| {
            // SAFETY: every member of the union is plain integers.
            let iterator = unsafe { &mut attributes.link_create.__bindgen_anon_3.__bindgen_anon_1 };
            (iterator.iter_info, iterator.iter_info_len) = (&raw const scope as u64, size_of_val(&scope) as u32);
        });
        link.map(Self)
    }

    fn open(&self) -> io::Result<File> {
        let link = self.0.as_raw_fd() as u32;
        create(bpf_cmd::BPF_ITER_CREATE, |attributes| attributes.iter_create.link_fd = link).map(File::from)
    }

    /// Runs a program that writes nothing.
    pub fn run(&self) -> io::Result<()> {
        self.open()?.read_to_end(&mut Vec::new()).map(drop)
    }

    /// Runs the program, and returns what it has written.
    pub fn read<T: FromBytes + IntoBytes>(&self) -> io::Result<T> {
        let mut answer = T::new_zeroed();
        self.open()?.read_exact(answer.as_mut_bytes())?;
        Ok(answer)
    }
}

/// Where a perf event counts.
pub enum Extent {
    Process(std::num::NonZeroU32),
    Cpu(u32),
    /// It counts nothing. A program that is linked to a tracepoint's event runs for all tasks even so.
    Nowhere,
}

/// Opens a perf event, and links the program to it. The link keeps the event open.
pub fn link_to_event(
    program: BorrowedFd,
    cookie: u64,
    extent: Extent,
    fill: impl FnOnce(&mut perf_event_attr),
) -> io::Result<OwnedFd> {
    const CLOSE_ON_EXEC: u64 = 8;
    // SAFETY: the attributes are plain integers.
    let mut event: perf_event_attr = unsafe { std::mem::zeroed() };
    event.size = size_of::<perf_event_attr>() as u32;
    event.set_disabled(matches!(extent, Extent::Nowhere).into());
    fill(&mut event);
    let (pid, cpu) = match extent {
        Extent::Process(pid) => (pid.get() as i32, -1),
        Extent::Cpu(cpu) => (-1, cpu as i32),
        // The first event for a task would wait for a grace period, which one for a CPU does not.
        Extent::Nowhere => (-1, rustix::thread::sched_getcpu() as i32),
    };
    // SAFETY: the kernel only reads the attributes, and a result that is not an error is a new descriptor.
    let event = match unsafe { libc::syscall(libc::SYS_perf_event_open, &raw const event, pid, cpu, -1, CLOSE_ON_EXEC) }
    {
        ..0 => return Err(io::Error::last_os_error()),
        // SAFETY: as above.
        descriptor => unsafe { OwnedFd::from_raw_fd(descriptor as i32) },
    };
    link(program, bpf_attach_type::BPF_PERF_EVENT, |attributes| {
        attributes.link_create.__bindgen_anon_2.target_fd = event.as_raw_fd() as u32;
        attributes.link_create.__bindgen_anon_3.perf_event.bpf_cookie = cookie;
    })
}
