// SPDX-License-Identifier: MIT OR GPL-2.0-only
// One step down the policy's tree: by a name that the policy has, or else by its patterns with a "*".
#pragma once

#include "tree/place.h"

// The next piece of a name, without what follows its NUL. The kernel keeps a name in whole words.
static __always_inline u64 piece_at(u64 name)
{
	u64 text = word_of(name), zeros = (text - 0x0101010101010101) & ~text & 0x8080808080808080;

	// The lowest bit of zeros is in the first byte that is 0.
	return text & (zeros ^ (zeros - 1));
}

static __always_inline bool is_last(u64 piece)
{
	return !(piece >> 56);
}

static __always_inline u64 child_or_beneath(u64 parent_place, u32 child)
{
	return child ? (parent_place & ~(u64)PLACE_MASK) | child : beneath(parent_place);
}

struct name_reader {
	u64 generation;
	u64 next;
	u16 left;
	u16 tried;
	// A link, or a state of an automaton. Once the name has been read, it is the child's place or 0.
	u32 at;
};

BLUR(name_reader)

static long read_name_piece(u32 round, struct name_reader *reader)
{
	u64 piece = piece_at(reader->next),
	    value = try_bucket(reader->at, piece, reader->tried++, reader->generation);

	if (likely(value != TRY_NEXT_BUCKET)) {
		reader->at = value;
		if (!value || is_last(piece))
			return ROUND_LAST;
		reader->next += PIECE_BYTES;
		reader->tried = 0;
	}
	return ROUND_NEXT;
}

static long read_name_byte(u32 round, struct name_reader *reader)
{
	u64 state = word_at(reader->generation, reader->at), edge;
	u8 next;

	if (state & WILD_SETTLED || !reader->left) {
		reader->at = state & PLACE_MASK;
		return ROUND_LAST;
	}
	next = word_of(reader->next & ~7ULL) >> reader->next % 8 * 8;
	edge = try_bucket(LINK_WILDCARDS, (u64)next << 32 | reader->at, reader->tried++, reader->generation);
	if (likely(edge != TRY_NEXT_BUCKET)) {
		if (!(reader->at = edge ?: state >> WILD_OTHERWISE_SHIFT))
			return ROUND_LAST;
		reader->next++;
		reader->left--;
		reader->tried = 0;
	}
	return ROUND_NEXT;
}

// The place to which a dentry's name leads, or 0: from a node by its pieces, or from a state by its bytes.
static __always_inline u32 read_name(struct name_reader *reader, u32 start, u64 dentry, void *step)
{
	reader->next = LOAD(dentry, dentry, d_name.name);
	reader->left = LOAD(dentry, dentry, d_name.len);
	reader->tried = 0;
	reader->at = start;
	blur_name_reader(reader);
	bpf_loop(MAX_ROUNDS, step, reader, 0);
	return reader->at;
}

// The place of a child that the policy does not name, if its beginning and its end rule out every pattern but
// a bare "*". Otherwise 0.
INLINE_WITH_CASTS u64 place_by_ends(u64 parent_place, u64 dentry, u64 name, u8 first, u64 generation)
{
	struct node *parent = node_at(generation, node_of(parent_place));
	// What lies before a short name can only send it the long way.
	u32 tail = word_of(name + LOAD(dentry, dentry, d_name.len) - sizeof(u64)) >> 32;

	if (!parent || parent->beginnings >> first % 32 & 1 ||
	    (parent->endings >> (tail >> 24) % 32 & 1 && (tail & parent->tail_mask) == parent->tail))
		return 0;
	return child_or_beneath(parent_place, parent->other_child);
}

// The place of a dentry whose parent is a branch of the policy's tree. The caller checks for a rename.
__noinline u64 child_place(u64 parent_place, u64 dentry, bool may_be_named, u64 generation)
{
	struct name_reader reader = {generation};
	u32 node = node_of(parent_place),
	    child = may_be_named ? read_name(&reader, node, dentry, read_name_piece) : 0;
	u64 name, place;
	u32 patterns;

	if (child || !(parent_place & PLACE_WILD))
		return child_or_beneath(parent_place, child);
	name = LOAD(dentry, dentry, d_name.name);
	if ((place = place_by_ends(parent_place, dentry, name, word_of(name), generation)))
		return place;
	// A node's patterns hang from it by the empty name.
	patterns = piece_value(node, 0, generation);
	if (patterns & WILD_SHARED) {
		node = patterns & ~WILD_SHARED;
		child = read_name(&reader, node, dentry, read_name_piece);
		patterns = child ? 0 : piece_value(node, 0, generation);
	}
	return child_or_beneath(parent_place,
				patterns ? read_name(&reader, patterns, dentry, read_name_byte) : child);
}

// child_place at half the cost, for the most part: the first piece tells unless it starts a longer name of
// the policy's. tries_ends also spares the call for most names beside patterns.
static __always_inline u64 step_down(struct bpf_map *table, u64 parent_place, u64 dentry, u64 name,
				     bool tries_ends, u64 generation)
{
	u64 piece = piece_at(name), place;
	u32 child = find_piece(table, node_of(parent_place), piece, generation);

	if (likely(child ? is_last(piece) : !(parent_place & PLACE_WILD)))
		return child_or_beneath(parent_place, child);
	if (tries_ends && !child && (place = place_by_ends(parent_place, dentry, name, piece, generation)))
		return place;
	return child_place(parent_place, dentry, child, generation);
}
