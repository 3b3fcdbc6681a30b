// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Judging an operation by the rules that cover it.
#pragma once

#include "tree/path.h"
#include "process/task.h"
#include "judge/verdict.h"
#include "report/uses.h"

static __always_inline bool has_relaxation(u64 key)
{
	u64 *until = bpf_map_lookup_elem(&relaxations, &key);

	return until && bpf_ktime_get_boot_ns() < *until;
}

static __always_inline bool is_relaxed(const struct rule *rule)
{
	return !(rule->flags & RULE_NEVER_RELAXED) && (has_relaxation(rule->key) || has_relaxation(0));
}

static __always_inline u32 action_of(const struct rule *rule)
{
	return is_relaxed(rule) ? ACTION_AUDIT : rule->action;
}

static __always_inline u64 violation(const struct rule *rule, u32 index, u32 request, u32 action, bool quiet)
{
	u64 verdict = pack_verdict(action == ACTION_AUDIT ? OUTCOME_AUDITED : OUTCOME_REFUSED, index,
				   request & REQUEST_OPERATION, quiet ? ACTION_QUIET : action);

	return in_turn(verdict, rule->layer, request);
}

// An overlay copies a file up in steps that have other owners, after the change itself has been judged.
static __always_inline bool is_owner(u64 task, const struct rule *rule, u32 request)
{
	return request & REQUEST_ON_OWN_FILE ||
	       (rule->flags & RULE_MIRROR && hook_deed != DEED_OPEN && acts_for_overlay(task));
}

static __always_inline u64 cgroup_id(u64 cgroup)
{
	return PEEK(kernfs_node, PEEK(cgroup, cgroup, kn), id);
}

// A container's rule leaves to the host's processes what the engine needs in order to run the container.
static __always_inline bool is_left_to_host(u64 task, const struct rule *rule, u32 request, u64 generation)
{
	return (rule->flags & RULE_OF_ENGINE ||
		(rule->flags & RULE_ON_ENGINES_WAY &&
		 (request & (REQUEST_OPERATION | REQUEST_ON_NODE)) == (OP_READ | REQUEST_ON_NODE))) &&
	       !pid_level_of(task) &&
	       !piece_value(LINK_RULE_CGROUPS, rule->key ^ cgroup_id(cgroup_of(task)), generation);
}

// Whether a rule has anything to say of this request by this task.
static __always_inline bool applies(u64 task, const struct rule *rule, u32 request, u64 generation)
{
	if (!(rule->operations >> (request & REQUEST_OPERATION) & 1) || !is_on_side(rule, request) ||
	    (rule->flags & RULE_MIRROR && request & REQUEST_COPIES_UP))
		return false;
	if (unlikely(rule->flags & RULE_OF_CONTAINER) && (bpf_map_lookup_elem(&emptied, &rule->container) ||
							  is_left_to_host(task, rule, request, generation)))
		return false;
	return likely(!rule->only_for) || task_is_in(task, rule->only_for, MEMBER_IS_BOUND, generation);
}

// The name_key of a program that gives the task the right, or 0.
static __always_inline u32 holder_of(u64 task, const struct rule *rule, u32 request, u64 generation)
{
	u64 right = below(request & REQUEST_OPERATION, OP_RIGHTS);
	u32 holder = task_is_in(task, rule->may[right], MEMBER_HOLDS, generation);

	if (likely(holder) || !rule->owners[right] || !is_owner(task, rule, request))
		return holder;
	return task_is_in(task, rule->owners[right], MEMBER_HOLDS, generation);
}

