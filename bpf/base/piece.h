// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The piece table: from a link and one word, which is a number or eight bytes of a name, to a value.
// It never changes, so it can be an array, which costs a third of the kernel's hash table.
#pragma once

#include "base/maps.h"

// NULL when the generation has been replaced.
static __always_inline struct bpf_map *piece_table(u64 generation)
{
	u32 slot = table_slot(generation);

	return bpf_map_lookup_elem(&pieces, &slot);
}

static __always_inline u32 first_bucket(struct bpf_map *table, u32 link, u64 text)
{
	u64 hash = ((u64)link * CACHE_HASH ^ text) * CACHE_HASH >> 32;

	return hash * (table->max_entries - BUCKETS_TRIED) >> 32;
}

static __always_inline struct bucket *bucket_at(struct bpf_map *table, u32 index)
{
	return bpf_map_lookup_elem(table, &index);
}

static __always_inline struct piece *piece_in(struct bucket *bucket, u32 link, u64 text)
{
#pragma unroll
	for (int i = 0; i < BUCKET_PIECES; i++)
		if (unlikely(bucket->pieces[i].text == text) && bucket->pieces[i].link == link)
			return &bucket->pieces[i];
	return NULL;
}

// Only a full bucket can have sent a piece on to the next.
static __always_inline bool is_full(struct bucket *bucket)
{
	return bucket->pieces[BUCKET_PIECES - 1].value;
}

#define TRY_NEXT_BUCKET ((u64) - 1)

// For a loop's callback that has no frame left for a call. Each round tries one bucket, since the verifier
// would follow all eight in every round. Returns a value, 0 or TRY_NEXT_BUCKET.
static __always_inline u64 try_bucket(u32 link, u64 text, u32 tried, u64 generation)
{
	struct bpf_map *table = piece_table(generation);
	struct bucket *bucket = table ? bucket_at(table, first_bucket(table, link, text) + tried) : NULL;
	struct piece *piece;

	if (!bucket)
		return 0;
	if ((piece = piece_in(bucket, link, text)))
		return piece->value;
	return is_full(bucket) && tried < BUCKETS_TRIED - 1 ? TRY_NEXT_BUCKET : 0;
}

// For callers that are at the kernel's limit for nested calls.
static __always_inline u32 inlined_piece_value(u32 link, u64 text, u64 generation)
{
	struct bpf_map *table = piece_table(generation);
	u32 first = table ? first_bucket(table, link, text) : 0;
	struct bucket *bucket;
	struct piece *piece;

#pragma nounroll
	for (int i = 0; table && i < BUCKETS_TRIED && (bucket = bucket_at(table, first + i)); i++) {
		if ((piece = piece_in(bucket, link, text)))
			return piece->value;
		if (!is_full(bucket))
			break;
	}
	return 0;
}

// Returns 0 for a piece that the table lacks.
__noinline u32 piece_value(u32 link, u64 text, u64 generation)
{
	return inlined_piece_value(link, text, generation);
}

// piece_value for hot code. It leaves the loop out of line, which the verifier would follow at each use.
static __always_inline u32 find_piece(struct bpf_map *table, u32 link, u64 text, u64 generation)
{
	struct bucket *bucket = table ? bucket_at(table, first_bucket(table, link, text)) : NULL;
	struct piece *piece;

	if (!bucket)
		return 0;
	if ((piece = piece_in(bucket, link, text)))
		return piece->value;
	return unlikely(is_full(bucket)) ? piece_value(link, text, generation) : 0;
}
