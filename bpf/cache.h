// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The inode cache: a direct-mapped array from a directory's inode to its place. It takes no lock.
#pragma once

#include "path.h"

static __always_inline struct cache_entry *cache_slot(u64 inode)
{
	u32 index = (inode * CACHE_HASH >> 32) * cache_entries >> 32;

	return bpf_map_lookup_elem(&cache, &index);
}

static __always_inline bool is_current(u64 place)
{
	return READ_ONCE(state.epochs[(u32)place >> PLACE_SLOT_SHIFT]) == (u32)(place >> PLACE_EPOCH_SHIFT);
}

// Returns the directory's place, or 0. With the cache off, its one slot is never filled.
static __always_inline u64 read_entry(struct cache_entry *entry, u64 inode, u64 generation)
{
	u64 place;

	if (unlikely(!entry))
		return 0;
	place = READ_ONCE(entry->place);
	if (unlikely(READ_ONCE(entry->check) != inode + place * generation))
		return 0;
	barrier_var(place);
	if (unlikely(!is_current(place)))
		return 0;
	barrier_var(place);
	return place;
}

static __always_inline u64 cache_get(u64 inode, u64 generation)
{
	return read_entry(cache_slot(inode), inode, generation);
}

__noinline int cache_put(u64 directory, u64 place, u64 generation)
{
	u64 inode = LOAD(dentry, directory, d_inode), old_place, old_inode;
	struct counters *own = own_counters();
	struct cache_entry *entry;

	if (!cache_entries || place & PLACE_UNCACHEABLE || !own || !(entry = cache_slot(inode)))
		return 0;
	old_place = entry->place;
	old_inode = entry->check - old_place * generation;
	// An entry of another generation yields a random number, which is no kernel address that belongs
	// here.
	if (old_place && old_inode != inode && (old_inode ^ inode) >> 52 == 0 && is_current(old_place) &&
	    cache_slot(old_inode) == entry)
		__sync_fetch_and_add(&own->evictions, 1);
	WRITE_ONCE(entry->place, place);
	// The exchange is a full barrier. If the directory was removed meanwhile, either we see that,
	// or the hook that frees its inode sees our entry.
	__sync_lock_test_and_set(&entry->check, inode + place * generation);
	if (LOAD(dentry, directory, d_inode) != inode)
		WRITE_ONCE(entry->place, 0);
	__sync_fetch_and_add(&own->fills, 1);
	return 0;
}
