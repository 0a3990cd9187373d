//! Whether the current task is in the cgroup that tracer is attached to, in any hierarchy of either version.

use tracer_ebpf::hash::mix;

use crate::base::file;
use crate::base::kernel::{at, current, field, read, repeat, setting};
use crate::base::shared::Word;

const MAX_HIERARCHIES: u32 = 32;
const MAX_DEPTH: u32 = 64;
const MAX_PATH_BYTES: u32 = 4096;

/// The kernfs node of the cgroup or of one above it, or 0. A cgroup that is made anew is known only by its path from there.
static ANCHOR: Word = Word::new(0);
static NAMES: Word = Word::new(0);
static NAMES_HASH: Word = Word::new(0);

/// To be called in tracer's own context. Its open descriptor keeps the node's address from being used again.
#[inline(always)]
pub fn watch(descriptor: u64, names: u64, hash: u64) -> bool {
    NAMES.set(names);
    NAMES_HASH.set(hash);
    ANCHOR.set(field!(field!(file::of_descriptor(descriptor), file_inode), inode_private));
    ANCHOR.get() != 0
}

struct Search {
    head: u64,
    link: u64,
    cgroup: u64,
    /// The cgroups from the task's own up to the anchor, with both. It is 0 where the anchor is not above the task.
    depth: u64,
    /// The next byte of the cgroup's name.
    offset: u64,
    hash: u64,
}

#[inline(always)]
pub fn holds_current() -> bool {
    if ANCHOR.get() == 0 {
        return false;
    }
    let head = at!(field!(current(), task_cgroups), set_links);
    let mut search = Search { head, link: head, cgroup: 0, depth: 0, offset: 0, hash: 0 };
    repeat(MAX_HIERARCHIES, visit_hierarchy, &mut search);
    if search.depth <= NAMES.get() {
        return false;
    }
    search.cgroup = cgroup_of(search.link);
    repeat(MAX_PATH_BYTES, hash_names, &mut search);
    search.depth == 1 && search.hash == NAMES_HASH.get()
}

#[inline(always)]
fn cgroup_of(link: u64) -> u64 {
    field!(link - u64::from(setting!(layout.link_in_set)), link_cgroup)
}

/// A cgroup starts with its own state, so the parent state's address is the parent's.
#[inline(always)]
fn parent(cgroup: u64) -> u64 {
    field!(cgroup, cgroup_parent)
}

extern "C" fn visit_hierarchy(_: u64, search: &mut Search) -> u64 {
    search.link = read(search.link);
    if search.link == search.head {
        return 1;
    }
    search.cgroup = cgroup_of(search.link);
    repeat(MAX_DEPTH, visit_ancestor, search);
    u64::from(search.depth != 0)
}

extern "C" fn visit_ancestor(steps: u64, search: &mut Search) -> u64 {
    if field!(search.cgroup, cgroup_node) == ANCHOR.get() {
        search.depth = u64::from(steps as u32) + 1;
        return 1;
    }
    search.cgroup = parent(search.cgroup);
    u64::from(search.cgroup == 0)
}

/// Takes a step towards the anchor: past a cgroup below the watched one, or past one byte of a name.
extern "C" fn hash_names(_: u64, search: &mut Search) -> u64 {
    if search.depth == 1 {
        return 1;
    }
    if search.depth <= NAMES.get() + 1 {
        let letter = read::<u8>(field!(field!(search.cgroup, cgroup_node), node_name) + search.offset);
        search.hash = mix(search.hash, letter.into());
        search.offset += 1;
        if letter != 0 {
            return 0;
        }
    }
    (search.cgroup, search.depth, search.offset) = (parent(search.cgroup), search.depth - 1, 0);
    0
}
