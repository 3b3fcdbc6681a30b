// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Passes: a thread's requests that were allowed in silence, and will be again.
//
// A pass is a hash of all that the verdict depends on: the policy, the request and its target, the thread's
// user, and its memberships. Those change for the worse only by an exec or a join, and both are counted. So
// no pass is ever taken back: it stops matching.
#pragma once

#include "judge/confine.h"

static __always_inline u64 pass_for(u32 target, u32 request, u64 generation)
{
	struct task_struct *task = bpf_get_current_task_btf();
	u64 pass = mix(0, task->start_boottime, generation);

	pass = mix(pass, task->self_exec_id << 32 | (u32)task->pid, generation);
	pass = mix(pass, (u64)READ_ONCE(state.revocations) << 32 | task->real_cred->uid.val, generation);
	return mix(pass, (u64)target << 8 | request, generation);
}

static __always_inline u64 *slot_of_pass(u64 pass)
{
	return &state.passes[pass >> (64 - PASS_BITS)];
}

static __always_inline bool is_issued(u64 pass)
{
	order_loads();
	return likely(READ_ONCE(*slot_of_pass(pass)) == pass);
}

// Returns is_earned.
__noinline bool answer_for_pass(u64 pass, bool is_earned)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!is_earned) {
		WRITE_ONCE(*slot_of_pass(pass), ~pass);
		return false;
	}
	// The sensor and an overlay are let off for the moment only, and an exec is counted before it is
	// identified.
	if (task->tgid != ledger.sensor_pid && !has_borrowed_credentials(address_of(task)) &&
	    !BPF_CORE_READ_BITFIELD(task, in_execve))
		WRITE_ONCE(*slot_of_pass(pass), pass);
	return true;
}

// Issues the pass, and gives true, if judgement has no verdict for the rules in force or for a shadow, which
// "side" asks for. A request that has had a verdict is going to be judged in full anyway.
#define EARNS_PASS(pass, judgement)                                                                          \
	({                                                                                                   \
		u32 side = 0;                                                                                \
		READ_ONCE(*slot_of_pass(pass)) != ~(pass) &&                                                 \
			answer_for_pass(pass, !(judgement) && (!has_trait(TRAIT_SHADOW) ||                   \
							       (side = REQUEST_OF_SHADOW, !(judgement))));   \
	})

static __always_inline bool has_verdict(u32 place, u32 request, u64 generation)
{
	return (place & PLACE_COVERED && judge(node_of(place), request, generation)) ||
	       ((request & REQUEST_OPERATION) != OP_CONNECT && has_fences() &&
		judge_fences(place, 0, request, generation));
}

__noinline bool earn_pass(u32 place, u32 request, u64 generation, u64 pass)
{
	return EARNS_PASS(pass, has_verdict(place, request | side, generation));
}

// True means that rules and fences allow the request with no report, whichever file it is on. False means
// nothing.
static __always_inline bool has_pass(u32 place, u32 request, u64 generation)
{
	u64 pass = pass_for(place, request, generation);

	return is_issued(pass) || earn_pass(place, request, generation, pass);
}
