// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Noting which grants are used. An open that has a pass is not judged, so it pays nothing for this.
#pragma once

#include "process/task.h"

#define USE_PRECISION 1000000000ULL

__noinline int note_use(u64 subject, u32 program, u32 operation)
{
	struct use use = {subject, program, operation};
	u64 now = bpf_ktime_get_boot_ns(), *last = bpf_map_lookup_elem(&uses, &use);

	// A store at each use would have the CPUs fight over the entry.
	if (!last)
		bpf_map_update_elem(&uses, &use, &now, BPF_NOEXIST);
	else if (now - *last > USE_PRECISION)
		*last = now;
	return 0;
}

// The name_key of a membership's program, if that has a fence of this kind and is in the set. Otherwise 0.
__noinline u32 fence_key(u32 membership, u32 set, u32 kind, u64 generation)
{
	struct program *program = program_of(membership, generation);

	if (!program || !program->confinements[below(kind, CONFINEMENT_ROOM)])
		return 0;
	return set_has(set, slot_of(membership), generation) ? program->name_key : 0;
}

// Notes a node for each of the current process's fences, of one kind, that holds it.
__noinline int note_use_of_fences(u32 index, u32 kind, u64 generation)
{
	struct node *node = node_at(generation, index);
	struct process *process;
	u32 holders, operation = kind == CONFINED_READS ? OP_READ : OP_WRITE;

	if (!node || !node->fence_paths)
		return 0;
	holders = kind == CONFINED_READS ? node->readable_by : node->writable_by;
	process = holders ? process_of(bpf_get_current_task()) : NULL;
#pragma nounroll
	for (int i = 0; process && i < MAX_MEMBERSHIPS && process->memberships[i]; i++) {
		u32 key = fence_key(process->memberships[i], holders, kind, generation);

		if (key)
			note_use(node->fence_paths, key, operation);
	}
	return 0;
}
