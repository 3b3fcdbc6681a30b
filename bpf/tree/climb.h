// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The usual way through a miss: up to a cached directory or the root, and down again by names for as long as
// the policy has any. One look at the count of moves stands in for checking each name against a rename.
#pragma once

#include "tree/cache.h"
#include "tree/name.h"

#define MAX_CLIMB 12

// The place, with its epoch, of a dentry that is its own parent, or 0 if it takes more than this to tell.
static __always_inline u64 place_of_top(struct bpf_map *table, u64 top, u64 generation)
{
	u64 superblock = LOAD(dentry, top, d_sb), stamp;
	u32 device = LOAD(super_block, superblock, s_dev), root;
	struct filesystem *filesystem = bpf_map_lookup_elem(&filesystems, &device);

	stamp = epoch_stamp(device, filesystem);
	if (!filesystem)
		return graft_of(top) ? 0 : stamp | unruled_place(top);
	root = find_piece(table, 0, filesystem->id, generation);
	return root && top == LOAD(super_block, superblock, s_root) ? stamp | root : 0;
}

// Finds and caches a directory's place. Returns 0 if it is too deep, or if any directory has moved meanwhile.
__noinline u64 place_from_above(u64 directory, u64 generation)
{
	u64 moves = READ_ONCE(state.moves), way[MAX_CLIMB], at = directory, height = 0, place = 0;
	u64 zero = unknown_zero(), known, node, node_place;
	struct bpf_map *table = NULL;

	if (!cache_entries || moves & 1)
		return 0;
	order_loads();
	// To the verifier all ways up must look alike, or it follows the way down once for each height.
#pragma unroll
	for (int i = 0; i < MAX_CLIMB; i++)
		way[i] = zero;
#pragma nounroll
	for (u64 parent; !place && (parent = LOAD(dentry, at, d_parent)) != at; at = parent) {
		barrier_var(height);
		if (height >= MAX_CLIMB)
			return 0;
		way[height++] = at;
		place = cache_get(LOAD(dentry, parent, d_inode), generation);
	}
	height ^= unknown_zero();
	if (!place || place & PLACE_BRANCH)
		table = piece_table(generation);
	known = place ? at : 0;
	node = at;
	node_place = place = place ?: place_of_top(table, at, generation);
#pragma nounroll
	while (height && place & PLACE_BRANCH) {
		node = at;
		node_place = place;
		height--;
		barrier_var(height);
		if (height >= MAX_CLIMB)
			return 0;
		at = way[height];
		place = step_down(table, place, at, LOAD(dentry, at, d_name.name), generation);
	}
	order_loads();
	if (!place || READ_ONCE(state.moves) != moves)
		return 0;

	// Each miss also shortens the way for the next: to the last branch on it, and then to the parent.
	if (node != known && node != directory)
		cache_put(node, node_place, generation);
	else if (height > 1)
		cache_put(way[1], beneath(place), generation);
	else if (height && at != known)
		cache_put(at, place, generation);
	place = height ? beneath(place) : place;
	cache_put(directory, place, generation);
	return place;
}
