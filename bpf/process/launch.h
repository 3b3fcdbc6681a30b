// SPDX-License-Identifier: MIT OR GPL-2.0-only
// A process as it starts: whether it meets a program's conditions, and may have its grants.
#pragma once

#include "process/environ.h"
#include "process/hazard.h"
#include "tree/locate.h"
#include "process/task.h"
#include "process/verity.h"

enum occasion {
	AT_EXEC,
	// It has changed its user, or entered a container.
	AT_MOVE,
	// It is an interpreter that opens its script.
	AT_SCRIPT,
	// The process was running before the program was in the policy.
	AT_ADOPTION,
};

// In place of a set of programs, for a working directory that may be any program's and is surely none's.
#define CWD_IN_DOUBT SET_EVERYONE

// A process as it is about to start, and what comes of it.
struct launch {
	u64 generation;
	u64 task;
	// What locate_task returned.
	u64 places;
	union {
		// Its first argument; or for a script at adoption, the script's path.
		u64 name;
		// At AT_SCRIPT, the set of programs whose script it has opened.
		u64 scripts;
	};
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
	// A bit for each rule on the loader's variables that lets it have them.
	u16 loader_allowed;
	u8 withheld_reason;
	// A reason, beyond what the task shows, why no grant is safe with it.
	u8 hazard;
	u8 occasion;
	bool needs_text : 1;
	bool confined : 1;
	bool unconfinable : 1;
	// These are set while a node's suspects are considered. With by_script, args are those after the
	// script.
	bool in_doubt : 1;
	bool by_script : 1;
	bool is_shell : 1;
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
			piece_value(LINK_CGROUPS, PEEK(kernfs_node, entry, id), launch->generation);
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

// The flags of a launcher that a membership rules out: a process gains nothing by looking like one.
__noinline u32 flags_barred_by(u32 membership)
{
	struct program *program = program_of(membership, READ_ONCE(state.active))
					  ?: program_of(membership, READ_ONCE(state.staged));
	u32 barred = 0;

	// What is only audited changes no verdict.
	if (!program || !(program->flags & PROGRAM_REFUSES))
		return 0;
	if (program->confinements[CONFINED_AT_ALL] | program->confinements[CONFINED_LISTENS] |
	    program->confinements[CONFINED_CAPABILITIES])
		barred = PROCESS_LAUNCHES;
	return program->confinements[CONFINED_RUNS] ? barred | PROCESS_STARTS_UNIT : barred;
}

// A runtime enters a container from outside, running a file that the container does not have.
__noinline bool is_entering_container(u64 task)
{
	return namespace_of_file(executable_of(task)) != mount_namespace_of(task) &&
	       cgroup_of(PEEK(task_struct, task, real_parent)) != cgroup_of(task);
}

// Before version 255, systemd sets a unit's process up in a copy of itself.
static __always_inline bool is_copy_of_init(u64 task)
{
	u64 parent = PEEK(task_struct, task, real_parent);

	return PEEK(task_struct, parent, tgid) == 1 && PEEK(task_struct, task, flags) & PF_FORKNOEXEC &&
	       executable_of(task) == executable_of(parent);
}

static __always_inline u32 launcher_flags(const struct launch *launch)
{
	struct node *node = node_at(launch->generation, node_of(launch->places));
	u64 task = launch->task;

	if (launch->occasion == AT_MOVE
		    ? is_copy_of_init(task)
		    : node && node->flags & NODE_LAUNCHER &&
			      (launch->places & (PLACE_EXACT | PLACE_IN_DOUBT)) == PLACE_EXACT)
		return PROCESS_LAUNCH_FLAGS;
	if (!launch->process.memberships[0])
		return 0;
	// A container that no selector picks shows only by its own process ids.
	if (!launch->container_set &&
	    pid_level_of(task) <= pid_level_of(PEEK(task_struct, task, real_parent)))
		return 0;
	return is_entering_container(task) ? PROCESS_LAUNCHES : 0;
}

// systemd and the runtimes mount, and write to /proc, from within a unit or a container.
__noinline int note_launcher(struct launch *launch)
{
	struct process *before;
	u32 flags, barred = 0;

	if (!launch || !(flags = launcher_flags(launch)))
		return 0;
	before = process_of(launch->task);
	for (int i = 0; before && i < MAX_MEMBERSHIPS && before->memberships[i]; i++)
		barred |= flags_barred_by(before->memberships[i]);
	if (before)
		barred &= ~before->flags;
	launch->process.flags |= flags & ~barred;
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

static __always_inline bool has_script(const struct launch *launch, const struct program *program)
{
	if (launch->occasion == AT_SCRIPT)
		return set_has(launch->scripts, slot_of(program->id), launch->generation);
	return string_value(program->strings + STRINGS_SCRIPT, launch->name, true, launch->generation);
}

struct group_search {
	u64 generation;
	u64 groups;
	u32 link;
	u32 found;
};

static long check_group(u32 round, struct group_search *search)
{
	u32 group = 0;

	bpf_probe_read_kernel(&group, sizeof(group), (void *)search->groups + round * sizeof(group));
	search->found = piece_value(search->link, group, search->generation);
	return search->found ? ROUND_LAST : ROUND_NEXT;
}

__noinline bool has_group(u64 task, u32 link, u64 generation)
{
	u64 credentials = PEEK(task_struct, task, real_cred), others = PEEK(cred, credentials, group_info);
	struct group_search search = {generation, others + bpf_core_field_offset(struct group_info, gid),
				      link};

	search.found = piece_value(link, PEEK(cred, credentials, gid.val), generation) |
		       piece_value(link, PEEK(cred, credentials, egid.val), generation);
	if (!search.found)
		bpf_loop(PEEK(group_info, others, ngroups), check_group, &search, 0);
	return search.found;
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
	if (!(flags & PROGRAM_HAS_EXE) && !runs_as(program, launch->uid))
		return false;
	if (flags & PROGRAM_HAS_LOGIN &&
	    !piece_value(program->strings + STRINGS_LOGINS, login_uid_of(launch->task), generation))
		return false;
	if (flags & PROGRAM_HAS_GROUP &&
	    !has_group(launch->task, program->strings + STRINGS_GROUPS, generation))
		return false;
	if (flags & PROGRAM_HAS_CONTAINER &&
	    !set_has(launch->container_set, slot_of(program->id), generation))
		return false;
	if (flags & PROGRAM_HAS_UNIT && !in_unit(program, launch->unit, generation))
		return false;
	if (flags & PROGRAM_HAS_CWD && !set_has(launch->places >> 32, slot_of(program->id), generation) &&
	    !(launch->in_doubt && launch->places >> 32 == CWD_IN_DOUBT))
		return false;
	if (flags & PROGRAM_HAS_EXE && !launch->args) {
		launch->needs_text = true;
		return false;
	}
	if (launch->by_script && !has_script(launch, program))
		return false;
	if (!(launch->by_script || flags & PROGRAM_HAS_ARGS) ||
	    (launch->in_doubt && launch->env == UNREADABLE_TEXT))
		return true;
	return knows_user_text(program->strings + (launch->by_script ? STRINGS_SCRIPT_ARGS : STRINGS_ARGS),
			       launch->args, launch->env - launch->args, generation);
}

static __always_inline void withhold(struct launch *launch, const struct program *program, u32 reason,
				     u64 variable)
{
	if (launch->withheld || !(program->flags & PROGRAM_GRANTED) || !runs_as(program, launch->uid))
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
