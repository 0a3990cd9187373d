//! What the collector and the programs exchange outside the ring: settings, totals and map entries.

use crate::record::class;

/// The most CPUs whose counter slots can be summed.
pub const MAX_CPUS: u32 = 4096;

/// Walk buffers for each CPU that is online. A uprobe program can be preempted by another one, so one is not enough.
pub const SCRATCH_PER_CPU: u32 = 4;

/// SIGCHLD, SIGURG and SIGWINCH. A process with no handler for one of them cannot tell that it got it.
pub const PAUSE_SIGNALS: [u32; 3] = [17, 23, 28];

/// The most return probes of one thread that are reported, innermost first.
pub const MAX_RETURNS: usize = 8;

/// Helper numbers that no kernel has. The collector replaces each call by one of the kernel function of that name.
pub mod placeholder {
    pub const PREEMPT_DISABLE: i32 = 0x7ace_0001;
    pub const PREEMPT_ENABLE: i32 = 0x7ace_0002;
}

/// What the collector asks of the `errand` program. The first word is one of these, and the others are its operands.
pub mod errand {
    pub const WORDS: usize = 9;
    /// A file's key, an offset in it, and the rule there.
    pub const ADD_RULE: u64 = 0;
    /// An address space, and its [`Interpreter`](crate::python::Interpreter).
    pub const ADD_INTERPRETER: u64 = 1;
    pub const REMOVE_INTERPRETER: u64 = 2;
    /// A pid, for the `adopt` program to find.
    pub const ADD_WISH: u64 = 3;
    pub const REMOVE_WISH: u64 = 4;
    /// The heap probes are on their way out.
    pub const END_HEAP: u64 = 5;
    /// The cgroup that tracer is attached to: its descriptor for a folder, and the number of names in the path from
    /// there. Then the hash of those names, innermost first and each with its zero, a byte at a time.
    pub const WATCH_CGROUP: u64 = 6;
    /// The first errand, from which the programs learn who tracer is.
    pub const MEET: u64 = 7;
    /// The pid of tracer's child, which is to be traced from its `exec`.
    pub const EXPECT: u64 = 8;
    /// A record is wanted, for the runs of faults that no other has ended.
    pub const TICK: u64 = 9;
    /// tracer's descriptor for a memory file, and the id under which to report that it shrinks.
    pub const FOLLOW_FILE: u64 = 10;
    /// A process that has new code is being held until the collector has seen that.
    pub const WAKE: u64 = 11;
}

/// Slots in the direct-mapped table of the stacks that have been sent.
pub const SENT_STACK_SLOTS: u32 = 1 << 17;

