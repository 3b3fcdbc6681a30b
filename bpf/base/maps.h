// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Every map. The sensor gives each a name that starts with "lintel", which lock_key relies on.
#pragma once

#include "base/ledger.h"
#include "base/read.h"

#define MAP(kind, key_type, value_type, entries, flags)                                                      \
	__uint(type, BPF_MAP_TYPE_##kind);                                                                   \
	__type(key, key_type);                                                                               \
	__type(value, value_type);                                                                           \
	__uint(max_entries, entries);                                                                        \
	__uint(map_flags, flags)

// A policy's tables are built afresh and never change. Each has two slots, so that the next policy
// can be put in place beside the one in force.
#define POLICY_TABLE(name, kind, key_type, value_type, flags)                                                \
	struct {                                                                                             \
		__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);                                                    \
		__type(key, u32);                                                                            \
		__uint(max_entries, ENTRY_COUNT);                                                            \
		__array(                                                                                     \
			values, struct {                                                                     \
				__uint(type, BPF_MAP_TYPE_##kind);                                           \
				__uint(key_size, sizeof(key_type));                                          \
				__uint(value_size, sizeof(value_type));                                      \
				__uint(max_entries, 1);                                                      \
				__uint(map_flags, flags);                                                    \
			});                                                                                  \
	} name SEC(".maps")

POLICY_TABLE(trie, LPM_TRIE, struct trie_key, struct match, BPF_F_NO_PREALLOC);
POLICY_TABLE(chunks, HASH, struct chunk_key, u32, 0);
POLICY_TABLE(pieces, ARRAY, u32, struct bucket, BPF_F_INNER_MAP | BPF_F_MMAPABLE);
POLICY_TABLE(nodes, ARRAY, u32, struct node, BPF_F_INNER_MAP | BPF_F_MMAPABLE);
POLICY_TABLE(rules, ARRAY, u32, struct rule, BPF_F_INNER_MAP | BPF_F_MMAPABLE);
POLICY_TABLE(programs, ARRAY, u32, struct program, BPF_F_INNER_MAP | BPF_F_MMAPABLE);
POLICY_TABLE(words, ARRAY, u32, u64, BPF_F_INNER_MAP | BPF_F_MMAPABLE);
// The sensor's own description of the policy, for the next run. No program reads it.
POLICY_TABLE(manifest, ARRAY, u32, u8[MANIFEST_PAGE_BYTES], BPF_F_INNER_MAP | BPF_F_MMAPABLE);

volatile const u32 cache_entries;
// An enum deed. The sensor sets it for each hook.
volatile const u32 hook_deed;

struct state state SEC(".data.state");

// The sensor grows this to cache_entries. Unlike an array map, a variable needs no lookup.
struct cache_entry cache[1] SEC(".data.cache");

#define PEER_BITS 12

struct {
	MAP(ARRAY, u32, struct peer_entry, 1 << PEER_BITS, 0);
} peers SEC(".maps");

// Keyed by the thread group's leader. It is preallocated, because task storage can fail under preemption.
// An entry is changed in place: a replaced one is reused at once, under the feet of its readers.
struct {
	MAP(HASH, u64, struct process, MAX_PROCESSES, 0);
} processes SEC(".maps");

struct {
	MAP(HASH, u64, struct adoption, MAX_PROCESSES, BPF_F_NO_PREALLOC);
} adoptions SEC(".maps");

// When each source of events is next due one.
struct {
	MAP(LRU_HASH, u64, u64, 8192, 0);
} sources SEC(".maps");

// The tasks whose exec is under way, with a loader that binfmt_misc has swapped.
struct {
	MAP(HASH, u64, u8, 1024, 0);
} swapped_loaders SEC(".maps");

// Keyed by device number.
struct {
	MAP(HASH, u32, struct graft, MAX_FILESYSTEMS, BPF_F_NO_PREALLOC);
} grafts SEC(".maps");

// The mount point of each task's mount(2) that is under way within the policy's tree.
struct {
	MAP(HASH, u64, u64, 1024, 0);
} mount_points SEC(".maps");

// The Unix sockets that confined programs have bound. See binding_key.
struct {
	MAP(LRU_HASH, u64, u8, 4096, 0);
} bindings SEC(".maps");

// The ids of cgroups whose last process has gone. A rule outlasts one that is pushed out.
struct {
	MAP(LRU_HASH, u64, u8, 2048, 0);
} emptied SEC(".maps");

// The start of the name of the last network device that each task has had the kernel look for.
struct {
	MAP(LRU_HASH, u64, u64, 1024, 0);
} device_requests SEC(".maps");

struct {
	MAP(LRU_HASH, struct mover_key, struct mover, 256, 0);
} movers SEC(".maps");

// Where a run's socket meant to send its DNS query, and the port that it was sent to instead.
struct redirection {
	u32 address[4];
	u32 port;
};

// Keyed by the socket's cookie.
struct {
	MAP(LRU_HASH, u64, struct redirection, 1024, 0);
} redirections SEC(".maps");

struct digest {
	u64 inode;
	u32 padding;
	// The rest is the kernel's fsverity_digest, with room for SHA-256.
	u16 algorithm;
	u16 size;
	u64 words[4];
};

// Keyed by inode.
struct {
	MAP(LRU_HASH, u64, struct digest, 1024, 0);
} digests SEC(".maps");

// Keyed by the task that is asking.
struct {
	MAP(HASH, u64, struct digest, 256, 0);
} asked_digests SEC(".maps");

// The ledger's maps.

struct ledger ledger SEC(".data.ledger");

struct {
	MAP(PERCPU_ARRAY, u32, struct counters, 1, 0);
} counters SEC(".maps");

struct {
	MAP(HASH, u64, struct tally, MAX_TALLIES, BPF_F_NO_PREALLOC);
} tallies SEC(".maps");

struct {
	MAP(HASH, u32, struct filesystem, MAX_FILESYSTEMS, 0);
} filesystems SEC(".maps");

// The installed files that were replaced while they were in use, or could be run. See replacement_key.
struct {
	MAP(LRU_HASH, u64, u8, 4096, 0);
} replaced SEC(".maps");

// Until when a rule is only audited, in nanoseconds since boot. The key 0 stands for every rule.
struct {
	MAP(HASH, u64, u64, MAX_RELAXATIONS, BPF_F_NO_PREALLOC);
} relaxations SEC(".maps");

// Keyed by pid.
struct {
	MAP(HASH, u32, struct hold, MAX_HOLDS, BPF_F_NO_PREALLOC);
} holds SEC(".maps");

// An enum admission for each cgroup's id.
struct {
	MAP(HASH, u64, u32, MAX_ADMISSIONS, BPF_F_NO_PREALLOC);
} admissions SEC(".maps");

// When each grant was last used, in nanoseconds since boot. The sensor empties it.
struct {
	MAP(HASH, struct use, u64, MAX_USES, BPF_F_NO_PREALLOC);
} uses SEC(".maps");

// Wakes the sensor for a new hold. It is apart from the events, which wait for the journal.
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, DOORBELL_BYTES);
} doorbell SEC(".maps");

