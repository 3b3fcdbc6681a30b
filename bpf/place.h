// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Places, and the filesystems and epochs that they belong to.
#pragma once

#include "maps.h"

// A rename came between, so ask again.
#define PLACE_TORN 0
// An odd epoch keeps a place out of the cache.
#define PLACE_UNCACHEABLE (1ULL << PLACE_EPOCH_SHIFT)

// A dentry's sequence count is odd during a rename. A name or parent that is read between these two
// calls is whole if both give the same even count.
static __always_inline u64 sequence_before(u64 dentry)
{
	u64 sequence = LOAD(dentry, dentry, d_seq.seqcount.sequence);

	order_loads();
	return sequence;
}

static __always_inline u64 sequence_after(u64 dentry)
{
	order_loads();
	return LOAD(dentry, dentry, d_seq.seqcount.sequence);
}

static __always_inline u32 node_of(u64 place)
{
	return (place & PLACE_MASK) >> PLACE_NODE_SHIFT;
}

static __always_inline u64 beneath(u64 place)
{
	return place & ~(u64)(PLACE_EXACT | PLACE_BRANCH | PLACE_RULED_CHILD);
}

static __always_inline u64 epoch_slot(const struct filesystem *filesystem)
{
	return below(filesystem->id % (EPOCH_SLOTS - 1) + 1, EPOCH_SLOTS);
}

static __always_inline struct filesystem *filesystem_of(u64 dentry)
{
	u32 device = LOAD(super_block, LOAD(dentry, dentry, d_sb), s_dev);

	return bpf_map_lookup_elem(&filesystems, &device);
}
