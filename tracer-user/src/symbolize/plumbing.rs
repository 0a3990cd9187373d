//! Trimming the frames that only pass a request on, or fill memory for their caller, from the leaf of a stack.

use crate::profile::{CallTree, NodeId};

const SYSTEM_CALLS: &[&str] = &["mmap", "mmap64", "mremap", "brk", "sbrk", "shmat", "syscall"];
const PLUMBING: &[&str] = &[
    "operator new",
    "std::__new_allocator<",
    "__gnu_cxx::new_allocator<",
    "std::allocator<",
    "std::allocator_traits<",
    "std::__1::allocator<",
    "std::__1::allocator_traits<",
    "std::__1::__libcpp_",
    "__rust_alloc",
    "__rust_realloc",
    "__rdl_",
    "__rustc::",
    "alloc::alloc::",
    "<alloc::alloc::",
    "alloc::raw_vec::",
    "<alloc::raw_vec::",
    "std::sys::alloc::",
    "<std::alloc::System",
];

const FILLERS: &[&str] = &["memset", "memcpy", "memmove", "mempcpy"];
const ALLOCATORS: &[&str] = &["malloc", "calloc", "realloc", "memalign", "aligned_alloc", "posix_memalign"];
/// How deep inside one of them a page fault is looked for.
const ALLOCATORS_FRAMES: usize = 8;

fn is_plumbing(name: &str) -> bool {
    let bare = name.trim_start_matches('_');
    let is_filler = || name.starts_with("__") && bare.split('_').next().is_some_and(|first| FILLERS.contains(&first));
    SYSTEM_CALLS.contains(&bare) || is_filler() || PLUMBING.iter().any(|prefix| name.starts_with(prefix))
}

/// An allocator's inner functions often have no names, so they are known by the frame that they are called from.
pub fn trim(tree: &CallTree, leaf: NodeId) -> NodeId {
    let outwards = |node| std::iter::successors(Some(node), |&node| tree.caller(node));
    let in_module = outwards(leaf).take_while(|&node| tree.frame(node).module == tree.frame(leaf).module);
    let allocator = in_module.take(ALLOCATORS_FRAMES).filter(|&node| ALLOCATORS.contains(&&*tree.frame(node).name));
    let start = allocator.last().and_then(|node| tree.caller(node)).unwrap_or(leaf);
    outwards(start).find(|&node| tree.caller(node).is_none() || !is_plumbing(&tree.frame(node).name)).unwrap_or(start)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{CallTreeBuilder, Frame, FrameKind};

    /// Each frame is `MODULE:NAME`, outermost first.
    fn leaf_of(stack: &[&str]) -> String {
        let mut calls = CallTreeBuilder::default();
        let leaf = stack.iter().fold(None, |caller, frame| {
            let (module, name) = frame.split_once(':').unwrap();
            Some(calls.push(caller, Frame { module: Some(module.into()), ..Frame::bare(FrameKind::Function, name) }))
        });
        calls.tree().frame(trim(calls.tree(), leaf.unwrap())).name.to_string()
    }

    #[test]
    fn only_the_allocators_own_layers_are_plumbing() {
        assert!(["operator new[]", "__mmap64", "alloc::raw_vec::finish_grow"].into_iter().all(is_plumbing));
        assert!(!["mmap_file", "xmalloc", "std::vector<int>::reserve"].into_iter().any(is_plumbing));
    }

    #[test]
    fn a_fault_in_an_allocator_or_a_filler_is_its_callers() {
        assert_eq!(leaf_of(&["app:load", "c++:operator new", "c:realloc", "c:malloc", "c:c+0x1", "c:c+0x2"]), "load");
        assert_eq!(leaf_of(&["app:load", "c:__memset_avx2_unaligned_erms"]), "load");
        assert_eq!(leaf_of(&["app:load", "app:memset_rows"]), "memset_rows");
        assert_eq!(leaf_of(&["app:load", "c:malloc", "c:__restore_rt", "app:handler"]), "handler");
        assert_eq!(leaf_of(&["c:mmap"]), "mmap");
    }
}