struct {
	MAP(LRU_HASH, struct handover_key, u8, 1024, 0);
} handover SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, RING_BYTES);
} events SEC(".maps");

// A loop's state starts from this. While that is a constant, some verifiers follow the loop one round at a
// time, and others remove the branches that its first round does not take.
static __always_inline u32 unknown_zero(void)
{
	return READ_ONCE(state.zero);
}

// Defines a function that has the verifier forget what it knows of a loop's state. It otherwise follows many
// rounds before two look alike, and does so again in each program.
#define BLUR(type)                                                                                           \
	__noinline int blur_##type(struct type *state)                                                       \
	{                                                                                                    \
		asm volatile("" : : "r"(state) : "memory");                                                  \
		return 0;                                                                                    \
	}

static __always_inline u32 table_slot(u64 generation)
{
	return generation / GENERATION_SLOT & 1;
}

static __always_inline void *table_lookup(void *table, u64 generation, const void *key)
{
	u32 slot = table_slot(generation);
	void *inner = bpf_map_lookup_elem(table, &slot);

	return inner ? bpf_map_lookup_elem(inner, key) : NULL;
}

static __always_inline struct rule *rule_at(u64 generation, u32 index)
{
	return table_lookup(&rules, generation, &index);
}

static __always_inline struct node *node_at(u64 generation, u32 index)
{
	return table_lookup(&nodes, generation, &index);
}

static __always_inline u64 word_at(u64 generation, u32 index)
{
	u64 *word = table_lookup(&words, generation, &index);

	return word ? *word : 0;
}

static __always_inline u32 policy_flags(u64 generation)
{
	struct node *policy = node_at(generation, NODE_POLICY);

	return policy ? policy->flags : 0;
}

// The rule of a node that has at most one, or NULL.
static __always_inline struct rule *only_rule_of(u32 index, u64 generation)
{
	struct node *node = node_at(generation, index);

	return node && node->rules ? rule_at(generation, word_at(generation, node->rules + 1)) : NULL;
}

static __always_inline bool has_fences(void)
{
	return READ_ONCE(state.detours) & DETOUR_FENCE;
}

static __always_inline bool has_trait(u32 trait)
{
	return unlikely(READ_ONCE(state.traits) & trait);
}
