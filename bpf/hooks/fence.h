// SPDX-License-Identifier: MIT OR GPL-2.0-only
// A fenced process changes no mounts. The next compile would take what it had put within its fence for part
// of it.
#pragma once

#include "hooks/hook.h"

static __always_inline int guard_mounts(u64 dentry, u64 vfsmount)
{
	u64 generation = active_generation();

	return errno_if(generation && ENFORCE(judge_way_out(turns, generation),
					      act(verdict, generation, dentry, vfsmount, 0)),
			EPERM);
}

// Attached to each hook whose second argument is the path that is to get a mount.
SEC("lsm/sb_mount")
int fence_mount(u64 *context)
{
	return guard_mounts(PEEK(path, ARGUMENT(1), dentry), PEEK(path, ARGUMENT(1), mnt));
}

SEC("lsm/sb_umount")
int fence_unmount(u64 *context)
{
	return guard_mounts(PEEK(vfsmount, ARGUMENT(0), mnt_root), ARGUMENT(0));
}
