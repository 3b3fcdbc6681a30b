// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Counting and timing.
#pragma once

#include "base/maps.h"

static __always_inline struct counters *own_counters(void)
{
	u32 only = 0;

	return bpf_map_lookup_elem(&counters, &only);
}

// Atomic although per CPU: another task can preempt this one between a load and a store.
#define COUNT(field)                                                                                         \
	do {                                                                                                 \
		struct counters *counters_ = own_counters();                                                 \
		if (counters_)                                                                               \
			__sync_fetch_and_add(&counters_->field, 1);                                          \
	} while (0)

// Steps by the golden ratio, so that no periodic workload always meets, or always dodges, the sampler.
static __always_inline u32 next_sample(struct counters *own)
{
	return own->sampler += 0x61c88647;
}

// One warm decision in 128 is timed. Cold ones are rare and dear enough to time one in 8.
#define WARM_SAMPLE_BELOW (1U << 25)
#define COLD_SAMPLE_BELOW (1U << 29)

__noinline int record_latency(u64 start, bool cold)
{
	u64 elapsed = bpf_ktime_get_ns() - start;
	// Bounds are inclusive, hence the 1.
	u64 rest = elapsed ? elapsed - 1 : 0;
	struct counters *own = own_counters();
	struct latency *latency;
	u32 bucket = 0;

	if (!own)
		return 0;
	if (rest >= 8) {
		bucket = 1;
		for (int i = 0; i < LATENCY_BUCKETS / 2 && rest >= 16; i++) {
			rest >>= 1;
			bucket += 2;
		}
		bucket += rest >= 12;
	}
	barrier_var(bucket);
	if (bucket >= LATENCY_BUCKETS)
		bucket = LATENCY_BUCKETS - 1;
	latency = cold ? &own->cold : &own->warm;
	__sync_fetch_and_add(&latency->buckets[bucket], 1);
	__sync_fetch_and_add(&latency->sum, elapsed);
	return 0;
}
