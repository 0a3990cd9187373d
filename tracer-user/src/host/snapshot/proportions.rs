//! How much of their memory processes share, from `/proc/PID/smaps_rollup`.

/// The kernel's proportional counts: a page that several address spaces map is divided among them.
#[derive(Default)]
pub struct Proportions {
    /// Undivided, like the next.
    pub resident_bytes: u64,
    pub anon_bytes: u64,
    pub own_anon_bytes: u64,
    pub own_shmem_bytes: u64,
    /// Undivided.
    pub swapped_bytes: u64,
}

fn proportions(thread: u32) -> Proportions {
    let text = std::fs::read_to_string(format!("/proc/{thread}/smaps_rollup")).unwrap_or_default();
    let bytes = |name| {
        let kibibytes =
            text.lines().find_map(|line| line.strip_prefix(name)?.strip_suffix("kB")?.trim().parse::<u64>().ok());
        kibibytes.unwrap_or(0) << 10
    };
    Proportions {
        resident_bytes: bytes("Rss:"),
        anon_bytes: bytes("Anonymous:"),
        own_anon_bytes: bytes("Pss_Anon:"),
        own_shmem_bytes: bytes("Pss_Shmem:"),
        swapped_bytes: bytes("Swap:"),
    }
}

/// The sum over the address spaces of these threads, which are read in this order.
pub fn summed_proportions(threads: impl IntoIterator<Item = u32>) -> Proportions {
    threads.into_iter().map(proportions).fold(Proportions::default(), |sum, one| Proportions {
        resident_bytes: sum.resident_bytes + one.resident_bytes,
        anon_bytes: sum.anon_bytes + one.anon_bytes,
        own_anon_bytes: sum.own_anon_bytes + one.own_anon_bytes,
        own_shmem_bytes: sum.own_shmem_bytes + one.own_shmem_bytes,
        swapped_bytes: sum.swapped_bytes + one.swapped_bytes,
    })
}
