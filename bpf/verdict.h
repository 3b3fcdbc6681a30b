// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Judging an operation by the nodes that cover it.
#pragma once

#include "path.h"
#include "task.h"

// A verdict is 0 for an allowed operation that is not reported, and otherwise fits a register.
union verdict {
	u64 packed;
	struct {
		// The node, or for withheld grants the program's id.
		u32 subject;
		u8 operation;
		u8 action;
		u8 reason;
		u8 outcome;
	};
};

// A request is an operation and these flags.
enum request {
	REQUEST_OPERATION = 0xf,
	// It is an open for writing that can read too.
	REQUEST_ALSO_READS = 1 << 4,
	REQUEST_ON_OWN_FILE = 1 << 5,
};

enum outcome {
	OUTCOME_ACCESSED = 1,
	OUTCOME_WITHHELD,
	OUTCOME_AUDITED,
	OUTCOME_REFUSED,
};

static __always_inline u64 pack_verdict(u64 outcome, u64 subject, u64 operation, u64 action, u64 reason)
{
	return outcome << 56 | reason << 48 | action << 40 | operation << 32 | subject;
}

static __always_inline u64 access_verdict(u32 operation)
{
	return pack_verdict(OUTCOME_ACCESSED, 0, operation, 0, REASON_NONE);
}

static __always_inline u64 withheld_verdict(u32 program_id, u32 reason)
{
	return pack_verdict(OUTCOME_WITHHELD, program_id, OP_RUN, 0, reason);
}

static __always_inline u32 outcome_of(u64 verdict)
{
	return verdict >> 56;
}

static __always_inline u64 because(u64 verdict, u64 reason)
{
	return verdict ? (verdict & ~(0xffULL << 48)) | reason << 48 : 0;
}

// A refusal outweighs an audit. Between equals the first stands.
static __always_inline u64 graver(u64 first, u64 second)
{
	return outcome_of(second) > outcome_of(first) ? second : first;
}

static __always_inline bool has_relaxation(u64 key)
{
	u64 *until = bpf_map_lookup_elem(&relaxations, &key);

	return until && bpf_ktime_get_boot_ns() < *until;
}

// lock_key guards the relaxing itself, so it is never relaxed.
static __always_inline bool is_relaxed(u64 rule, u64 generation)
{
	struct node *lock;

	if (likely(!has_relaxation(rule) && !has_relaxation(0)))
		return false;
	lock = node_at(generation, NODE_LOCK);
	return lock && lock->rule != rule;
}

static __always_inline u32 action_of(const struct node *node, u64 generation)
{
	return is_relaxed(node->rule, generation) ? ACTION_AUDIT : node->action;
}

static __always_inline u64 breach(u32 index, u32 operation, u32 action, bool quiet)
{
	return pack_verdict(action == ACTION_AUDIT ? OUTCOME_AUDITED : OUTCOME_REFUSED, index, operation,
			    quiet ? ACTION_QUIET : action, REASON_NONE);
}

// An overlay copies a file up in steps that have other owners, after the change itself has been judged.
static __always_inline bool is_owner(u64 task, const struct node *node, u32 request)
{
	return request & REQUEST_ON_OWN_FILE ||
	       (node->flags & NODE_MIRROR && hook_deed != DEED_OPEN && acts_for_overlay(task));
}

// Judges a request by one node's rule, on the grants of a task.
__noinline u64 judge_task(u64 task, u32 index, u32 request, u64 generation)
{
	struct node *node = node_at(generation, index);
	u32 operation = request & REQUEST_OPERATION, action;
	u64 right = operation % OP_GROUP, reason = REASON_NONE;

	barrier_var(right);
	if (!node || !node->rule || right >= OP_GROUP)
		return 0;
	if (unlikely(node->refused) && task_is_bound(task, node->refused, generation)) {
		reason = REASON_REFUSED_PROGRAM;
	} else if (likely(task_is_in(task, node->may[right], MEMBER_HOLDS, generation)) ||
		   (node->owners[right] && is_owner(task, node, request) &&
		    task_is_in(task, node->owners[right], MEMBER_HOLDS, generation))) {
		// The sensor's own records would feed on themselves, and an overlay's real files repeat its
		// own.
		if (likely(!(node->logged >> right & 1)) || is_sensor(task) ||
		    (node->flags & NODE_MIRROR && has_borrowed_credentials(task)))
			return 0;
		return access_verdict(operation) | index;
	}
	if (operation == OP_READ && (u32)bpf_get_current_pid_tgid() == ledger.compiler_thread &&
	    is_sensor(task))
		return 0;
	// The same rule has seen the operation on the overlay itself.
	action = action_of(node, generation);
	if (node->flags & NODE_MIRROR && action == ACTION_AUDIT && has_borrowed_credentials(task))
		return 0;
	return because(breach(index, operation, action,
			      task_is_in(task, node->quiet, MEMBER_IS | MEMBER_HOLDS, generation)),
		       reason);
}

static __always_inline u64 judge(u32 index, u32 request, u64 generation)
{
	return judge_task(bpf_get_current_task(), index, request, generation);
}

static __always_inline u64 judge_file_node(u32 index, u32 request, u64 generation)
{
	u64 verdict = judge(index, request, generation);
	struct node *node;

	if ((request & REQUEST_OPERATION) == OP_WRITE && (node = node_at(generation, index)) && node->warden)
		return graver(verdict, judge(node->warden, OP_WRITE, generation));
	return verdict;
}

struct sweep {
	u64 generation;
	u64 verdict;
	u32 first;
	u32 request;
	// The sweep skips from the end of the base's nodes to the annex's.
	u32 end;
	u32 skipped;
};

static long judge_next_node(u32 round, struct sweep *sweep)
{
	u32 index = sweep->first + round;

	if (index >= sweep->end)
		index += sweep->skipped;
	sweep->verdict = graver(sweep->verdict, judge_file_node(index, sweep->request, sweep->generation));
	return outcome_of(sweep->verdict) == OUTCOME_REFUSED ? ROUND_LAST : ROUND_NEXT;
}

// Judges a request by a node and by every node beneath it.
__noinline u64 judge_tree(u32 index, u32 request, u64 generation)
{
	struct sweep sweep = {.generation = generation, .first = index, .request = request};
	struct node *node = node_at(generation, index);

	if (!node)
		return 0;
	sweep.end = node->end;
	sweep.skipped = node->first_annexed - node->end;
	bpf_loop(node->end - index + node->annexed, judge_next_node, &sweep, 0);
	return sweep.verdict;
}

static __always_inline u64 judge_place(u32 place, u32 request, u64 generation)
{
	union verdict verdict;

	if (!(place & PLACE_COVERED))
		return 0;
	if (likely(!(place & PLACE_UNDECIDED)))
		return judge_file_node(node_of(place), request, generation);
	verdict.packed = because(judge_tree(node_of(place), request, generation), REASON_UNDECIDED);
	// Nobody is killed or cut off on a suspicion.
	if (verdict.action == ACTION_KILL || verdict.action == ACTION_ISOLATE)
		verdict.action = ACTION_DENY;
	return verdict.packed;
}
