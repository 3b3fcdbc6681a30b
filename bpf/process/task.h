// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What is known about each process.
#pragma once

#include "process/share.h"
#include "tree/name.h"

#define NANOSECONDS_PER_TICK 10000000

static __always_inline u64 leader_of(u64 task)
{
	return LOAD(task_struct, task, group_leader);
}

static __always_inline struct process *process_of(u64 task)
{
	return process_at(leader_of(task));
}

static __always_inline u32 uid_of(u64 task)
{
	return LOAD(cred, LOAD(task_struct, task, real_cred), uid.val);
}

// A kernel that is built without auditing has no logins.
static __always_inline u32 login_uid_of(u64 task)
{
	return bpf_core_field_exists(struct task_struct, loginuid) ? LOAD(task_struct, task, loginuid.val)
								   : -1;
}

// An overlay acts on its layers with the credentials of whoever mounted it.
static __always_inline bool has_borrowed_credentials(u64 task)
{
	return LOAD(task_struct, task, cred) != LOAD(task_struct, task, real_cred);
}

// For a change to a file, that rules out the others who borrow: io_uring, whose workers make all its changes,
// and the writing of a core dump.
static __always_inline bool acts_for_overlay(u64 task)
{
	return has_borrowed_credentials(task) &&
	       !(PEEK(task_struct, task, flags) & (PF_IO_WORKER | PF_SIGNALED));
}

static __always_inline struct process *track(u64 task)
{
	u64 leader = leader_of(task);
	struct process *process = bpf_map_lookup_elem(&processes, &leader);
	struct process blank = {};

	if (process)
		return process;
	add_process(leader, &blank, task);
	process = bpf_map_lookup_elem(&processes, &leader);
	if (!process)
		COUNT(failures[FAILED_PROCESS_TABLE_FULL]);
	return process;
}

static __always_inline void start_awaiting_script(struct process *process)
{
	if (!(__sync_fetch_and_or(&process->flags, PROCESS_AWAITS) & PROCESS_AWAITS))
		__sync_fetch_and_add(&state.detours, DETOUR_SCRIPT);
}

static __always_inline void stop_awaiting_script(struct process *process)
{
	if (__sync_fetch_and_and(&process->flags, ~PROCESS_AWAITS) & PROCESS_AWAITS)
		__sync_fetch_and_add(&state.detours, -(s64)DETOUR_SCRIPT);
}

static __always_inline u32 slot_of(u32 membership)
{
	return membership % PROGRAM_SLOTS;
}

// NULL when this generation no longer has the membership's program.
static __always_inline struct program *program_of(u32 membership, u64 generation)
{
	u32 slot = slot_of(membership);
	struct program *program = table_lookup(&programs, generation, &slot);

	return program && program->id == (membership & MEMBER_ID_MASK) ? program : NULL;
}

static __always_inline bool set_has(u32 set, u32 slot, u64 generation)
{
	return set > SET_EVERYONE && word_at(generation, set + slot / 64) >> slot % 64 & 1;
}

static __always_inline bool inlined_runs_as(const struct program *program, u32 user)
{
	u64 differs = -1;

	// The top bit is clear once one is equal. A branch for each would multiply the verifier's work.
#pragma unroll
	for (int i = 0; i < MAX_USERS; i++) {
		u64 difference = program->uids[i] ^ user;

		barrier_var(difference);
		differs &= -difference;
	}
	return !(program->flags & PROGRAM_HAS_USER) || !(differs >> 63);
}

__noinline bool runs_as(const struct program *program, u32 user)
{
	return program && inlined_runs_as(program, user);
}

// A process can change its user without an exec, so that is looked at each time.
static __always_inline bool has_user(const struct program *program, u64 task)
{
	return !(program->flags & PROGRAM_HAS_USER) || inlined_runs_as(program, uid_of(task));
}

// Only an executable that another user started is let off: a change of user is no way out of a confinement.
static __always_inline bool binds_any_user(const struct program *program, u32 membership)
{
	return !(membership & MEMBER_IS) || !(program->flags & PROGRAM_HAS_EXE);
}

static __always_inline bool binds(const struct program *program, u32 membership, u64 task)
{
	return binds_any_user(program, membership) || has_user(program, task);
}

// For task_is_in: the task need only be, or descend from, the program.
#define MEMBER_IS_BOUND 0

// Looks for a membership, with one of the standings, in a program of the set. It returns that program's
// name_key, 1 if there is none to give, or 0. It calls nothing, since its callers are at the kernel's limit
// for nested calls.
__noinline u32 task_is_in(u64 task, u32 set, u32 standings, u64 generation)
{
	struct process *process;
	u64 wanted;
	u32 user;

	if (set <= SET_EVERYONE)
		return set == SET_EVERYONE;
	process = process_of(task);
	if (!process)
		return 0;
	user = uid_of(task);
	// Arithmetic, because after a branch the verifier would follow the loop twice.
	wanted = (u64)standings - 1;
	barrier_var(wanted);
	wanted = wanted >> 32 | standings;
#pragma nounroll
	for (int i = 0; i < MAX_MEMBERSHIPS; i++) {
		u32 membership = READ_ONCE(process->memberships[i]);
		struct program *program;

		if (!membership)
			break;
		if (!(membership & wanted) || !set_has(set, slot_of(membership), generation))
			continue;
		program = program_of(membership, generation);
		if (program &&
		    (inlined_runs_as(program, user) || (!standings && binds_any_user(program, membership))))
			return program->name_key | 1;
	}
	return 0;
}

__noinline bool member_logs(u32 membership, u32 flag, u64 generation)
{
	struct program *program = program_of(membership, generation);

	return program && program->flags & flag && has_user(program, bpf_get_current_task());
}

// In the clock ticks of /proc/PID/stat.
static __always_inline u64 start_of(u64 task)
{
	return PEEK(task_struct, leader_of(task), start_boottime) / NANOSECONDS_PER_TICK;
}

__noinline bool is_sensor(u64 task)
{
	return PEEK(task_struct, task, tgid) == ledger.sensor_pid && start_of(task) == ledger.sensor_start;
}

// Only root can start a process that looks so, and a sensor has to get that far before it can prove itself.
__noinline bool looks_like_sensor(u64 task, u64 file)
{
	u64 name = piece_at(PEEK(dentry, PEEK(file, file, f_path.dentry), d_name.name)), usual = 0;

	__builtin_memcpy(&usual, "lintel", sizeof("lintel"));
	return (name == usual || name == ledger.sensor_name) && !pid_level_of(task) &&
	       !is_in_user_namespace(task) && has_capability(task, CAP_SYS_ADMIN);
}

// Whether the policy, or one of the current process's programs, asks for access records.
__noinline bool is_logged(u32 policy_flag, u32 program_flag, u64 generation)
{
	u64 task = bpf_get_current_task();
	struct process *process;

	// The sensor's own opens would feed on themselves.
	if (policy_flags(generation) & policy_flag)
		return !is_sensor(task);
	process = process_of(task);
	for (int i = 0; process && i < MAX_MEMBERSHIPS; i++) {
		u32 membership = READ_ONCE(process->memberships[i]);

		if (membership & (MEMBER_IS | MEMBER_HOLDS) &&
		    member_logs(membership, program_flag, generation))
			return true;
	}
	return false;
}

__noinline bool in_exec(u64 task)
{
	return PEEK_BIT(task_struct, task, in_execve);
}
