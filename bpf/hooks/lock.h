// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Keeping others from BPF, and under lock_key from the sensor. Its files are protected by ordinary nodes.
#pragma once

#include "hooks/hook.h"

static __always_inline int guard_for_sensor(u32 node, u32 operation, u64 target_task)
{
	u64 generation = active_generation();

	if (!generation || is_sensor(bpf_get_current_task()))
		return 0;
	return errno_if(ENFORCE(judge(node, operation | turns, generation),
				act_on_task(verdict, generation, target_task)),
			EPERM);
}

SEC("lsm/bpf")
int bpf_called(u64 *context)
{
	return guard_for_sensor(NODE_HARDEN + HARDEN_BPF, OP_BPF, 0);
}

// Called whenever a map is given a descriptor.
SEC("lsm/bpf_map")
int map_opened(u64 *context)
{
	u64 name = 0, ours = 0;

	bpf_probe_read_kernel(&name, sizeof("lintel") - 1, ((struct bpf_map *)ARGUMENT(0))->name);
	__builtin_memcpy(&ours, "lintel", sizeof("lintel") - 1);
	return name == ours ? guard_for_sensor(NODE_LOCK, OP_BPF, 0) : 0;
}

// Signal 0 only asks whether the process exists.
SEC("lsm/task_kill")
int signal_sent(u64 *context)
{
	u64 target = ARGUMENT(0);

	return (int)context[2] && is_sensor(target) ? guard_for_sensor(NODE_LOCK, OP_SIGNAL, target) : 0;
}

// F_SETSIG sends any signal, and not through task_kill. It may come from an interrupt, so there is nobody to
// report.
SEC("lsm/file_send_sigiotask")
int file_signals(u64 *context)
{
	struct rule *lock = only_rule_of(NODE_LOCK, active_generation());

	return errno_if(lock && lock->action != ACTION_AUDIT && is_sensor(ARGUMENT(0)), EPERM);
}

// A limit on CPU time or descriptors stops a process as well as a signal does.
SEC("lsm/task_setrlimit")
int limit_set(u64 *context)
{
	u64 target = ARGUMENT(0);

	return is_sensor(target) ? guard_for_sensor(NODE_LOCK, OP_SIGNAL, target) : 0;
}

// The pins go with their filesystem.
SEC("lsm/sb_umount")
int filesystem_unmounted(u64 *context)
{
	u64 filesystem = PEEK(vfsmount, ARGUMENT(0), mnt_sb);
	u32 device = PEEK(super_block, filesystem, s_dev);

	if (PEEK(super_block, filesystem, s_magic) != BPF_FS_MAGIC ||
	    !bpf_map_lookup_elem(&filesystems, &device))
		return 0;
	return guard_for_sensor(NODE_LOCK, OP_BPF, 0);
}
