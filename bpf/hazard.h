// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Reasons not to trust a process that has the right executable.
#pragma once

#include "maps.h"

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
	u64 mounts = PEEK(nsproxy, PEEK(task_struct, task, nsproxy), mnt_ns);
	struct filter_scan scan = {.filter = PEEK(task_struct, task, seccomp.filter)};

	if (PEEK(task_struct, task, ptrace))
		return REASON_TRACED;
	if (PEEK(user_namespace, PEEK(cred, PEEK(task_struct, task, real_cred), user_ns), level) ||
	    PEEK(user_namespace, PEEK(mnt_namespace, mounts, user_ns), level))
		return REASON_USER_NAMESPACE;
	bpf_loop(MAX_ROUNDS, check_filter, &scan, 0);
	return scan.filter ? REASON_SECCOMP_LISTENER : REASON_NONE;
}

__noinline bool has_digest(u64 file, const struct program *program)
{
	u64 inode = PEEK(file, file, f_inode), digest[4] = {}, verity;

	if (!program || !bpf_core_field_exists(struct inode, i_verity_info))
		return false;
	if (PEEK(super_block, PEEK(inode, inode, i_sb), s_magic) == OVERLAYFS_SUPER_MAGIC) {
		file = PEEK(file, file, private_data);
		// Linux 6.13 brought both f_ref and a struct that starts with the real file.
		if (bpf_core_field_exists(struct file, f_ref))
			bpf_probe_read_kernel(&file, sizeof(file), (void *)file);
		inode = PEEK(file, file, f_inode);
	}
	verity = PEEK(inode, inode, i_verity_info);
	if (bpf_probe_read_kernel(digest, sizeof(digest), &((struct fsverity_info *)verity)->file_digest))
		return false;
	return !((digest[0] ^ program->verity[0]) | (digest[1] ^ program->verity[1]) |
		 (digest[2] ^ program->verity[2]) | (digest[3] ^ program->verity[3]));
}
