// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Who may attach to a process. The attach mode also covers its memory and taking its descriptors.
#pragma once

#include "hook.h"

// The node that keeps others from borrowing a membership's grants, or 0.
__noinline u32 guard_of(u32 membership, u64 generation)
{
	struct process *own = process_of(bpf_get_current_task());
	struct program *program = program_of(membership, generation);

	if (!program || !(membership & (MEMBER_HOLDS | MEMBER_PASSES | MEMBER_AWAITS)))
		return 0;
	// A process with the same grants has nothing to gain.
	for (int i = 0; own && i < MAX_MEMBERSHIPS; i++)
		if ((own->memberships[i] & (MEMBER_ID_MASK | MEMBER_HOLDS)) == (program->id | MEMBER_HOLDS))
			return program->flags & PROGRAM_HAS_USER && !has_user(program, bpf_get_current_task())
				       ? program->untraceable
				       : 0;
	return program->untraceable;
}

__noinline u64 judge_borrowing(u32 membership, u64 generation)
{
	u32 node = guard_of(membership, generation);

	return node ? judge(node, OP_TRACE, generation) : 0;
}

__noinline bool guard_attach(u64 target)
{
	u64 generation = active_generation(), verdict;
	struct process *process = process_of(target);

	if (!generation)
		return false;
	verdict = judge(NODE_HARDEN_PTRACE, OP_TRACE, generation);
	for (int i = 0; process && i < MAX_MEMBERSHIPS; i++)
		verdict = graver(verdict, judge_borrowing(process->memberships[i], generation));
	return act_on_task(verdict, generation, target);
}

SEC("lsm/ptrace_access_check")
int trace_attach(u64 *context)
{
	return errno_if(context[1] & PTRACE_MODE_ATTACH && guard_attach(ARGUMENT(0)), EPERM);
}

// The tracer is the parent here, and it is the one that needs the exception.
SEC("lsm/ptrace_traceme")
int trace_me(u64 *context)
{
	u64 generation = active_generation();

	return errno_if(generation &&
				act_on_task(judge_task(ARGUMENT(0), NODE_HARDEN_PTRACE, OP_TRACE, generation),
					    generation, bpf_get_current_task()),
			EPERM);
}
