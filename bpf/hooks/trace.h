// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Who may attach to a process. The attach mode also covers its memory and taking its descriptors.
#pragma once

#include "hooks/hook.h"

// The list of rules that keep others from borrowing a membership's grants.
__noinline u32 guards_of(u32 membership, u64 generation)
{
	struct process *own = process_of(bpf_get_current_task());
	struct program *program = program_of(membership, generation);

	if (!program || !(membership & (MEMBER_HOLDS | MEMBER_PASSES | MEMBER_AWAITS)))
		return 0;
	// A process with the same grants has nothing to gain.
	for (int i = 0; own && i < MAX_MEMBERSHIPS; i++)
		if ((own->memberships[i] & (MEMBER_ID_MASK | MEMBER_HOLDS)) == (program->id | MEMBER_HOLDS))
			return has_user(program, bpf_get_current_task()) ? 0 : program->untraceable;
	return program->untraceable;
}

// A process outside one of the tracer's fences would do for it what the fence forbids.
__noinline u64 judge_reach(u32 membership, u64 target, u32 request, u64 generation)
{
	struct process *other = process_of(target);
	u64 verdict;

	for (int i = 0; other && !(other->flags & PROCESS_LAUNCHES) && i < MAX_MEMBERSHIPS; i++)
		if (!((other->memberships[i] ^ membership) & MEMBER_ID_MASK))
			return 0;
	verdict = judge_confinement(membership, SET_NOBODY, CONFINED_WRITES, request, generation);
	return sooner(verdict,
		      judge_confinement(membership, SET_NOBODY, CONFINED_READS, request, generation));
}

__noinline u64 judge_tracer(u64 target, u32 request, u64 generation)
{
	struct process *own = process_of(bpf_get_current_task());
	u64 verdict = judge(NODE_HARDEN + HARDEN_PTRACE, request, generation);

	for (int i = 0; own && !(own->flags & PROCESS_LAUNCHES) && i < MAX_MEMBERSHIPS; i++)
		verdict = sooner(verdict, judge_reach(own->memberships[i], target, request, generation));
	return verdict;
}

__noinline u64 judge_attach(u64 target, u32 request, u64 generation)
{
	struct process *process = process_of(target);
	u64 verdict = judge_tracer(target, request, generation);

	for (int i = 0; process && i < MAX_MEMBERSHIPS; i++) {
		u32 guards = guards_of(process->memberships[i], generation);

		verdict = sooner(verdict, judge_list(bpf_get_current_task(), guards, request, generation));
	}
	return verdict;
}

SEC("lsm/ptrace_access_check")
int trace_attach(u64 *context)
{
	u64 generation = active_generation(), target = ARGUMENT(0);

	if (!generation || !(context[1] & PTRACE_MODE_ATTACH))
		return 0;
	return errno_if(ENFORCE(judge_attach(target, OP_TRACE | turns, generation),
				act_on_task(verdict, generation, target)),
			EPERM);
}

// The tracer is the parent here, and it is the one that needs the exception.
SEC("lsm/ptrace_traceme")
int trace_me(u64 *context)
{
	u64 generation = active_generation(), parent = ARGUMENT(0);

	if (!generation)
		return 0;
	return errno_if(ENFORCE(judge_for(parent, NODE_HARDEN + HARDEN_PTRACE, OP_TRACE | turns, generation),
				act_on_task(verdict, generation, bpf_get_current_task())),
			EPERM);
}
