// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Filesystems that come and go. One that is mounted within the policy's tree is grafted onto it there, and
// so is judged from its first open. The sensor removes the graft once it has compiled the mount.
#pragma once

#include "hooks/hook.h"
#include "tree/locate.h"

struct peer_search {
	u64 first;
	u64 at;
	u64 host;
};

static long check_peer(u32 round, struct peer_search *search)
{
	if (PEEK(mount, search->at, mnt_ns) == search->host)
		return ROUND_LAST;
	search->at = PEEK(mount, search->at, mnt_share.next) - bpf_core_field_offset(struct mount, mnt_share);
	return search->at == search->first ? ROUND_LAST : ROUND_NEXT;
}

// Whether what the current task mounts on this mount will show in the namespace of process 1.
__noinline bool reaches_host(u64 mount)
{
	u64 task = bpf_get_current_task();
	u64 pids = PEEK(pid, PEEK(task_struct, task, thread_pid), numbers[0].ns);
	struct peer_search search = {mount, mount,
				     mount_namespace_of(PEEK(pid_namespace, pids, child_reaper))};

	// The kernel has yet to check that the task may mount there.
	if (PEEK(user_namespace, user_namespace_of(task), level) || !has_capability(task, CAP_SYS_ADMIN))
		return false;
	return bpf_loop(MAX_MOUNTS_SEARCHED, check_peer, &search, 0) == MAX_MOUNTS_SEARCHED ||
	       PEEK(mount, search.at, mnt_ns) == search.host;
}

struct home_search {
	u64 filesystem;
	u64 own;
	u64 at;
	u64 root;
};

static long check_home(u32 round, struct home_search *search)
{
	u64 mount = search->at = next_mount(search->filesystem, search->at);

	if (!mount)
		return ROUND_LAST;
	if (mount != search->own && PEEK(mount, mount, mnt_ns)) {
		search->root = 0;
		return ROUND_LAST;
	}
	if (mount == search->own || !search->own)
		search->root = PEEK(mount, mount, mnt.mnt_root);
	return ROUND_NEXT;
}

// Returns the root of the newest mount, or 0 if any but own is in a namespace: a rule must not spread to a
// filesystem that has a home elsewhere.
__noinline u64 root_if_homeless(u64 filesystem, u64 own)
{
	struct home_search search = {filesystem, own, unknown_zero(), PEEK(super_block, filesystem, s_root)};

	bpf_loop(MAX_MOUNTS_SEARCHED, check_home, &search, 0);
	return search.root;
}

__noinline bool is_in_tree(u64 dentry)
{
	u64 generation = active_generation();
	struct node *node;
	u32 place;

	if (!generation)
		return false;
	place = locate(dentry, generation, PLACE_BRANCH);
	node = node_at(generation, node_of(place));
	return place & (PLACE_COVERED | PLACE_BRANCH) || (node && node->readable_by | node->writable_by);
}

static __always_inline void remove_graft(u32 device)
{
	if (!bpf_map_delete_elem(&grafts, &device))
		__sync_fetch_and_add(&state.grafts, -1);
}

// Returns whether a mount that cannot be covered must fail.
__noinline bool lacks_room(void)
{
	COUNT(failures[FAILED_MOUNT_TABLE_FULL]);
	return policy_flags(active_generation()) & POLICY_REFUSES;
}

// Returns whether the mount must fail.
__noinline bool add_graft(u64 root, u64 point)
{
	u64 filesystem = PEEK(dentry, root, d_sb), magic = PEEK(super_block, filesystem, s_magic);
	struct graft graft = {root, point, PEEK(dentry, point, d_inode)};
	u32 device = PEEK(super_block, filesystem, s_dev);

	// No rule holds on these.
	if (!root || magic == PROC_SUPER_MAGIC || magic == SYSFS_MAGIC || magic == NFS_SUPER_MAGIC)
		return false;
	// Any user can mount FUSE, and must leave room for the rest.
	if (magic == FUSE_SUPER_MAGIC && READ_ONCE(state.grafts) >= MAX_FILESYSTEMS / 2)
		return lacks_room();
	graft.change = __sync_fetch_and_add(&state.mount_changes, 1) + 1;
	if (!bpf_map_update_elem(&grafts, &device, &graft, BPF_NOEXIST))
		__sync_fetch_and_add(&state.grafts, 1);
	else if (bpf_map_update_elem(&grafts, &device, &graft, BPF_EXIST))
		return lacks_room();
	// Its directories may have been opened, and cached, while it was detached.
	__sync_fetch_and_add(&state.epochs[epoch_slot(device)].count, 2);
	return false;
}

// mount(2) shows its mount point to one hook, and its filesystem to the next.
SEC("lsm/sb_mount")
int mount_asked(u64 *context)
{
	u64 task = bpf_get_current_task(), point = PEEK(path, ARGUMENT(1), dentry), flags = context[3];

	bpf_map_delete_elem(&mount_points, &task);
	if ((flags & MS_MGC_MSK) == MS_MGC_VAL)
		flags &= ~MS_MGC_MSK;
	if (flags & MS_NOT_NEW || !reaches_host(mount_of(PEEK(path, ARGUMENT(1), mnt))) || !is_in_tree(point))
		return 0;
	return errno_if(bpf_map_update_elem(&mount_points, &task, &point, BPF_ANY) && lacks_room(), ENOSPC);
}

SEC("lsm/sb_kern_mount")
int filesystem_made(u64 *context)
{
	u64 task = bpf_get_current_task(), *noted = bpf_map_lookup_elem(&mount_points, &task), point;

	if (!noted)
		return 0;
	point = *noted;
	bpf_map_delete_elem(&mount_points, &task);
	return errno_if(add_graft(root_if_homeless(ARGUMENT(0), 0), point), ENOSPC);
}

// A mount that fails between the two hooks leaves its mount point behind.
SEC("lsm/task_free")
int mounter_freed(u64 *context)
{
	u64 task = ARGUMENT(0);

	bpf_map_delete_elem(&mount_points, &task);
	return 0;
}

SEC("lsm/move_mount")
int mount_moved(u64 *context)
{
	u64 mount = mount_of(PEEK(path, ARGUMENT(0), mnt)), point = PEEK(path, ARGUMENT(1), dentry);
	u64 filesystem = PEEK(mount, mount, mnt.mnt_sb), root = root_if_homeless(filesystem, mount);

	if (!root || !reaches_host(mount_of(PEEK(path, ARGUMENT(1), mnt))))
		return 0;
	if (is_in_tree(point))
		return errno_if(add_graft(root, point), ENOSPC);
	// A mount that has never been attached can only have the graft of an attempt that failed.
	if (PEEK(mount, mount, mnt_parent) == mount)
		remove_graft(PEEK(super_block, filesystem, s_dev));
	return 0;
}

// This comes before the filesystem's device number can go to another. sb_free_security comes after.
SEC("lsm/sb_delete")
int filesystem_deleted(u64 *context)
{
	u32 device = PEEK(super_block, ARGUMENT(0), s_dev);

	if (!bpf_map_delete_elem(&filesystems, &device))
		__sync_fetch_and_add(&state.mount_changes, 1);
	remove_graft(device);
	return 0;
}
