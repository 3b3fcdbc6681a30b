// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Whether a file is the current process's own. An idmapped mount shows other owners than the inodes have.
#pragma once

#include "judge/rules.h"

#define NO_USER ((u32) - 1)

// The map of users that a mount applies. It has moved twice: in Linux 6.2, and in 6.8.
static __always_inline u64 user_map_of(u64 vfsmount)
{
	u64 users;

	if (bpf_core_field_exists(struct vfsmount, mnt_userns))
		users = PEEK(vfsmount, vfsmount, mnt_userns);
	else if (bpf_core_field_exists(struct mnt_idmap, owner))
		users = PEEK(mnt_idmap, PEEK(vfsmount, vfsmount, mnt_idmap), owner);
	else
		return PEEK(vfsmount, vfsmount, mnt_idmap) + bpf_core_field_offset(struct mnt_idmap, uid_map);
	return users + bpf_core_field_offset(struct user_namespace, uid_map);
}

struct extent_search {
	u64 extents;
	u32 stored;
	u32 shown;
};

static long check_extent(u32 round, struct extent_search *search)
{
	u64 extent = search->extents + round * bpf_core_type_size(struct uid_gid_extent);
	u32 offset = search->stored - PEEK(uid_gid_extent, extent, first);

	if (offset >= PEEK(uid_gid_extent, extent, count))
		return ROUND_NEXT;
	search->shown = PEEK(uid_gid_extent, extent, lower_first) + offset;
	return ROUND_LAST;
}

// The owner that stat gives, through a mount, for a file that has this one stored.
__noinline u32 shown_owner(u64 vfsmount, u32 stored)
{
	u64 map = user_map_of(vfsmount), count = PEEK(uid_gid_map, map, nr_extents);
	u64 users = PEEK(super_block, PEEK(vfsmount, vfsmount, mnt_sb), s_user_ns);
	struct extent_search search = {map + bpf_core_field_offset(struct uid_gid_map, extent), stored,
				       NO_USER};

	// On a filesystem that a user has mounted, that user chooses the map.
	if (!count || PEEK(user_namespace, users, level))
		return stored;
	if (count > UID_GID_MAP_MAX_BASE_EXTENTS)
		search.extents = PEEK(uid_gid_map, map, forward);
	bpf_loop(count, check_extent, &search, 0);
	return search.shown;
}

struct ancestor_search {
	u64 at;
	u64 wanted;
};

static long check_ancestor(u32 round, struct ancestor_search *search)
{
	u64 parent = PEEK(dentry, search->at, d_parent);

	if (search->at == search->wanted || parent == search->at)
		return ROUND_LAST;
	search->at = parent;
	return ROUND_NEXT;
}

__noinline bool is_within(u64 dentry, u64 directory)
{
	struct ancestor_search search = {dentry, directory};

	bpf_loop(MAX_ROUNDS, check_ancestor, &search, 0);
	return search.at == directory;
}

struct view_search {
	u64 dentry;
	u64 mount;
	u64 namespace;
	u32 stored;
	bool is_own;
};

static long check_view(u32 round, struct view_search *search)
{
	u64 mount = search->mount = next_mount(PEEK(dentry, search->dentry, d_sb), search->mount);

	if (!mount)
		return ROUND_LAST;
	search->is_own = PEEK(mount, mount, mnt_ns) == search->namespace &&
			 shown_owner(mount + bpf_core_field_offset(struct mount, mnt), search->stored) ==
				 uid_of(bpf_get_current_task()) &&
			 is_within(search->dentry, PEEK(mount, mount, mnt.mnt_root));
	return search->is_own ? ROUND_LAST : ROUND_NEXT;
}

static __always_inline bool grants_to_owners(u32 place, u64 generation)
{
	struct node *node = node_at(generation, node_of(place));

	return node && node->flags & NODE_HAS_OWNERS;
}

// A file that is being made goes by its directory.
static __always_inline u32 stored_owner(u64 dentry)
{
	u64 inode = LOAD(dentry, dentry, d_inode) ?: LOAD(dentry, LOAD(dentry, dentry, d_parent), d_inode);

	return LOAD(inode, inode, i_uid.val);
}

// Returns REQUEST_ON_OWN_FILE or 0.
__noinline u32 ownership_through(u64 vfsmount, u64 dentry, u32 place, u64 generation)
{
	if (!grants_to_owners(place, generation))
		return 0;
	return shown_owner(vfsmount, stored_owner(dentry)) == uid_of(bpf_get_current_task())
		       ? REQUEST_ON_OWN_FILE
		       : 0;
}

// The same for the hooks on changes. They are not told of the mount, so any that the process has will do.
__noinline u32 ownership_of(u64 dentry, u32 place, u64 generation)
{
	u64 task = bpf_get_current_task();
	struct view_search search = {dentry, unknown_zero(), mount_namespace_of(task)};

	if (!grants_to_owners(place, generation))
		return 0;
	search.stored = stored_owner(dentry);
	if (search.stored == uid_of(task))
		return REQUEST_ON_OWN_FILE;
	bpf_loop(MAX_MOUNTS_SEARCHED, check_view, &search, 0);
	return search.is_own ? REQUEST_ON_OWN_FILE : 0;
}
