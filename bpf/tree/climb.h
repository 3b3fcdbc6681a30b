// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Finding a place by names: up to a cached directory or the root, and down again for as long as the policy
// has any. Unlike the trie, this sees past a "*" and across a graft.
//
// Dentries lead only upwards, and the stack holds one block of them. So the way down climbs each lower block
// again, from a mark that the way up has left.
#pragma once

#include "tree/cache.h"
#include "tree/name.h"

#define BLOCK 8
// There is a mark for the last height whose lowest bit is 1, 2, 4 and 8 blocks.
#define MARKS 4
#define MARKED_HEIGHTS (16 * BLOCK)

// Added to a mount point that was reached from a dentry with no known path.
#define FROM_NOWHERE 1
// Grafts can come to form a ring, when their mounts are moved. A climb then crosses more than there are.
#define CROSSED_A_RING ((u32) - 1)

struct climb {
	u64 generation;
	u64 bottom;
	u64 at;
	// Of each dentry on the way, and its sequence count. Equal hashes mean that no rename came between.
	u64 hash;
	u64 place;
	u32 height;
	u32 goal;
	u32 crossed;
	u32 from_nowhere;
	u64 block[BLOCK];
	u64 marks[MARKS];
};

BLUR(climb)

static __always_inline long blurred(struct climb *climb, long next)
{
	blur_climb(climb);
	return next;
}

static __always_inline u64 *mark_at(struct climb *climb, u32 height)
{
	// Modulo 5, the four bits differ in their lowest two.
	return &climb->marks[below((height & -height) / BLOCK % 5, MARKS)];
}

// Returns the mount point at which a climb goes on from this dentry, or 0.
__noinline u64 graft_point(u64 dentry, u64 parent, u64 generation)
{
	struct graft *graft = graft_of(dentry);

	if (!graft || root_place(dentry, generation))
		return 0;
	if (dentry != graft->root &&
	    (parent != dentry || dentry == PEEK(super_block, PEEK(dentry, dentry, d_sb), s_root)))
		return 0;
	// Nothing holds the mount point once the filesystem has been detached from it.
	if (PEEK(dentry, graft->point, d_inode) != graft->point_inode)
		return 0;
	return dentry == graft->root ? graft->point : graft->point + FROM_NOWHERE;
}

static __always_inline long cross_graft(struct climb *climb, u64 point)
{
	if (climb->crossed >= READ_ONCE(state.grafts)) {
		climb->crossed = CROSSED_A_RING + unknown_zero();
		return ROUND_LAST;
	}
	climb->crossed += 1 + unknown_zero();
	climb->at = point & ~(u64)FROM_NOWHERE;
	if (point & FROM_NOWHERE) {
		climb->bottom = climb->at;
		climb->hash = climb->height = unknown_zero();
		climb->from_nowhere = 1 + unknown_zero();
	}
	return ROUND_NEXT;
}

// The first climb has no goal, and ends at a cached directory if it meets one.
static __always_inline long step_up(struct climb *climb, bool is_first, bool hashes)
{
	u64 dentry = climb->at, sequence = hashes ? sequence_before(dentry) : 0;
	u64 parent = LOAD(dentry, dentry, d_parent), point;
	u32 height = climb->height;

	// Another CPU is renaming it, and cannot be preempted until it is done.
	if (unlikely(sequence & 1))
		return ROUND_NEXT;
	if (unlikely(READ_ONCE(state.grafts)) && (point = graft_point(dentry, parent, climb->generation)))
		return cross_graft(climb, point);
	if (parent == dentry)
		return ROUND_LAST;
	climb->block[below(height, BLOCK)] = dentry;
	if (unlikely(height % BLOCK == 0) && height % MARKED_HEIGHTS)
		*mark_at(climb, height) = dentry;
	if (!is_first && height == climb->goal)
		return ROUND_LAST;
	if (hashes)
		climb->hash = mix(climb->hash, dentry + (sequence << 32), climb->generation);
	climb->height = height + 1 + unknown_zero();
	climb->at = parent;
	if (is_first && (climb->place = cache_get(LOAD(dentry, parent, d_inode), climb->generation)))
		return ROUND_LAST;
	return ROUND_NEXT;
}

// Two steps a round halve the cost of the loop itself.
static long climb_hastily(u32 round, struct climb *climb)
{
	return step_up(climb, true, false) || step_up(climb, true, false);
}

static long climb_first(u32 round, struct climb *climb)
{
	return blurred(climb, step_up(climb, true, true));
}

