// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Sharing out the table of processes. A user or a container may hold as many entries as are left free,
// so none can take more than half, and there is always room for the next.
#pragma once

#include "base/stats.h"

// The host's root has no limit.
#define ROOT_ACCOUNT 0

struct owner_search {
	u64 namespace;
	u64 owner;
};

static long check_owner(u32 round, struct owner_search *search)
{
	if (!LOAD(user_namespace, search->namespace, level))
		return ROUND_LAST;
	search->owner = LOAD(user_namespace, search->namespace, owner.val);
	search->namespace = LOAD(user_namespace, search->namespace, parent);
	return ROUND_NEXT;
}

// The user who made the task's outermost user namespace, or else its container, or else its own user.
__noinline u32 account_of(u64 task)
{
	struct owner_search search = {user_namespace_of(task), unknown_zero()};
	u64 pid = PEEK(task_struct, task, thread_pid), owner;

	bpf_loop(MAX_USER_NAMESPACE_LEVEL, check_owner, &search, 0);
	owner = search.owner;
	if (!owner && PEEK(pid, pid, level))
		owner = PEEK(upid,
			     pid + bpf_core_field_offset(struct pid, numbers) +
				     bpf_core_type_size(struct upid),
			     ns);
	if (!owner)
		owner = PEEK(cred, PEEK(task_struct, task, real_cred), uid.val);
	return owner ? (u32)mix(0, owner, ledger.id | 1) % (ACCOUNTS - 1) + 1 : ROOT_ACCOUNT;
}

static __always_inline u32 *census_of(u64 key)
{
	return &state.census[key * CACHE_HASH >> (64 - CENSUS_BITS)];
}

static __always_inline struct process *process_at(u64 key)
{
	return READ_ONCE(*census_of(key)) ? bpf_map_lookup_elem(&processes, &key) : NULL;
}

static __always_inline bool may_be_tracked(void)
{
	return READ_ONCE(*census_of(address_of(bpf_get_current_task_btf()->group_leader)));
}

static __always_inline void charge(u32 flags, u32 entries)
{
	__sync_fetch_and_add(&state.accounts[below(flags >> PROCESS_ACCOUNT_SHIFT, ACCOUNTS)], entries);
	__sync_fetch_and_add(&state.processes, entries);
}

// Enters a process under a key that has no entry, on a task's account. It changes the process's flags.
static __always_inline bool add_process(u64 key, struct process *process, u64 task)
{
	u64 account = below(account_of(task), ACCOUNTS);

	if (account != ROOT_ACCOUNT &&
	    READ_ONCE(state.accounts[account]) + READ_ONCE(state.processes) >= MAX_PROCESSES)
		return false;
	process->flags = (process->flags & PROCESS_FLAG_MASK) | account << PROCESS_ACCOUNT_SHIFT;
	__sync_fetch_and_add(census_of(key), 1);
	if (bpf_map_update_elem(&processes, &key, process, BPF_NOEXIST)) {
		__sync_fetch_and_add(census_of(key), -1);
		return false;
	}
	charge(process->flags, 1);
	return true;
}

static __always_inline void remove_process(u64 key)
{
	struct process *process = process_at(key);
	u32 flags;

	if (!process)
		return;
	flags = process->flags;
	if (bpf_map_delete_elem(&processes, &key))
		return;
	charge(flags, -1);
	__sync_fetch_and_add(census_of(key), -1);
}
