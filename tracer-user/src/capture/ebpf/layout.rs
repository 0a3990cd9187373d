//! Where the running kernel keeps the fields that the programs read.

use anyhow::{Context, Result};
use tracer_ebpf::state::Layout;

use super::btf::KernelTypes;

pub fn read(types: &KernelTypes) -> Result<Layout> {
    let lacks = |what: &str| format!("this kernel has no {what}; tracer needs Linux 6.1 or later");
    let at = |path: &str| types.offset(path).with_context(|| lacks(path));
    let optional = |path: &str| types.offset(path).unwrap_or(0);
    let size = |name: &str| types.size(name).with_context(|| lacks(name));
    let item = |name: &str| types.constant("node_stat_item", name).with_context(|| lacks(name));
    let (rss_stride, counter_count, counter_slots) = match types.size("mm_rss_stat") {
        Some(_) => (8, 0, 0),
        None => (size("percpu_counter")?, at("percpu_counter.count")?, optional("percpu_counter.counters")),
    };
    let modified = ["inode.i_mtime_nsec", "inode.__i_mtime.tv_nsec"].into_iter().find_map(|path| types.offset(path));
    Ok(Layout {
        task_mm: at("task_struct.mm")?,
        task_pid: at("task_struct.pid")?,
        task_tgid: at("task_struct.tgid")?,
        task_leader: at("task_struct.group_leader")?,
        task_parent: at("task_struct.parent")?,
        task_real_parent: at("task_struct.real_parent")?,
        task_ptrace: at("task_struct.ptrace")?,
        task_blocked: at("task_struct.blocked")?,
        task_thread_pid: at("task_struct.thread_pid")?,
        task_signal: at("task_struct.signal")?,
        task_files: at("task_struct.files")?,
        task_runtime: at("task_struct.se.sum_exec_runtime")?,
        task_fs_base: at("task_struct.thread.fsbase")?,
        task_cgroups: optional("task_struct.cgroups"),
        set_links: optional("css_set.cgrp_links"),
        link_in_set: optional("cgrp_cset_link.cgrp_link"),
        link_cgroup: optional("cgrp_cset_link.cgrp"),
        cgroup_parent: optional("cgroup.self.parent"),
        cgroup_node: optional("cgroup.kn"),
        inode_private: at("inode.i_private")?,
        signal_live: at("signal_struct.live")?,
        signal_exit_code: at("signal_struct.group_exit_code")?,
        signal_oom_mm: at("signal_struct.oom_mm")?,
        pid_level: at("pid.level")?,
        pid_numbers: at("pid.numbers")?,
        upid_size: size("upid")?,
        upid_namespace: at("upid.ns")?,
        mm_users: at("mm_struct.mm_users")?,
        mm_rss: at("mm_struct.rss_stat")?,
        rss_stride,
        counter_count,
        counter_slots,
        mm_page_tables: at("mm_struct.pgtables_bytes")?,
        mm_hugetlb: optional("mm_struct.hugetlb_usage"),
        mm_total_vm: at("mm_struct.total_vm")?,
        mm_start_code: at("mm_struct.start_code")?,
        mm_start_data: at("mm_struct.start_data")?,
        mm_end_data: at("mm_struct.end_data")?,
        mm_brk: at("mm_struct.brk")?,
        mm_start_stack: at("mm_struct.start_stack")?,
        mm_arg_start: at("mm_struct.arg_start")?,
        mm_arg_end: at("mm_struct.arg_end")?,
        mm_vdso: at("mm_struct.context.vdso")?,
        mm_exe_file: at("mm_struct.exe_file")?,
        vma_start: at("vm_area_struct.vm_start")?,
        vma_end: at("vm_area_struct.vm_end")?,
        vma_flags: at("vm_area_struct.vm_flags")?,
        vma_pgoff: at("vm_area_struct.vm_pgoff")?,
        vma_file: at("vm_area_struct.vm_file")?,
        files_table: at("files_struct.fdt")?,
        table_size: at("fdtable.max_fds")?,
        table_files: at("fdtable.fd")?,
        file_path: at("file.f_path")?,
        file_inode: at("file.f_inode")?,
        file_user_path: optional("backing_file.user_path"),
        dentry_parent: at("dentry.d_parent")?,
        dentry_name: at("dentry.d_name.name")?,
        dentry_inode: at("dentry.d_inode")?,
        dentry_sb: at("dentry.d_sb")?,
        mount_vfsmount: at("mount.mnt")?,
        mount_root: at("mount.mnt.mnt_root")?,
        mount_parent: at("mount.mnt_parent")?,
        mount_point: at("mount.mnt_mountpoint")?,
        inode_number: at("inode.i_ino")?,
        inode_generation: at("inode.i_generation")?,
        inode_mtime_nsec: modified.map_or_else(|| at("inode.i_mtime.tv_nsec"), Ok)?,
        inode_rdev: at("inode.i_rdev")?,
        inode_sb: at("inode.i_sb")?,
        inode_mapping: at("inode.i_mapping")?,
        mapping_pages: at("address_space.nrpages")?,
        folio_mapping: at("folio.mapping")?,
        sb_device: at("super_block.s_dev")?,
        sb_magic: at("super_block.s_magic")?,
        sb_block_size: at("super_block.s_blocksize")?,
        array_percpu_pointers: at("bpf_array.pptrs")?,
        nr_anon_mapped: item("NR_ANON_MAPPED")?,
        nr_shmem: item("NR_SHMEM")?,
    })
}