static __always_inline u64 judge_rule(u64 task, const struct rule *rule, u32 index, u32 request,
				      u64 generation)
{
	u32 operation = request & REQUEST_OPERATION, action, holder;
	u64 right = below(operation, OP_RIGHTS), reason = REASON_NONE;

	if (!applies(task, rule, request, generation))
		return 0;
	if (unlikely(rule->refused) && task_is_in(task, rule->refused, MEMBER_IS_BOUND, generation)) {
		reason = REASON_REFUSED_PROGRAM;
	} else if (likely(holder = holder_of(task, rule, request, generation))) {
		if (rule->may[right] != SET_EVERYONE && !(request & REQUEST_SIDE))
			note_use(rule->key, holder, operation);
		// The sensor's own records would feed on themselves, and an overlay's real files repeat its
		// own.
		if (likely(!(rule->logged >> right & 1)) || is_sensor(task) ||
		    (rule->flags & RULE_MIRROR && has_borrowed_credentials(task)))
			return 0;
		return in_turn(access_verdict(operation) | index, TURN_FIRST_ACCESS + rule->layer, request);
	}
	if (operation == OP_READ && (u32)bpf_get_current_pid_tgid() == ledger.compiler_thread &&
	    is_sensor(task))
		return 0;
	// The same rule has seen the operation on the overlay itself.
	action = action_of(rule);
	if (rule->flags & RULE_MIRROR && action == ACTION_AUDIT && has_borrowed_credentials(task))
		return 0;
	return because(violation(rule, index, request, action,
				 task_is_in(task, rule->quiet, MEMBER_IS | MEMBER_HOLDS, generation) != 0),
		       reason);
}

struct rule_scan {
	u64 task;
	u64 generation;
	u64 verdict;
	u32 list;
	u32 shared;
	u32 request;
};

BLUR(rule_scan)

// A list is in the order of its layers, so it can be left once one has objected.
static long judge_next_rule(u32 round, struct rule_scan *scan)
{
	u64 item = word_at(scan->generation, scan->list + 1 + round);
	u32 index = item;
	struct rule *rule = rule_at(scan->generation, index);

	if (!rule || rule->layer > turn_of(scan->verdict))
		return ROUND_LAST;
	// Its violations have had their turn, and it reports nothing else.
	if (rule->layer <= scan->request >> REQUEST_TURN_SHIFT && !rule->logged)
		return ROUND_NEXT;
	if (unlikely(item >> 32) &&
	    piece_value(LINK_SUFFIXES, item >> 32 << 32 | scan->shared, scan->generation))
		return ROUND_NEXT;
	scan->verdict =
		sooner(scan->verdict, judge_rule(scan->task, rule, index, scan->request, scan->generation));
	blur_rule_scan(scan);
	return ROUND_NEXT;
}

// Judges a request by a list of rules, on the grants of a task. A list of suffixes may have another in the
// upper half of lists, and those in both are left out.
__noinline u64 judge_list(u64 task, u64 lists, u32 request, u64 generation)
{
	u32 list = lists;
	struct rule_scan scan = {task, generation, 0, list, lists >> 32, request};

	blur_rule_scan(&scan);
	if (list)
		bpf_loop(word_at(generation, list), judge_next_rule, &scan, 0);
	return scan.verdict;
}

static __always_inline u64 judge_for(u64 task, u32 index, u32 request, u64 generation)
{
	struct node *node = node_at(generation, index);

	return node ? judge_list(task, node->rules, request, generation) : 0;
}

// Judges a request of the current task by a node's rules.
static __always_inline u64 judge(u32 index, u32 request, u64 generation)
{
	return judge_for(bpf_get_current_task(), index, request, generation);
}

static __always_inline u64 judge_beneath(u32 index, u32 request, u64 generation)
{
	struct node *node = node_at(generation, index);

	return node ? judge_list(bpf_get_current_task(), node->rules_beneath, request, generation) : 0;
}

static __always_inline u64 judge_place(u32 place, u32 request, u64 generation)
{
	union verdict verdict;

	if (!(place & PLACE_COVERED))
		return 0;
	verdict.packed = judge(node_of(place),
			       request | (place & PLACE_EXACT) * (REQUEST_ON_NODE / PLACE_EXACT), generation);
	if (likely(!(place & PLACE_UNDECIDED)))
		return verdict.packed;
	verdict.packed = sooner(verdict.packed,
				judge_beneath(node_of(place), request & ~REQUEST_ON_OWN_FILE, generation));
	// Nobody is killed or cut off on a suspicion.
	if (verdict.action == ACTION_KILL || verdict.action == ACTION_ISOLATE)
		verdict.action = ACTION_DENY;
	return because(verdict.packed, REASON_UNDECIDED);
}
