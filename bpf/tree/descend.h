// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Finding a place one name at a time, from the top. The trie cannot see past a "*", or across a graft.
//
// Dentries lead only upwards, so each name takes a climb from the bottom. A last climb follows the last
// name. Each hashes the sequence counts on its way, and equal hashes mean that no rename came between.
#pragma once

#include "tree/name.h"

// Added to a mount point that was reached from a dentry with no known path.
#define FROM_NOWHERE 1
// Grafts can come to form a ring, when their mounts are moved. A climb then crosses more than there are.
#define CROSSED_A_RING ((u32) - 1)

struct climb {
	u64 generation;
	u64 at;
	u64 hash;
	// The dentry that has wanted_height names beneath it.
	u64 wanted;
	u32 wanted_height;
	u32 height;
	u32 crossed;
	u32 from_nowhere;
};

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

static __always_inline long climb_one(struct climb *climb)
{
	u64 dentry = climb->at, sequence = sequence_before(dentry);
	u64 parent = LOAD(dentry, dentry, d_parent), point = 0;

	// Another CPU is renaming it, and cannot be preempted until it is done.
	if (unlikely(sequence & 1))
		return ROUND_NEXT;
	if (READ_ONCE(state.grafts))
		point = graft_point(dentry, parent, climb->generation);
	if (point && climb->crossed >= READ_ONCE(state.grafts)) {
		climb->crossed = CROSSED_A_RING + unknown_zero();
		return ROUND_LAST;
	}
	if (point) {
		climb->crossed += 1 + unknown_zero();
		climb->at = point & ~(u64)FROM_NOWHERE;
		climb->from_nowhere |= point & FROM_NOWHERE;
		if (point & FROM_NOWHERE)
			climb->height = unknown_zero();
		return ROUND_NEXT;
	}
	if (parent == dentry)
		return ROUND_LAST;
	if (climb->height == climb->wanted_height)
		climb->wanted = dentry;
	climb->height += 1 + unknown_zero();
	climb->hash = mix(climb->hash, dentry + (sequence << 32), climb->generation);
	climb->at = parent;
	return ROUND_NEXT;
}

struct descent {
	struct climb climb;
	u64 bottom;
	u64 hash;
	u64 place;
};

static __always_inline void start_climb(struct descent *descent, u32 wanted_height)
{
	u64 zero = unknown_zero();

	descent->climb = (struct climb){
		descent->climb.generation, descent->bottom, zero, zero, wanted_height, zero, zero, zero,
	};
}

// One loop does the climbs and the steps down, since a second would make the chain of calls too long.
static long descend_one(u32 round, struct descent *descent)
{
	struct climb *climb = &descent->climb;
	u32 height = climb->wanted_height;

	if (climb_one(climb) == ROUND_NEXT)
		return ROUND_NEXT;
	if (climb->crossed == CROSSED_A_RING)
		return ROUND_LAST;
	if (!descent->place) {
		descent->place = root_place(climb->at, climb->generation) | PLACE_VALID;
		descent->hash = climb->hash;
		height = climb->height;
	} else if (climb->hash != descent->hash || !climb->wanted) {
		return ROUND_LAST;
	} else if (!(descent->place = child_place(descent->place, climb->wanted, climb->generation))) {
		return ROUND_LAST;
	}
	if (height && !(descent->place & PLACE_BRANCH)) {
		descent->place = beneath(descent->place);
		height = 0;
	}
	// From 0 this wraps round to a height that no dentry has.
	start_climb(descent, height - 1);
	return ROUND_NEXT;
}

// Returns a place with its epoch, or PLACE_TORN.
__noinline u64 descend(u64 dentry, u64 generation)
{
	struct descent descent = {.climb.generation = generation, .bottom = dentry, .hash = unknown_zero()};
	struct filesystem *filesystem = filesystem_of(dentry);
	u64 stamp = filesystem ? epoch_stamp(device_of(dentry), filesystem) : PLACE_UNCACHEABLE;

	descent.place = unknown_zero();
	start_climb(&descent, unknown_zero());
	if (bpf_loop(MAX_ROUNDS, descend_one, &descent, 0) == MAX_ROUNDS || !descent.place ||
	    descent.climb.hash != descent.hash || descent.climb.crossed == CROSSED_A_RING)
		return PLACE_TORN;
	if (descent.climb.crossed)
		stamp = PLACE_UNCACHEABLE;
	if (!descent.climb.from_nowhere)
		return stamp | descent.place;
	return stamp | beneath(descent.place) |
	       (descent.place & PLACE_BRANCH ? PLACE_COVERED | PLACE_UNDECIDED : 0);
}
