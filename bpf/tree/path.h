// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Finding a directory's place from its path, which starts at its filesystem's root.
//
// The path is never held whole: one chunk at a time is gathered on the stack, where a preempting task
// cannot overwrite it. A first pass measures the path, so that the second knows where each name belongs.
// Both hash every dentry's sequence count, and equal hashes mean that no rename came between them.
#pragma once

#include "tree/cache.h"
#include "base/trie.h"

// Later chunks are gathered from the nearest bookmark, not from the bottom, which keeps the cost linear.
#define BOOKMARKS 8
#define BOOKMARK_BYTES 512

struct walk {
	struct trie_key key;
	// The verifier cannot see that a name stops at the chunk's end, and wants a chunk's room behind it.
	// The rest of this struct is that room.
	u64 bottom;
	u64 at;
	u64 generation;
	u64 hash;
	u32 length;
	u32 end;
	u32 chunk_start;
	bool unreadable;
	bool finished;
	// Some verifiers lose track of a stack word that is shared between an indexed array and anything
	// else.
	u16 bookmark_ends[BOOKMARKS] __attribute__((aligned(8)));
	u64 bookmarks[BOOKMARKS];
};

_Static_assert(sizeof(struct walk) >= sizeof(struct trie_key) + CHUNK_BYTES, "no room behind the chunk");

BLUR(walk)

static long measure_name(u32 round, struct walk *walk)
{
	u64 dentry = walk->at;
	u64 sequence = sequence_before(dentry);
	u64 parent = LOAD(dentry, dentry, d_parent);

	// Another CPU is renaming it, and cannot be preempted until it is done.
	if (unlikely(sequence & 1))
		return ROUND_NEXT;
	if (parent == dentry)
		return ROUND_LAST;
	walk->length += LOAD(dentry, dentry, d_name.len) + 1;
	walk->hash = mix(walk->hash, dentry + (sequence << 32), walk->generation);
	walk->at = parent;
	return ROUND_NEXT;
}

static __always_inline void measure(struct walk *walk)
{
	walk->at = walk->bottom;
	walk->length = 0;
	walk->hash = 0;
	bpf_loop(MAX_ROUNDS, measure_name, walk, 0);
}

static __always_inline long start_next_chunk(struct walk *walk)
{
	u64 bookmark;

	// A short remainder cannot be a chunk.
	if (walk->length - walk->chunk_start < CHUNK_BYTES || !follow_chunk(&walk->key, walk->generation)) {
		walk->finished = true;
		return ROUND_LAST;
	}
	walk->chunk_start += CHUNK_BYTES + unknown_zero();
	bookmark = walk->chunk_start / BOOKMARK_BYTES;
	walk->at = walk->bottom;
	walk->end = walk->length;
	barrier_var(bookmark);
	if (bookmark < BOOKMARKS && walk->bookmark_ends[bookmark]) {
		walk->at = walk->bookmarks[bookmark];
		walk->end = walk->bookmark_ends[bookmark];
	}
	return ROUND_NEXT;
}

// Copies the part of a name, and of the slash after it, that falls in the chunk. start is relative to the
// chunk.
static __always_inline void copy_name(struct walk *walk, u64 name, s64 start, s64 slash)
{
	u64 from = start < 0 ? 0 : start;
	u64 size = (slash < CHUNK_BYTES ? slash : CHUNK_BYTES) - from;

	barrier_var(from);
	barrier_var(size);
	if (from >= CHUNK_BYTES || size > CHUNK_BYTES)
		return;
	if (bpf_probe_read_kernel(walk->key.text + from, size, (void *)name + from - start))
		walk->unreadable = true;
	barrier_var(slash);
	if ((u64)slash < CHUNK_BYTES)
		walk->key.text[slash] = '/';
}

static long gather_name(u32 round, struct walk *walk)
{
	u64 dentry = walk->at, bookmark;
	s64 end = walk->end, start;

	if (end <= walk->chunk_start)
		return start_next_chunk(walk);
	start = end - LOAD(dentry, dentry, d_name.len) - 1;
	if (start < 0)
		return ROUND_LAST;
	if (start < walk->chunk_start + CHUNK_BYTES)
		copy_name(walk, LOAD(dentry, dentry, d_name.name), start - walk->chunk_start,
			  end - 1 - walk->chunk_start);
	walk->at = LOAD(dentry, dentry, d_parent);
	walk->end = start;
	if (walk->chunk_start)
		return ROUND_NEXT;

	walk->hash = mix(walk->hash, dentry + (sequence_after(dentry) << 32), walk->generation);
	bookmark = (u64)end / BOOKMARK_BYTES - 1;
	barrier_var(bookmark);
	if (bookmark < BOOKMARKS) {
		walk->bookmarks[bookmark] = dentry;
		walk->bookmark_ends[bookmark] = end;
	}
	return ROUND_NEXT;
}

// The place of a file that could be anywhere on its filesystem, or on a graft anywhere at all.
__noinline u64 undecided_place(u64 dentry, u64 generation, u32 failure)
{
	u32 root = root_place(dentry, generation);

	if (!root && graft_of(dentry))
		root = NODE_ANY_FILE << PLACE_NODE_SHIFT | PLACE_VALID;
	if (!root)
		return PLACE_VALID | PLACE_UNCACHEABLE;
	COUNT(failures[below(failure, REASON_ROOM)]);
	return beneath(root) | PLACE_COVERED | PLACE_UNDECIDED | PLACE_UNCACHEABLE;
}

// Returns a place with its epoch, or without PLACE_VALID: PLACE_TORN, PLACE_BEYOND_TRIE, PLACE_ON_GRAFT, or
// an enum failure above PLACE_UNDECIDED.
__noinline u64 resolve_path(u64 directory, u64 generation)
{
	struct filesystem *filesystem = filesystem_of(directory);
	struct match *match;
	u64 stamp, measured;

	stamp = epoch_stamp(device_of(directory), filesystem);
	if (!filesystem)
		return graft_of(directory) ? PLACE_ON_GRAFT : stamp | unruled_place(directory);

	struct walk walk = {.key.link = filesystem->id, .bottom = directory, .generation = generation};

	measure(&walk);
	if (walk.at != LOAD(super_block, LOAD(dentry, walk.bottom, d_sb), s_root))
		return PLACE_UNDECIDED | FAILED_DISCONNECTED << PLACE_NODE_SHIFT;
	measured = walk.hash;
	walk.hash = 0;
	walk.at = walk.bottom;
	walk.end = walk.length;
	blur_walk(&walk);
	bpf_loop(MAX_ROUNDS, gather_name, &walk, 0);
	if (walk.chunk_start)
		measure(&walk);
	if (walk.hash != measured || !walk.finished)
		return PLACE_TORN;
	if (walk.unreadable)
		return PLACE_UNDECIDED | FAILED_UNREADABLE << PLACE_NODE_SHIFT;

	match = longest_match(&walk.key, walk.length - walk.chunk_start, walk.generation);
	if (!match)
		return graft_of(walk.bottom) ? PLACE_ON_GRAFT : stamp | PLACE_VALID;
	stamp |= match->value;
	if (match->length == walk.length)
		return stamp;
	return stamp & PLACE_WILD ? PLACE_BEYOND_TRIE : beneath(stamp);
}
