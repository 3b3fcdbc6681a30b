// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Confining a script however it was started: by a relative path, through a symlink, or with other options.
//
// Exec knows a script only by its exact arguments, which is as it should be for grants. Here an interpreter
// is known by the file that it opens, under the name that it was given.
#pragma once

#include "hooks/hook.h"
#include "process/identity.h"

// Reads a text byte by byte, and hashes the last component of each string in it.
struct name_scan {
	u64 at;
	u64 end;
	u64 hash;
	u64 wanted;
	u8 first;
	u8 after_option;
	bool found;
};

static __always_inline void hash_byte(struct name_scan *scan, u8 byte)
{
	scan->hash = byte == '/' ? unknown_zero() : mix(scan->hash, byte, ledger.id | 1);
}

static long read_opened_name(u32 round, struct name_scan *scan)
{
	u8 byte = 0;

	bpf_probe_read_kernel(&byte, 1, (void *)scan->at++);
	if (!byte)
		return ROUND_LAST;
	hash_byte(scan, byte);
	return ROUND_NEXT;
}

// Only options, and what may be their values, come before a script.
static long read_argument(u32 round, struct name_scan *scan)
{
	u8 byte = 0;

	if (scan->at >= scan->end)
		return ROUND_LAST;
	if (bpf_probe_read_user(&byte, 1, (void *)scan->at++)) {
		scan->at = UNREADABLE_TEXT;
		scan->found = true;
		return ROUND_LAST;
	}
	if (byte) {
		scan->first = scan->first ?: byte;
		hash_byte(scan, byte);
		return ROUND_NEXT;
	}
	if (scan->first == '-' || scan->first == '+') {
		scan->after_option = true;
	} else if (scan->hash == scan->wanted) {
		scan->found = true;
		return ROUND_LAST;
	} else if (scan->after_option) {
		scan->after_option = false;
	} else {
		return ROUND_LAST;
	}
	scan->first = scan->hash = unknown_zero();
	return ROUND_NEXT;
}

// Takes the arguments after the first. Returns the address of those that follow the name which is being
// opened; 0 if that is not where a script would be; or UNREADABLE_TEXT.
__noinline u64 find_script_arguments(u64 args, u64 end)
{
	u64 lookup = PEEK(task_struct, bpf_get_current_task(), nameidata);
	struct name_scan scan = {.at = PEEK(filename, PEEK(nameidata, lookup, name), name), .end = end};

	if (args == UNREADABLE_TEXT)
		return args;
	scan.hash = unknown_zero();
	bpf_loop(MAX_ROUNDS, read_opened_name, &scan, 0);
	scan.wanted = scan.hash;
	scan.hash = scan.first = scan.after_option = unknown_zero();
	scan.at = args;
	bpf_loop(MAX_ROUNDS, read_argument, &scan, 0);
	return scan.found ? scan.at : 0;
}

// Returns false if the process must not go on.
__noinline bool join_by_script(u32 scripts, u64 places, u64 generation)
{
	struct launch launch = {
		.generation = generation, .places = places, .occasion = AT_SCRIPT, .by_script = true};
	u64 memory, name, args;

	launch.task = bpf_get_current_task();
	launch.uid = uid_of(launch.task);
	launch.scripts = scripts;
	memory = PEEK(task_struct, launch.task, mm);
	name = PEEK(mm_struct, memory, arg_start);
	args = skip_strings(name, 1);
	launch.is_shell = args == UNREADABLE_TEXT || is_shell_name(name, args);
	launch.env = PEEK(mm_struct, memory, arg_end);
	launch.args = find_script_arguments(args, launch.env);
	if (!launch.args)
		return true;
	if (launch.args == UNREADABLE_TEXT)
		launch.env = UNREADABLE_TEXT;
	read_cgroups(&launch);
	consider_suspects(&launch);
	join_all(launch.task, &launch.process);
	return is_confined_as_wanted(&launch);
}

// The set of confining programs whose script this may be.
__noinline u32 scripts_at(u64 dentry, u64 generation)
{
	u32 place = locate_identity(dentry, generation);
	struct node *node = node_at(generation, node_of(place));

	return node && place & PLACE_EXACT ? node->confining_script_of : SET_NOBODY;
}

// Nearly every open ends at the first test.
static __always_inline bool confine_script(u64 dentry, u64 generation)
{
	u32 scripts;

	if (likely(!generation || !find_piece(piece_table(generation), LINK_SCRIPT_NAMES,
					      piece_at(LOAD(dentry, dentry, d_name.name)), generation)))
		return true;
	scripts = scripts_at(dentry, generation);
	return !scripts ||
	       join_by_script(scripts, locate_task(bpf_get_current_task(), generation), generation);
}

SEC("lsm/file_open")
int script_opened(u64 *context)
{
	struct file *file = (void *)context[0];
	u64 dentry = address_of(file->f_path.dentry);

	if (file->f_flags & (O_ACCMODE | OPEN_FOR_EXEC))
		return 0;
	// In this order, a policy that is published in between is in one of the two.
	return errno_if(!confine_script(dentry, READ_ONCE(state.staged)) ||
				!confine_script(dentry, active_generation()),
			EAGAIN);
}
