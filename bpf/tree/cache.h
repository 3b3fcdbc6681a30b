// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The inode cache: a direct-mapped array from a directory's inode to its place. It takes no lock.
#pragma once

#include "tree/place.h"
#include "base/stats.h"

static __always_inline struct cache_entry *cache_slot(u64 inode)
{
	struct cache_entry *first = cache;
	u64 entries = cache_entries, index = (inode * CACHE_HASH >> 32) * entries >> 32;

	barrier_var(first);
	// This never happens. A verifier that can see that takes the test out, and any other needs it.
	barrier_var(index);
	if (index >= entries)
		index = 0;
	barrier_var(index);
	return first + index;
}

static __always_inline struct epoch *epoch_of(u64 place)
{
	return &state.epochs[(u32)place >> PLACE_SLOT_SHIFT];
}

static __always_inline bool is_current(u64 place)
{
	return READ_ONCE(epoch_of(place)->count) == (u32)(place >> PLACE_EPOCH_SHIFT);
}

static __always_inline u64 salted(u64 place, u64 generation)
{
	return place * READ_ONCE(epoch_of(place)->salts[table_slot(generation)]);
}

// Returns the directory's place, or 0. With the cache off, its one slot is never filled.
static __always_inline u64 cache_get(u64 inode, u64 generation)
{
	struct cache_entry *entry = cache_slot(inode);
	u64 place = READ_ONCE(entry->place);

	if (unlikely(READ_ONCE(entry->check) != inode + salted(place, generation)) ||
	    unlikely(!is_current(place)))
		return 0;
	barrier_var(place);
	return place;
}

__noinline int cache_put(u64 directory, u64 place, u64 generation)
{
	u64 inode = LOAD(dentry, directory, d_inode), old_place, old_inode;
	struct counters *own = own_counters();
	struct cache_entry *entry = cache_slot(inode);

	if (!cache_entries || place & PLACE_UNCACHEABLE || !own)
		return 0;
	old_place = entry->place;
	old_inode = entry->check - salted(old_place, generation);
	// An entry with another salt yields a random number, which is no kernel address that belongs
	// here.
	if (old_place && old_inode != inode && (old_inode ^ inode) >> 52 == 0 && is_current(old_place) &&
	    cache_slot(old_inode) == entry)
		__sync_fetch_and_add(&own->evictions, 1);
	WRITE_ONCE(entry->place, place);
	// The exchange is a full barrier. If the directory was removed meanwhile, either we see that,
	// or the hook that frees its inode sees our entry.
	__sync_lock_test_and_set(&entry->check, inode + salted(place, generation));
	if (LOAD(dentry, directory, d_inode) != inode)
		WRITE_ONCE(entry->place, 0);
	__sync_fetch_and_add(&own->fills, 1);
	return 0;
}
