// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Working out which programs a process is, and whether it may have their grants.
#pragma once

#include "environ.h"
#include "hazard.h"
#include "locate.h"
#include "task.h"

enum occasion {
	AT_EXEC,
	AT_USER_CHANGE,
	// The process was running before the program was in the policy.
	AT_ADOPTION,
};

// A process as it is about to start, and what comes of it.
struct launch {
	u64 generation;
	u64 task;
	// What locate_task returned.
	u64 places;
	u64 name;
	// The arguments after the first, which end where the environment starts. 0 while they are unknown.
	u64 args;
	u64 env;
	u64 env_end;
	u64 unit;
	u32 container_set;
	u32 uid;
	// The first program whose grants were withheld, and where the offending variable is in the
	// environment.
	u32 withheld;
	u32 variable;
	u8 withheld_reason;
	// A reason, beyond what the task shows, why no grant is safe with it.
	u8 hazard;
	u8 occasion;
	bool needs_text : 1;
	bool loader_allowed : 1;
	bool confined : 1;
	bool unconfinable : 1;
	struct process process;
};

struct cgroup_scan {
	struct launch *launch;
	u64 cgroup;
};

static long check_cgroup(u32 round, struct cgroup_scan *scan)
{
	u64 entry = PEEK(cgroup, scan->cgroup, kn), name = PEEK(kernfs_node, entry, name), end = 0, slice = 0;
	struct launch *launch = scan->launch;
	u32 size;

	scan->cgroup = cgroup_parent(scan->cgroup);
	if (!scan->cgroup)
		return ROUND_LAST;
	if (!launch->container_set)
		launch->container_set =
			number_value(LINK_CGROUPS, PEEK(kernfs_node, entry, id), launch->generation);
	// The unit is the topmost cgroup that is no slice. Those beneath it are named by the unit's own user.
	size = name_size(name);
	if (size >= sizeof(".slice"))
		bpf_probe_read_kernel(&end, sizeof(".slice"), (void *)name + size - sizeof(".slice"));
	__builtin_memcpy(&slice, ".slice", sizeof(".slice"));
	if (end != slice)
		launch->unit = name;
	return ROUND_NEXT;
}

__noinline int read_cgroups(struct launch *launch)
{
	struct cgroup_scan scan = {.launch = launch};

	if (!launch || !(policy_flags(launch->generation) & POLICY_USES_CGROUPS))
		return 0;
	launch->container_set = SET_NOBODY;
	scan.cgroup = cgroup_of(launch->task);
	bpf_loop(MAX_ROUNDS, check_cgroup, &scan, 0);
	return 0;
}

static __always_inline bool in_unit(const struct program *program, u64 unit, u64 generation)
{
	u32 length = name_size(unit) - 1;

	return unit && length >= program->unit_least_length &&
	       string_value(program->strings + STRINGS_UNIT_START, unit, false, generation) &&
	       string_value(program->strings + STRINGS_UNIT_END, unit + length - program->unit_end_length,
			    false, generation);
}

// Whether a process with the program's executable meets its other conditions.
__noinline bool matches(struct launch *launch, const struct program *program)
{
	u64 generation;
	u32 flags;

	if (!launch || !program)
		return false;
	generation = launch->generation;
	flags = program->flags;
	if (flags & PROGRAM_HAS_USER && !(flags & PROGRAM_HAS_EXE) && program->uid != launch->uid)
		return false;
	if (flags & PROGRAM_HAS_CONTAINER &&
	    !set_has(launch->container_set, slot_of(program->id), generation))
		return false;
	if (flags & PROGRAM_HAS_UNIT && !in_unit(program, launch->unit, generation))
		return false;
	if (flags & PROGRAM_HAS_CWD && !set_has(launch->places >> 32, slot_of(program->id), generation))
		return false;
	if (flags & PROGRAM_HAS_EXE && !launch->args) {
		launch->needs_text = true;
		return false;
	}
	return !(flags & PROGRAM_HAS_ARGS) || knows_user_text(program->strings + STRINGS_ARGS, launch->args,
							      launch->env - launch->args, generation);
}

static __always_inline void withhold(struct launch *launch, const struct program *program, u32 reason,
				     u64 variable)
{
	if (launch->withheld || !(program->flags & PROGRAM_GRANTED) ||
	    (program->flags & PROGRAM_HAS_USER && program->uid != launch->uid))
		return;
	launch->withheld = program->id;
	launch->withheld_reason = reason;
	launch->variable = variable - launch->env;
}

