//! Whether the current task is in the cgroup that tracer is attached to, in any hierarchy of either version.

use crate::base::file;
use crate::base::kernel::{at, current, field, read, repeat, setting};
use crate::base::shared::Word;

const MAX_HIERARCHIES: u32 = 32;
const MAX_DEPTH: u32 = 64;

/// Its kernfs node, or 0.
static WATCHED: Word = Word::new(0);

/// To be called in tracer's own context. Its open descriptor keeps the node's address from being used again.
#[inline(always)]
pub fn watch(descriptor: u64) -> bool {
    WATCHED.set(field!(field!(file::of_descriptor(descriptor), file_inode), inode_private));
    WATCHED.get() != 0
}

struct Search {
    head: u64,
    link: u64,
    cgroup: u64,
    found: u64,
}

#[inline(always)]
pub fn holds_current() -> bool {
    if WATCHED.get() == 0 {
        return false;
    }
    let head = at!(field!(current(), task_cgroups), set_links);
    let mut search = Search { head, link: head, cgroup: 0, found: 0 };
    repeat(MAX_HIERARCHIES, visit_hierarchy, &mut search);
    search.found != 0
}

extern "C" fn visit_hierarchy(_: u64, search: &mut Search) -> u64 {
    search.link = read(search.link);
    if search.link == search.head {
        return 1;
    }
    search.cgroup = field!(search.link - u64::from(setting!(layout.link_in_set)), link_cgroup);
    repeat(MAX_DEPTH, visit_ancestor, search);
    u64::from(search.found != 0)
}

extern "C" fn visit_ancestor(_: u64, search: &mut Search) -> u64 {
    if field!(search.cgroup, cgroup_node) == WATCHED.get() {
        search.found = 1;
        return 1;
    }
    // A cgroup starts with its own state, so the parent state's address is the parent's.
    search.cgroup = field!(search.cgroup, cgroup_parent);
    u64::from(search.cgroup == 0)
}
