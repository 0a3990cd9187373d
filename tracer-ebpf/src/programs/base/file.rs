//! Giving files ids, and sending each one's path once.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use tracer_ebpf::hash::mix;
use tracer_ebpf::record::{File, HUGETLBFS_MAGIC, SENT_FILE_SLOTS, class, kind};

use super::failure::{self, Failure};
use super::kernel::{at, current, field, load, read, read_string, repeat, setting};
use super::ring;
use super::scratch::{self, NAME_BYTES, PATH_BYTES, PathWalk};
use super::shared::Word;
use super::totals::{HUGETLB_SEEN, NEW_FILES, lose};

const MAX_COMPONENTS: u32 = 256;
const OVERLAYFS_MAGIC: u32 = 0x794c_7630;

/// Ids that the collector knows. It is direct-mapped: a collision only sends a path again.
#[map]
static SENT_FILES: Array<Word> = Array::with_max_entries(SENT_FILE_SLOTS, 0);

/// The current task's open file, or 0.
#[inline(always)]
pub fn of_descriptor(descriptor: u64) -> u64 {
    let table = field!(field!(current(), task_files), files_table);
    let index = descriptor as u32;
    if index < field!(table, table_size, u32) { read(field!(table, table_files) + 8 * u64::from(index)) } else { 0 }
}

#[inline(always)]
fn identity(inode: u64) -> u64 {
    let device = field!(field!(inode, inode_sb), sb_device, u32);
    let generation = field!(inode, inode_generation, u32);
    mix(mix(u64::from(device) << 32, generation.into()), field!(inode, inode_number))
}

/// Identifies a file's contents: a binary that is overwritten in place gets a new key.
#[inline(always)]
pub fn version(inode: u64) -> u64 {
    mix(identity(inode), field!(inode, inode_mtime_nsec, u32).into())
}

/// The id of an open file, which the collector can name from here on. `code` asks for one id for each version.
#[inline(never)]
pub fn announce(file: u64, code: bool) -> u64 {
    if file == 0 {
        return 0;
    }
    let [mut mount, mut dentry] = field!(file, file_path, [u64; 2]);
    // A mapping of an overlayfs file holds the layer's file, and the path that the program used is stored behind it.
    if setting!(layout.file_user_path) != 0 {
        let user_path = field!(file, file_user_path, [u64; 2]);
        if field!(field!(user_path[1], dentry_sb), sb_magic, u32) == OVERLAYFS_MAGIC {
            [mount, dentry] = user_path;
        }
    }
    let inode = field!(dentry, dentry_inode);
    let id = if code { version(inode) } else { identity(inode) };
    let Some(sent) = SENT_FILES.get(id as u32 % SENT_FILE_SLOTS) else { return 0 };
    if sent.get() == id {
        return id;
    }
    let done = scratch::with(|scratch| {
        let (walk, sb) = (&mut scratch.path, field!(inode, inode_sb));
        walk.file.head = File {
            header: ring::header(kind::FILE, 0, 0),
            id,
            inode: field!(inode, inode_number),
            block_size: field!(sb, sb_block_size),
            volume: field!(sb, sb_device, u32).into(),
            magic: field!(sb, sb_magic, u32),
            device_number: field!(inode, inode_rdev, u32),
        };
        if walk.file.head.magic == HUGETLBFS_MAGIC {
            HUGETLB_SEEN.set(1);
        }
        (walk.dentry, walk.mount, walk.length) = (dentry, mount - u64::from(setting!(layout.mount_vfsmount)), 0);
        repeat(MAX_COMPONENTS, add_component, &mut &mut *walk);
        walk.file.send(load(&walk.length) % PATH_BYTES as u64, false)
    });
    if done == Some(true) {
        sent.set(id);
        NEW_FILES.add(1);
    } else {
        lose(class::MAPPINGS, Failure::FileNotSent);
    }
    id
}

/// Takes one step towards the root of the mount namespace.
extern "C" fn add_component(_: u64, walk: &mut &mut PathWalk) -> u64 {
    let (dentry, mount) = (walk.dentry, walk.mount);
    if dentry == field!(mount, mount_root) {
        (walk.dentry, walk.mount) = (field!(mount, mount_point), field!(mount, mount_parent));
        return u64::from(walk.mount == mount);
    }
    let used = load(&walk.length) as usize % PATH_BYTES;
    let length = read_string(&mut walk.file.tail[used..used + NAME_BYTES], read(at!(dentry, dentry_name)));
    if !failure::unless(length > 0 && used + (length as usize) < PATH_BYTES, Failure::PathCut) {
        return 1;
    }
    walk.length += length as u64;
    walk.dentry = field!(dentry, dentry_parent);
    // A memfd and its like are their own parent.
    u64::from(walk.dentry == dentry)
}