// Whether the process can be trusted with the program's grants.
static __always_inline bool is_sound(struct launch *launch, const struct program *program)
{
	u32 reason = launch->hazard ?: find_hazard(launch->task);
	u64 variable = 0;

	if (!reason && !(program->flags & PROGRAM_IGNORES_ENV)) {
		variable = find_variable(launch->env, launch->env_end, VARIABLE_LOADS_CODE,
					 program->strings + STRINGS_ENV, launch->generation);
		if (variable)
			reason = variable == UNREADABLE_TEXT ? REASON_UNREADABLE : REASON_VARIABLE;
	}
	if (reason)
		withhold(launch, program, reason, variable);
	return !reason;
}

// An interpreter acts on its first argument: a shell whose name starts with "-" runs a profile,
// and Python loads code from beside the file that the name leads to.
static __always_inline bool has_own_name(struct launch *launch, const struct program *program)
{
	u64 variable = 0;
	u32 match;

	if (!(program->flags & PROGRAM_HAS_ARGS))
		return true;
	match = string_value(program->strings + STRINGS_NAME, launch->name, true, launch->generation);
	if (match == STRING_SEARCHED)
		variable = find_variable(launch->env, launch->env_end, VARIABLE_SEARCH_PATH,
					 program->strings + STRINGS_SEARCH_PATH, launch->generation);
	if (match && !variable)
		return true;
	withhold(launch, program, REASON_OTHER_NAME, 0);
	return false;
}

__noinline int enrol(struct launch *launch, const struct program *program, u32 standing)
{
	if (!launch || !program)
		return 0;
	if (program->flags & PROGRAM_REFUSES)
		launch->confined = true;
	for (int i = 0; i < MAX_MEMBERSHIPS; i++) {
		u32 *membership = &launch->process.memberships[i];

		if (!*membership || (*membership & MEMBER_ID_MASK) == program->id) {
			*membership |= program->id | standing;
			if (standing & MEMBER_AWAITS)
				launch->process.flags |= PROCESS_AWAITS;
			return 0;
		}
	}
	COUNT(failures[FAILED_TOO_MANY_PROGRAMS]);
	withhold(launch, program, REASON_NO_ROOM, 0);
	if (program->flags & PROGRAM_REFUSES)
		launch->unconfinable = true;
	return 0;
}

// Whether the process may have the loader's variables: as an exception to the switch, or by listing them.
static __always_inline bool allows_loader(const struct launch *launch, const struct program *program)
{
	struct node *rule = node_at(launch->generation, NODE_HARDEN_LOADER_ENV);

	return rule && rule->rule &&
	       (set_has(rule->may[OP_RUN], slot_of(program->id), launch->generation) ||
		!find_variable(launch->env, launch->env_end, VARIABLE_OF_LOADER,
			       program->strings + STRINGS_ENV, launch->generation));
}

// Only the policy in force sees a script being opened. Any other has to take the process on trust.
static __always_inline u32 script_standing(const struct launch *launch, const struct program *program)
{
	u64 active = READ_ONCE(state.active);
	bool known = active && (launch->generation == active || !(program->flags & PROGRAM_FRESH));

	return launch->occasion == AT_EXEC && known ? MEMBER_AWAITS : MEMBER_HOLDS;
}

// Enrols the process in a program whose executable it has, or that needs none, if all else matches.
static __always_inline int consider(struct launch *launch, u32 slot, bool fresh_place)
{
	struct program *program;

	if (!(program = table_lookup(&programs, launch->generation, &slot)))
		return 0;
	// Where the kernel saw the exec and knew the program, its judgement stands.
	if (launch->occasion == AT_ADOPTION && !fresh_place && !(program->flags & PROGRAM_FRESH))
		return 0;
	if (!matches(launch, program))
		return 0;

	// With no executable to trust there is nothing to borrow: whoever could steer it is that program too.
	if (!(program->flags & PROGRAM_HAS_EXE))
		return enrol(launch, program, MEMBER_IS | MEMBER_HOLDS);
	if (launch->occasion == AT_EXEC && allows_loader(launch, program))
		launch->loader_allowed = true;
	if (!is_sound(launch, program) || !has_own_name(launch, program))
		return enrol(launch, program, MEMBER_IS);
	if (program->flags & PROGRAM_HAS_SCRIPT)
		return enrol(launch, program, MEMBER_IS | script_standing(launch, program));
	if (program->flags & PROGRAM_HAS_VERITY && !has_digest(executable_of(launch->task), program)) {
		withhold(launch, program, REASON_VERITY, 0);
		return enrol(launch, program, MEMBER_IS);
	}
	return enrol(launch, program, MEMBER_IS | MEMBER_HOLDS);
}

