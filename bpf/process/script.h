// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Granting a script's rights when its interpreter opens it.
//
// At exec the script is only a name among the arguments, and a mount can put any file behind a name.
// So the grants wait until the interpreter opens the policy's own file, and are lost if that name gives it
// another.
#pragma once

#include "base/trie.h"
#include "judge/rules.h"
#include "process/verity.h"

#define SCRIPT_STILL_AWAITED REASON_NO_ROOM

// Returns REASON_NONE if this open earns the grants, SCRIPT_STILL_AWAITED, or the reason why they are lost.
__noinline u32 judge_script(u32 membership, u64 file, u32 place, u64 generation)
{
	struct program *program = program_of(membership, generation);
	struct node *node = node_at(generation, node_of(place));
	u64 lookup = PEEK(task_struct, bpf_get_current_task(), nameidata);

	if (!program || !node)
		return REASON_OTHER_SCRIPT;
	if (place & PLACE_EXACT && set_has(node->script_of, slot_of(membership), generation))
		return program->flags & PROGRAM_HAS_VERITY && !has_digest(file, program) ? REASON_VERITY
											 : REASON_NONE;
	if (string_value(program->strings + STRINGS_SCRIPT,
			 PEEK(filename, PEEK(nameidata, lookup, name), name), false, generation))
		return REASON_OTHER_SCRIPT;
	return SCRIPT_STILL_AWAITED;
}

struct script_scan {
	u64 file;
	u64 generation;
	u64 verdict;
	u32 place;
	bool awaits;
};

static long settle_membership(u32 round, struct script_scan *scan)
{
	struct process *process = process_of(bpf_get_current_task());
	u64 index = round;
	u32 membership, reason;

	barrier_var(index);
	if (!process || index >= MAX_MEMBERSHIPS ||
	    !((membership = process->memberships[index]) & MEMBER_AWAITS))
		return ROUND_NEXT;
	reason = judge_script(membership, scan->file, scan->place, scan->generation);
	if (reason == SCRIPT_STILL_AWAITED) {
		scan->awaits = true;
		return ROUND_NEXT;
	}
	if (reason && program_of(membership, scan->generation))
		scan->verdict = withheld_verdict(membership & MEMBER_ID_MASK, reason);
	__sync_val_compare_and_swap(&process->memberships[index], membership,
				    (membership & ~MEMBER_AWAITS) | (reason ? 0 : MEMBER_HOLDS));
	return ROUND_NEXT;
}

// Settles what this open means for a process that awaits its script. Returns a verdict for lost grants, or 0.
__noinline u64 settle_scripts(u64 file, u32 place, u64 generation)
{
	struct script_scan scan = {.file = file, .generation = generation, .place = place};
	struct process *process;

	bpf_loop(MAX_MEMBERSHIPS, settle_membership, &scan, 0);
	if (!scan.awaits && (process = process_of(bpf_get_current_task())))
		stop_awaiting_script(process);
	return scan.verdict;
}

static __always_inline bool awaits_script(void)
{
	struct process *process = process_of(bpf_get_current_task());

	return process && process->flags & PROCESS_AWAITS;
}
