// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Identifying processes that were running before their program was in the policy, or before this install.
//
// The sensor runs this over all processes until none changes. It runs in the sensor's own context,
// so the strings that exec finds on a new stack are here found in copies that the sensor made from /proc.
#pragma once

#include "process/identity.h"

__noinline u64 stamp_of(u64 task)
{
	return PEEK(task_struct, task, start_boottime) + PEEK(task_struct, task, self_exec_id);
}

__noinline int adopt_membership(struct launch *launch, u32 membership)
{
	struct program *program;

	if (launch && (program = program_of(membership, launch->generation)) &&
	    program->flags & PROGRAM_FRESH)
		enrol(launch, program, membership & ~MEMBER_ID_MASK);
	return 0;
}

// A child that has not execed is what its parent is, whatever it has since written over its arguments.
__noinline int copy_from_parent(struct launch *launch)
{
	struct process *process;
	u64 parent;

	if (!launch)
		return 0;
	parent = PEEK(task_struct, launch->task, real_parent);
	process = process_of(parent);
	if (!process || !(PEEK(task_struct, launch->task, flags) & PF_FORKNOEXEC) ||
	    PEEK(file, executable_of(parent), f_inode) != PEEK(file, executable_of(launch->task), f_inode))
		return 0;
	for (int i = 0; i < MAX_MEMBERSHIPS; i++)
		adopt_membership(launch, process->memberships[i]);
	return 0;
}

// A program that is redefined gets a new id. Those that it confined stay so, even if their parents have gone.
__noinline int follow_successors(struct launch *launch)
{
	struct process *process;

	if (!launch || launch->needs_text || !(process = process_of(launch->task)))
		return 0;
	for (int i = 0; i < MAX_MEMBERSHIPS; i++) {
		u32 old = process->memberships[i];

		adopt_membership(launch,
				 piece_value(LINK_SUCCESSORS, old & MEMBER_ID_MASK, launch->generation) |
					 (old & MEMBER_IS));
	}
	return 0;
}

// Takes back what was added to a process that has execed meanwhile. Its program is not in force yet.
__noinline int disown(u64 task, const struct process *added)
{
	struct process *process = process_of(task);

	for (int i = 0; process && added && i < MAX_MEMBERSHIPS; i++)
		withdraw(process, added->memberships[i]);
	return 0;
}

// A container that is renamed or relabelled leaves the programs that no longer select it. Their paths are
// gone from its files, so a fence would refuse it everything.
__noinline int leave_if_deselected(struct launch *launch, u32 membership)
{
	struct program *program;

	if (launch && launch->container_set && (program = program_of(membership, launch->generation)) &&
	    program->flags & PROGRAM_HAS_CONTAINER &&
	    !set_has(launch->container_set, slot_of(membership), launch->generation))
		withdraw(process_of(launch->task), membership);
	return 0;
}

__noinline int leave_deselected(struct launch *launch)
{
	struct process *process = launch ? process_of(launch->task) : NULL;

	for (int i = 0; process && i < MAX_MEMBERSHIPS; i++)
		leave_if_deselected(launch, process->memberships[i]);
	return 0;
}

// The kernel side did not see the script being opened, so this goes by the path among the arguments.
__noinline bool turn_to_script(struct launch *launch, const struct adoption *known)
{
	struct node *node;

	if (!launch || !(launch->places & PLACE_EXACT) ||
	    !(node = node_at(launch->generation, node_of(launch->places))) || !node->suspects)
		return false;
	if (!known || !known->script) {
		launch->needs_text = true;
		return false;
	}
	launch->is_shell = is_shell_name(known->name, known->args);
	launch->name = known->script;
	launch->args = known->script_args;
	launch->env = known->script_args_end;
	launch->by_script = true;
	return true;
}

__noinline u32 adopt(u64 task, u64 stamp, u64 generation, u64 places)
{
	struct launch launch = {.task = task, .occasion = AT_ADOPTION, .process.flags = PROCESS_ON_TRUST};
	struct adoption *known = bpf_map_lookup_elem(&adoptions, &launch.task);
	bool changed = false;

	launch.generation = generation;
	launch.places = places;
	launch.uid = uid_of(task);
	if (known && known->stamp == stamp) {
		launch.name = known->name;
		launch.args = known->args;
		launch.env = known->env;
		launch.env_end = known->env_end;
		changed = join_all(task, &known->inherited);
	} else {
		known = NULL;
	}
	identify(&launch);
	leave_deselected(&launch);
	copy_from_parent(&launch);
	follow_successors(&launch);
	if (turn_to_script(&launch, known))
		consider_suspects(&launch);
	changed |= join_all(task, &launch.process);
	if (changed && stamp_of(task) != stamp) {
		disown(task, &launch.process);
		if (known)
			disown(task, &known->inherited);
	} else if (!is_confined_as_wanted(&launch) && stamp_of(task) == stamp) {
		return SURVEY_UNCONFINABLE;
	}
	return changed ? SURVEY_CHANGED : launch.needs_text ? SURVEY_NEEDS_TEXT : SURVEY_SETTLED;
}

// Kernel threads and zombies have no executable.
__noinline bool is_live_leader(u64 task)
{
	return task == leader_of(task) && executable_of(task);
}

SEC("iter/task")
int survey_task(struct bpf_iter__task *context)
{
	u64 task = address_of(context->task), generation = READ_ONCE(state.staged);
	struct survey survey = {.task = task, .state = SURVEY_BUSY};

	if (!task || !generation || !is_live_leader(task))
		return 0;
	survey.stamp = stamp_of(task);
	survey.pid = PEEK(task_struct, task, tgid);
	if (!in_exec(task))
		survey.state = adopt(task, survey.stamp, generation, locate_task(task, generation));
	bpf_seq_write(context->meta->seq, &survey, sizeof(survey));
	return 0;
}