static long climb_again(u32 round, struct climb *climb)
{
	return blurred(climb, step_up(climb, false, true));
}

static __always_inline void restart_climb(struct climb *climb, u32 height)
{
	bool is_marked = height % MARKED_HEIGHTS;

	climb->at = is_marked ? *mark_at(climb, height) : climb->bottom;
	climb->height = is_marked ? height : unknown_zero();
	climb->crossed = unknown_zero();
}

// Takes the name at the goal's height, once any climb to that has ended. A loop of its own for the climb
// would make the chain of calls too long.
static __always_inline long descend(struct climb *climb)
{
	u64 generation = climb->generation, dentry;
	u32 goal = climb->goal;

	if (unlikely(climb->at) && step_up(climb, false, false) == ROUND_NEXT)
		return ROUND_NEXT;
	climb->at = unknown_zero();
	dentry = climb->block[below(goal, BLOCK)];
	climb->place = step_down(piece_table(generation), climb->place, dentry,
				 LOAD(dentry, dentry, d_name.name), false, generation);
	if (!goal)
		return ROUND_LAST;
	if (!(climb->place & PLACE_BRANCH)) {
		climb->place = beneath(climb->place);
		return ROUND_LAST;
	}
	if (unlikely(goal % BLOCK == 0))
		restart_climb(climb, goal & (goal - 1));
	climb->goal = goal - 1 + unknown_zero();
	return ROUND_NEXT;
}

static long descend_hastily(u32 round, struct climb *climb)
{
	return descend(climb);
}

static long descend_first(u32 round, struct climb *climb)
{
	return blurred(climb, descend(climb));
}

// The place, with its epoch, of a dentry that is its own parent, or PLACE_TORN if it is not the root.
static __always_inline u64 place_of_top(u64 top, u64 generation)
{
	u64 superblock = LOAD(dentry, top, d_sb);
	u32 device = device_of_superblock(superblock);
	struct filesystem *filesystem = bpf_map_lookup_elem(&filesystems, &device);
	u64 stamp = epoch_stamp(device, filesystem);
	u32 root = filesystem ? find_piece(piece_table(generation), 0, filesystem->id, generation) : 0;

	if (!root)
		return (graft_of(top) ? PLACE_UNCACHEABLE : stamp) | unruled_place(top);
	return top == LOAD(super_block, superblock, s_root) ? stamp | root : PLACE_TORN;
}

// Returns a place with its epoch, or PLACE_TORN. Only on a graft may the dentry be no directory.
// In haste it checks no name against a rename, and the caller must see that no directory at all has moved.
static __always_inline u64 climb_and_descend(u64 dentry, u64 generation, bool in_haste)
{
	struct climb climb = {.generation = generation, .bottom = dentry, .at = dentry};
	u32 height;
	u64 hash;

	blur_climb(&climb);
	if (bpf_loop(MAX_ROUNDS, in_haste ? climb_hastily : climb_first, &climb, 0) == MAX_ROUNDS ||
	    climb.crossed == CROSSED_A_RING)
		return PLACE_TORN;
	if (!climb.place && !(climb.place = place_of_top(climb.at, generation)))
		return PLACE_TORN;
	if (unlikely(climb.crossed))
		climb.place |= PLACE_UNCACHEABLE;
	hash = climb.hash;
	height = climb.height;
	if (height && climb.place & PLACE_BRANCH) {
		climb.at = unknown_zero();
		climb.goal = height - 1;
		blur_climb(&climb);
		if (bpf_loop(MAX_ROUNDS, in_haste ? descend_hastily : descend_first, &climb, 0) == MAX_ROUNDS)
			return PLACE_TORN;
	} else if (height) {
		climb.place = beneath(climb.place);
	}
	if (in_haste)
		return climb.place;
	restart_climb(&climb, 0);
	climb.hash = unknown_zero();
	climb.goal = height;
	order_loads();
	blur_climb(&climb);
	bpf_loop(MAX_ROUNDS, climb_again, &climb, 0);
	if (climb.hash != hash)
		return PLACE_TORN;
	if (likely(!climb.from_nowhere))
		return climb.place;
	return beneath(climb.place) | (climb.place & PLACE_BRANCH ? PLACE_COVERED | PLACE_UNDECIDED : 0);
}

__noinline u64 place_from_above(u64 dentry, u64 generation)
{
	return climb_and_descend(dentry, generation, false);
}

// The moves on a graft are not counted, so this is not for one.
__noinline u64 place_from_above_in_haste(u64 directory, u64 generation)
{
	return climb_and_descend(directory, generation, true);
}