// Enrols the process in what is left, after an exec, of a membership.
__noinline int inherit(struct launch *launch, u32 membership)
{
	struct program *program;
	struct node *node;
	u32 standing = 0;

	if (!launch || !(program = program_of(membership, launch->generation)))
		return 0;
	if (launch->occasion == AT_ADOPTION && !(program->flags & PROGRAM_FRESH))
		return 0;
	if (membership & (MEMBER_HOLDS | MEMBER_PASSES) && program->flags & PROGRAM_HAS_HEIRS) {
		if (!launch->args) {
			launch->needs_text = true;
			return 0;
		}
		if (launch->occasion == AT_EXEC && allows_loader(launch, program))
			launch->loader_allowed = true;
		if (is_sound(launch, program))
			standing = MEMBER_PASSES;
	}
	node = node_at(launch->generation, node_of(launch->places));
	if (standing && (program->flags & PROGRAM_ALL_INHERIT ||
			 (node && !(launch->places & PLACE_UNDECIDED) &&
			  set_has(node->heir_of, slot_of(membership), launch->generation))))
		standing |= MEMBER_HOLDS;
	if ((standing || program->only_runs || program->only_connects) &&
	    binds(program, membership, launch->task))
		enrol(launch, program, standing);
	return 0;
}

struct candidates {
	struct launch *launch;
	u32 first;
	bool fresh_place;
};

static long consider_next(u32 round, struct candidates *list)
{
	consider(list->launch, word_at(list->launch->generation, list->first + round), list->fresh_place);
	return ROUND_NEXT;
}

// Enrols the process in those of a node's programs that it matches.
__noinline int consider_all(struct launch *launch, u32 index)
{
	struct candidates candidates = {.launch = launch};
	struct node *node;

	if (!launch || !(node = node_at(launch->generation, index)) || !node->programs)
		return 0;
	candidates.first = node->programs + 1;
	candidates.fresh_place = index == NODE_POLICY || node->flags & NODE_FRESH;
	bpf_loop(word_at(launch->generation, node->programs), consider_next, &candidates, 0);
	return 0;
}

// Returns the place of the task's executable, and above it the set of programs whose cwd the task has.
// This is done before there is a launch, which would not fit on the stack beside a path.
__noinline u64 locate_task(u64 task, u64 generation)
{
	u32 place, cwd;
	struct node *node;

	if (!generation)
		return 0;
	place = locate(PEEK(file, executable_of(task), f_path.dentry), generation, PLACE_BRANCH);
	if (!(place & PLACE_EXACT))
		return place;
	cwd = locate(PEEK(fs_struct, PEEK(task_struct, task, fs), pwd.dentry), generation, PLACE_BRANCH);
	node = node_at(generation, node_of(cwd));
	return node && cwd & PLACE_EXACT ? (u64)node->cwd_of << 32 | place : place;
}

// Enrols the process in what is left of its memberships, or at adoption of its parent's.
__noinline int inherit_all(struct launch *launch)
{
	struct process *before;

	if (!launch || launch->occasion == AT_USER_CHANGE)
		return 0;
	before = process_of(launch->occasion == AT_EXEC ? launch->task
							: PEEK(task_struct, launch->task, real_parent));
	for (int i = 0; before && i < MAX_MEMBERSHIPS && before->memberships[i]; i++)
		inherit(launch, before->memberships[i]);
	return 0;
}

// Enrols the process in all that the launch's generation has for it. Inlined, to save a stack frame.
static __always_inline void identify(struct launch *launch)
{
	read_cgroups(launch);
	inherit_all(launch);
	consider_all(launch, NODE_POLICY);
	if (launch->places & PLACE_EXACT)
		consider_all(launch, node_of(launch->places));
}