plain! {
    /// Field offsets and constants of the running kernel, from its BTF. 0 marks an optional field as absent.
    pub struct Layout {
        pub task_mm: u32,
        pub task_flags: u32,
        pub task_name: u32,
        pub task_faults_disabled: u32,
        pub task_pid: u32,
        pub task_tgid: u32,
        pub task_leader: u32,
        pub task_parent: u32,
        pub task_real_parent: u32,
        pub task_ptrace: u32,
        pub task_blocked: u32,
        pub task_handlers: u32,
        pub handlers_actions: u32,
        pub action_size: u32,
        pub task_signal_stack: u32,
        pub task_signal_stack_size: u32,
        pub task_thread_pid: u32,
        pub task_signal: u32,
        pub task_files: u32,
        pub task_runtime: u32,
        pub task_thread_pointer: u32,
        /// Only before Linux 6.2.
        pub task_own_counts: u32,
        pub task_uprobes: u32,
        pub uprobes_returns: u32,
        pub return_sp: u32,
        pub return_address: u32,
        pub return_next: u32,
        pub task_cgroups: u32,
        pub set_links: u32,
        pub link_in_set: u32,
        pub link_cgroup: u32,
        pub cgroup_parent: u32,
        pub cgroup_node: u32,
        pub node_name: u32,
        pub inode_private: u32,
        pub signal_live: u32,
        pub signal_exit_code: u32,
        pub signal_oom_mm: u32,
        pub pid_level: u32,
        pub pid_numbers: u32,
        pub upid_size: u32,
        pub upid_namespace: u32,
        pub mm_users: u32,
        /// A number that an address space keeps.
        pub mm_serial: u32,
        pub mm_mmap_base: u32,
        pub mm_probe_area: u32,
        pub probe_area_address: u32,
        pub mm_rss: u32,
        pub rss_stride: u32,
        /// Absent before Linux 6.2, where a counter is one atomic number.
        pub counter_count: u32,
        pub counter_slots: u32,
        pub mm_page_tables: u32,
        pub mm_hugetlb: u32,
        pub mm_total_vm: u32,
        pub mm_start_code: u32,
        pub mm_start_data: u32,
        pub mm_end_data: u32,
        pub mm_brk: u32,
        pub mm_start_stack: u32,
        pub mm_arg_start: u32,
        pub mm_arg_end: u32,
        pub mm_vdso: u32,
        pub mm_exe_file: u32,
        pub vma_start: u32,
        pub vma_end: u32,
        pub vma_flags: u32,
        pub vma_pgoff: u32,
        pub vma_file: u32,
        pub files_table: u32,
        pub table_size: u32,
        pub table_files: u32,
        pub file_path: u32,
        pub file_inode: u32,
        pub file_user_path: u32,
        pub file_private: u32,
        pub pipe_head: u32,
        pub pipe_tail: u32,
        pub socket_sock: u32,
        pub sock_socket: u32,
        pub sock_family: u32,
        pub sock_received: u32,
        pub sock_sent: u32,
        pub sock_queued: u32,
        pub sock_state: u32,
        pub sock_first_waiting: u32,
        pub sock_waiting: u32,
        pub packet_sock: u32,
        pub unix_peer: u32,
        pub inode_mode: u32,
        pub dentry_parent: u32,
        pub dentry_name: u32,
        pub dentry_inode: u32,
        pub dentry_sb: u32,
        pub mount_vfsmount: u32,
        pub mount_root: u32,
        pub mount_parent: u32,
        pub mount_point: u32,
        pub inode_number: u32,
        pub inode_generation: u32,
        pub inode_mtime_nsec: u32,
        pub inode_rdev: u32,
        pub inode_sb: u32,
        pub inode_mapping: u32,
        pub mapping_pages: u32,
        pub folio_mapping: u32,
        pub sb_device: u32,
        pub sb_magic: u32,
        pub sb_block_size: u32,
        pub array_percpu_pointers: u32,
        pub nr_anon_mapped: u32,
        pub nr_shmem: u32,
        pub nr_inactive_file: u32,
        /// The tree of mappings, and its nodes with and without a note of the gaps.
        pub mm_tree_root: u32,
        pub node_slots: u32,
        pub gap_node_slots: u32,
        pub leaf_type: u32,
        pub gap_node_type: u32,
        pub area_length: u32,
        pub mm_locked_vm: u32,
        pub mm_new_flags: u32,
        /// They are equal for a mapping that the holder of the lock has begun to change.
        pub mm_lock_number: u32,
        pub vma_lock_number: u32,
    }

    /// Fixed before the programs load, so the verifier treats each field as a constant and skips what they rule out.
    pub struct Settings {
        pub layout: Layout,
        /// All that are possible, which in a cloud can be hundreds.
        pub cpus: u32,
        /// 1 more than the highest that is online at the start.
        pub online_cpus: u32,
        pub ring_bytes: u32,
        /// The size of a page, as a power of two.
        pub page_bits: u32,
        /// Of an address in user space, unless a program asks for more.
        pub address_bits: u32,
        pub stacks: u32,
        pub heap: u32,
        /// The tree can have processes that tracer has not launched.
        pub attaches: u32,
        /// The kernel reports an exit only after it has torn down the address space.
        pub late_exit: u32,
        /// The kernel may skip a tracepoint's program, so each has a twin.
        pub twins: u32,
        /// System calls are not traced, and are inferred from what they do.
        pub quiet: u32,
    }

    pub struct Totals {
        pub lost: [u64; class::COUNT],
        /// The highest level of each counter in any one address space, to raise a result after a loss.
        pub highest_pages: [u64; 4],
        /// Stacks that were taken to equal an earlier copy, because the ring had no room for another.
        pub guessed_stacks: u64,
        /// The memory controller reports charges; it does not when it is switched off at boot.
        pub charges_seen: u64,
        /// Calls that may have made an inode, on any file system.
        pub inodes_made: u64,
        /// How often there was no room to follow a memory file.
        pub files_not_followed: u64,
        /// How often a thread or an address space could not be followed.
        pub tasks_not_followed: u64,
    }

    /// What the heap probes have cost on one CPU.
    pub struct Costs {
        pub traps: u64,
        /// The traps after which the kernel single-steps an instruction.
        pub stepped: u64,
        pub program_ns: u64,
    }

    /// A return address that the kernel has replaced by its trampoline's.
    pub struct Return {
        /// `sp` at the function's start, or 0 for no entry. A call that pushes its return address has left that there.
        pub slot: u64,
        pub address: u64,
    }

    /// What the kernel's return probes have done to one thread.
    pub struct Returns {
        /// 0 until the process has hit a probe.
        pub trampoline: u64,
        /// What `sigaltstack` has set.
        pub signal_stack: u64,
        pub signal_stack_bytes: u64,
        pub pending: [Return; MAX_RETURNS],
    }
}

/// The parts of a probe's cookie.
pub mod cookie {
    /// Its function's [`Signature`](super::Signature).
    pub const SIGNATURE: u64 = 0xff;
    /// The kernel cannot emulate the probed instruction.
    pub const STEPPED: u64 = 1 << 8;
    /// It sees the end of a call.
    pub const LEAVES: u64 = 1 << 9;

    /// For the probe on large requests: where the saved registers have the size, and the arena.
    pub const fn of_large(size_at: u8, arena_at: u8) -> u64 {
        u16::from_le_bytes([size_at, arena_at]) as u64
    }
}

/// The signature of an allocator function.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(target_arch = "bpf"), derive(Debug))]
pub enum Signature {
    /// `malloc(size)`
    Size = 1,
    /// `calloc(count, size)`
    CountSize,
    /// `memalign(alignment, size)`
    AlignSize,
    /// `posix_memalign(&result, alignment, size)`
    OutAlignSize,
    /// `realloc(block, size)`
    BlockSize,
    /// `reallocarray(block, count, size)`
    BlockCountSize,
    /// `__rust_realloc(block, old_size, alignment, size)`
    RustRealloc,
    /// `operator new(size)`, which may throw.
    New,
    /// `free(block)`
    Free,
}

impl Signature {
    /// How many of the arguments a probe reads.
    pub const fn arguments(self) -> usize {
        match self {
            Self::Size | Self::New | Self::Free => 1,
            Self::CountSize | Self::AlignSize | Self::BlockSize => 2,
            Self::OutAlignSize | Self::BlockCountSize => 3,
            Self::RustRealloc => 4,
        }
    }
}
