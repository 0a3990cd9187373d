//! What the tests share.

mod bench;
mod cache;
mod cgroup;
mod compiler;
mod kernel;
mod process;
mod processor;
mod random;
mod registry;
mod results;

pub use bench::{Bench, NOBODY, ROOMY_BUFFER};
pub use cache::Cached;
pub use cgroup::{Cgroup, cgroup_lag_bytes, cgroup_of, cgroups_made_by, own_cgroup};
pub use compiler::{compile, in_guest, rounds};
pub use kernel::{
    file_lag, has_charges, has_exact_counters, has_multi_links, has_page_scan, has_reclaim_swappiness, has_return_call,
    needs_twins, sums_counters, yama_scope,
};
pub use process::{HANG, SOAK_PLAN, Started, has_breakpoints};
pub use processor::{IS_X86, JEMALLOC, LIBC, LOADER, MIMALLOC, TCMALLOC, page_size, rounding_mib};
pub use random::Random;
pub(crate) use registry::tests;
pub use registry::{ATTACH_ALLOWED, CHARGES, Need, Test, run_all};
pub use results::{Flame, Run, assert_mib};

pub const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
