// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Reasons not to trust a process that has the right executable.
#pragma once

#include "base/maps.h"

struct filter_scan {
	u64 filter;
};

static long check_filter(u32 round, struct filter_scan *scan)
{
	if (!scan->filter || PEEK(seccomp_filter, scan->filter, notif))
		return ROUND_LAST;
	scan->filter = PEEK(seccomp_filter, scan->filter, prev);
	return ROUND_NEXT;
}

// Returns the way in which another process could steer this one, or REASON_NONE.
__noinline u32 find_hazard(u64 task)
{
	u64 users = user_namespace_of(task), level = PEEK(user_namespace, users, level);
	struct filter_scan scan = {.filter = PEEK(task_struct, task, seccomp.filter)};

	if (PEEK(task_struct, task, ptrace))
		return REASON_TRACED;
	// A namespace that root has made, and that has no say over the mounts, only takes privileges away.
	if (level > 1 || (level && PEEK(user_namespace, users, owner.val)) ||
	    PEEK(user_namespace, PEEK(mnt_namespace, mount_namespace_of(task), user_ns), level))
		return REASON_USER_NAMESPACE;
	bpf_loop(MAX_ROUNDS, check_filter, &scan, 0);
	return scan.filter ? REASON_SECCOMP_LISTENER : REASON_NONE;
}

// binfmt_misc can swap a program's loader from Linux 7.3.
static __always_inline bool forget_swapped_loader(u64 task)
{
	return bpf_core_field_exists(struct linux_binprm, loader) &&
	       !bpf_map_delete_elem(&swapped_loaders, &task);
}

// A sample holds the process's registers and stack.
static __always_inline bool is_sampled(u64 task)
{
	u64 contexts;

	if (bpf_core_field_exists(struct task_struct, perf_event_ctxp))
		return PEEK(perf_event_context, PEEK(task_struct, task, perf_event_ctxp), nr_events);
	if (!bpf_core_field_exists(struct task_struct___two_contexts, perf_event_ctxp))
		return false;
	contexts = task + bpf_core_field_offset(struct task_struct___two_contexts, perf_event_ctxp);
	return PEEK(perf_event_context, word_of(contexts), nr_events) ||
	       PEEK(perf_event_context, word_of(contexts + sizeof(u64)), nr_events);
}

// Returns why the exec that the current task is committing cannot be trusted, or REASON_NONE.
__noinline u32 find_exec_hazard(u64 binary)
{
	// With binfmt_misc's flag T, a process shows one file as its executable and runs another.
	if (forget_swapped_loader(bpf_get_current_task()) ||
	    PEEK(linux_binprm, binary, file) != executable_of(bpf_get_current_task()))
		return REASON_OTHER_CODE;
	if (is_sampled(bpf_get_current_task()))
		return REASON_SAMPLED;
	return PEEK(linux_binprm, binary, unsafe) & LSM_UNSAFE_SHARE ? REASON_SHARED_DIRECTORIES
								     : REASON_NONE;
}
