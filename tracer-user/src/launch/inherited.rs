//! The process state that tracer was started with, which the command must get unchanged.

use std::sync::OnceLock;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::SigSet;

/// Rust's runtime ignores SIGPIPE before `main`, and tracer cannot wait for children while SIGCHLD is ignored.
const CHANGED_SIGNALS: [i32; 2] = [libc::SIGPIPE, libc::SIGCHLD];

pub struct Inherited {
    ignored: [bool; 2],
    mask: SigSet,
    /// Rust's runtime opens `/dev/null` on these.
    closed_streams: [bool; 3],
    open_files: (u64, u64),
}

static INHERITED: OnceLock<Inherited> = OnceLock::new();

/// Runs before Rust's runtime does.
#[used]
#[unsafe(link_section = ".init_array")]
static RECORD_AT_START: extern "C" fn() = {
    extern "C" fn record() {
        get();
    }
    record
};

pub fn get() -> &'static Inherited {
    INHERITED.get_or_init(|| Inherited {
        // SAFETY: with no new action, `sigaction` only writes the old one, which is plain integers.
        ignored: CHANGED_SIGNALS.map(|signal| unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            action.sa_sigaction == libc::SIG_IGN
        }),
        mask: SigSet::thread_get_mask().unwrap_or(SigSet::empty()),
        // SAFETY: this only asks whether the descriptor is open.
        closed_streams: [0, 1, 2].map(|stream| unsafe { libc::fcntl(stream, libc::F_GETFD) } < 0),
        open_files: getrlimit(Resource::RLIMIT_NOFILE).unwrap_or((1024, 1024)),
    })
}

impl Inherited {
    /// Sets tracer up for its own work, and returns how many descriptors it may open.
    pub fn depart(&self) -> u64 {
        let (soft, hard) = self.open_files;
        // SAFETY: the default action runs no code.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        setrlimit(Resource::RLIMIT_NOFILE, hard, hard).map_or(soft, |()| hard)
    }

    /// For the child between `fork` and `exec`: it makes only async-signal-safe calls.
    pub fn restore(&self) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, self.open_files.0, self.open_files.1);
        for (signal, ignored) in CHANGED_SIGNALS.into_iter().zip(self.ignored) {
            // SAFETY: neither action runs any code.
            unsafe { libc::signal(signal, if ignored { libc::SIG_IGN } else { libc::SIG_DFL }) };
        }
        for (stream, _) in (0..).zip(self.closed_streams).filter(|&(_, closed)| closed) {
            // SAFETY: the child uses its standard streams no more.
            unsafe { libc::close(stream) };
        }
        let _ = self.mask.thread_set_mask();
    }
}
