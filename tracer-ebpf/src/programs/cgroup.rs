//! Whether the current task is in the cgroup that tracer is attached to, in any hierarchy of either version.

use crate::file;
use crate::kernel::{at, current, field, read, repeat, setting, totals};

const MAX_HIERARCHIES: u32 = 32;
const MAX_DEPTH: u32 = 64;

/// To be called in tracer's own context. Its open descriptor keeps the node's address from being used again.
#[inline(always)]
pub fn watch(descriptor: u64) -> bool {
    totals().cgroup_node = field!(field!(file::of_descriptor(descriptor), file_inode), inode_private);
    totals().cgroup_node != 0
}

struct Search {
    head: u64,
    link: u64,
    cgroup: u64,
    found: u64,
}

#[inline(always)]
pub fn holds_current() -> bool {
    if totals().cgroup_node == 0 {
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
    if field!(search.cgroup, cgroup_node) == totals().cgroup_node {
        search.found = 1;
        return 1;
    }
    // A cgroup starts with its own state, so the parent state's address is the parent's.
    search.cgroup = field!(search.cgroup, cgroup_parent);
    u64::from(search.cgroup == 0)
}
