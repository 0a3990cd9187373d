//! One sentence on a process: what most of its memory is, and what to do about it.

use crate::metric::{count, size};
use crate::profile::inspection::{Allocator, Heap, Process, class_name};
use crate::profile::program_name;

/// Free space below both is what any allocator keeps.
const NOTABLE_FREE_BYTES: u64 = 4 << 20;
const NOTABLE_FREE_PERCENT: u64 = 25;
const MANY_ARENAS: usize = 4;

pub fn of(process: &Process, damaged_bytes: u64) -> String {
    let is_shaky = damaged_bytes > process.anonymous_bytes / 10;
    let caution = if is_shaky { format!("With {} in doubt, ", size(damaged_bytes)) } else { String::new() };
    caution + &finding(process)
}

fn finding(process: &Process) -> String {
    let (parts, all) = (process.parts, process.anonymous_bytes);
    let share = |bytes: u64| format!("{} of {} ({}%)", size(bytes), size(all), (bytes * 100 + all / 2) / all.max(1));
    let attach = format!("`tracer attach --pid {}`", process.pid);
    let is_held = parts.heap_free >= NOTABLE_FREE_BYTES.max(all / 100 * NOTABLE_FREE_PERCENT).max(parts.other);
    let largest = parts.list().iter().map(|part| part.2).max().unwrap_or(0);
    match process.heaps.iter().max_by_key(|heap| heap.free_bytes) {
        Some(heap) if is_held && parts.heap_free * 4 >= process.shared_bytes => {
            format!("{} is only held, not used: {}.", share(parts.heap_free), remedy(process, heap))
        }
        _ if process.shared_bytes > all => {
            format!(
                "{} is shared memory, beside {} of its own; {attach} names the files and segments.",
                size(process.shared_bytes),
                size(all)
            )
        }
        _ if largest == parts.heap_free => {
            format!("{} is free space, and any allocator keeps that much.", share(largest))
        }
        _ if largest == parts.heap_used => {
            format!("{} is live{}; {attach} will show which code adds to it.", share(largest), mostly(process))
        }
        _ if largest == parts.other => {
            format!(
                "{} is {}; {attach} will show which code adds to it.",
                share(largest),
                process.other_reason.as_deref().unwrap_or_default()
            )
        }
        _ if largest == parts.thread_stacks => {
            let threads = if process.threads == 1 {
                "its one thread".to_owned()
            } else {
                format!("{} threads", count(process.threads))
            };
            format!(
                "{} is in the stacks of {threads}, which keep each page that they have ever used; use fewer threads or less depth.",
                share(largest)
            )
        }
        _ => format!(
            "{} is variables and relocations of the program and its libraries, which no allocator can return.",
            share(largest)
        ),
    }
}

/// The type or the size that stands out.
fn mostly(process: &Process) -> String {
    let typed = process.types.first().map(|row| (row.tally, format!("of type {}", row.name)));
    let sized = process.sizes.first().map(|row| (row.tally, format!("of up to {}", class_name(row.up_to_bytes))));
    // A type says more, even where its size class has some other blocks too.
    let chosen =
        typed.filter(|(tally, _)| sized.as_ref().is_none_or(|(other, _)| tally.bytes * 2 >= other.bytes)).or(sized);
    let blocks = |number| if number == 1 { "one block".to_owned() } else { format!("{} blocks", count(number)) };
    chosen
        .map(|(tally, kind)| format!(", {} of it in {} {kind}", size(tally.bytes), blocks(tally.count)))
        .unwrap_or_default()
}

fn remedy(process: &Process, heap: &Heap) -> String {
    let is_returnable = heap.returnable_bytes * 2 >= heap.free_bytes;
    let returnable = match heap.returnable_bytes {
        0 => "nothing".to_owned(),
        bytes if is_returnable => size(bytes),
        bytes => format!("only {}", size(bytes)),
    };
    let is_redis = ["redis", "valkey", "keydb"].iter().any(|name| program_name(&process.command, "").starts_with(name));
    let arenas = &heap.free_bytes_by_arena;
    match heap.allocator {
        _ if heap.cached_bytes.is_some_and(|bytes| bytes * 2 > heap.free_bytes) => {
            let option = if heap.allocator == Allocator::Glibc { "the tunable glibc.malloc.tcache_count" } else { "tcache_max in MALLOC_CONF" };
            format!("it is in threads' own caches; use fewer threads, or lower {option}")
        }
        Allocator::Glibc if heap.arena_ends_bytes * 2 > heap.free_bytes => {
            "it is at the ends of threads' arenas, which malloc_trim leaves alone; start it with \
             GLIBC_TUNABLES=glibc.malloc.trim_threshold=131072:glibc.malloc.mxfast=0".to_owned()
        }
        Allocator::Glibc if arenas.len() >= MANY_ARENAS && arenas[0] * 2 < heap.free_bytes => {
            let spread = format!("it is spread over {} arenas, which cannot use each other's free space", arenas.len());
            format!("{spread}; start it with MALLOC_ARENA_MAX=2, and malloc_trim(0) would return {returnable} now")
        }
        Allocator::Glibc if is_returnable => format!("malloc_trim(0) would return {returnable}, and it is reused before the process grows"),
        Allocator::Glibc => format!(
            "live blocks pin most of its pages, so malloc_trim(0) would return {returnable}; keep long-lived blocks apart from short-lived ones, or restart"
        ),
        Allocator::Jemalloc if is_returnable => {
            let purge = if is_redis { "MEMORY PURGE" } else { "purging, or MALLOC_CONF=background_thread:true," };
            format!("jemalloc has not yet given back {returnable} of unused pages; {purge} would return them")
        }
        Allocator::Jemalloc => {
            let fix = if is_redis { "a restart, or `CONFIG SET activedefrag yes` where the build has it," } else { "only moving those blocks, or a restart," };
            format!("live blocks pin jemalloc's slabs, so purging would return {returnable}; {fix} packs them")
        }
        Allocator::Pymalloc => "surviving objects pin Python's arenas, which only new objects can reuse; do the work that makes many in a child process, or restart workers in turn".to_owned(),
    }
}
