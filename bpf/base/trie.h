// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The chunk-chained trie: the longest known start of a text of any length.
//
// A trie key is too short for a path, so each full chunk of text leads through a hash table to a link,
// and the trie matches the last link and the text that is left. Every link has an entry for the empty text,
// holding the best match among shorter texts, so one trie lookup is always enough.
#pragma once

#include "base/piece.h"

// Moves the key past its chunk, if a longer text shares that.
static __always_inline bool follow_chunk(struct trie_key *key, u64 generation)
{
	u32 *link = table_lookup(&chunks, generation, &key->link);

	if (link)
		key->link = *link;
	return link;
}

static __always_inline struct match *longest_match(struct trie_key *key, u64 size, u64 generation)
{
	key->bits = 8 * (sizeof(key->link) + (size < CHUNK_BYTES ? size : CHUNK_BYTES));
	return table_lookup(&trie, generation, key);
}

// Reads the next chunk of a text in the current process's memory. Returns whether another follows.
static __always_inline bool read_user_chunk(struct trie_key *key, u64 text, u64 left, u64 generation)
{
	barrier_var(left);
	if (left > CHUNK_BYTES)
		left = CHUNK_BYTES;
	// Nothing hangs from the link 0.
	if (bpf_probe_read_user(key->text, left, (void *)text))
		key->link = 0;
	return left == CHUNK_BYTES && follow_chunk(key, generation);
}

// Whether a link knows these bytes of the current process's memory.
__noinline bool knows_user_text(u32 link, u64 text, u64 size, u64 generation)
{
	struct trie_key key = {.link = link};
	struct match *match;
	u64 done = 0;

	while (done <= MAX_CHUNKS * CHUNK_BYTES &&
	       read_user_chunk(&key, text + done, size - done, generation)) {
		done += CHUNK_BYTES;
		barrier_var(done);
	}
	match = longest_match(&key, size - done, generation);
	return match && (match->value == STRING_START || match->length == size);
}

// The value that a link has for the start of a string, of which only the first chunk counts.
__noinline u32 string_value(u32 link, u64 string, bool in_user_memory, u64 generation)
{
	struct trie_key key = {.link = link};
	struct match *match;
	long size;

	if (in_user_memory)
		size = bpf_probe_read_user_str(key.text, CHUNK_BYTES, (void *)string);
	else
		size = bpf_probe_read_kernel_str(key.text, CHUNK_BYTES, (void *)string);
	if (size <= 0)
		return 0;
	match = longest_match(&key, size, generation);
	return match ? match->value : 0;
}
