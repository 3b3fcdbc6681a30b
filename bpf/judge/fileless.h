// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Telling a file that has no name from one that was installed, and that an upgrade has since replaced.
// systemd runs its executor through a descriptor, and a daemon may run its own executable again.
#pragma once

#include "process/task.h"

static __always_inline bool only_root_writes(u64 inode)
{
	return !PEEK(inode, inode, i_uid.val) && !(PEEK(inode, inode, i_mode) & S_IWGO);
}

// A memfd is its own parent.
__noinline bool is_installed(u64 dentry)
{
	u64 parent = PEEK(dentry, dentry, d_parent);

	return parent != dentry && only_root_writes(PEEK(dentry, dentry, d_inode)) &&
	       only_root_writes(PEEK(dentry, parent, d_inode));
}

__noinline u64 replacement_key(u64 inode)
{
	u64 device = PEEK(super_block, PEEK(inode, inode, i_sb), s_dev);
	u64 key = mix(0, device << 32 | PEEK(inode, inode, i_generation), ledger.id | 1);

	return mix(key, PEEK(inode, inode, i_ino), ledger.id | 1);
}

// Losing its last name is a change of the inode. The field was renamed in Linux 6.6, and again in 6.11.
static __always_inline u64 changed_at(u64 inode)
{
	if (bpf_core_field_exists(struct inode, i_ctime_sec))
		return PEEK(inode, inode, i_ctime_sec);
	if (bpf_core_field_exists(struct inode, __i_ctime))
		return PEEK(inode, inode, __i_ctime.tv_sec);
	return PEEK(inode, inode, i_ctime.tv_sec);
}

__noinline bool is_fileless(u64 file)
{
	u64 inode = PEEK(file, file, f_inode), key;

	if (PEEK(inode, inode, i_nlink))
		return false;
	if (!is_installed(PEEK(file, file, f_path.dentry)))
		return true;
	if (changed_at(inode) < state.replacements_since ||
	    inode == PEEK(file, executable_of(bpf_get_current_task()), f_inode))
		return false;
	key = replacement_key(inode);
	return !bpf_map_lookup_elem(&replaced, &key);
}

// The rename itself holds the dentry once.
static __always_inline void note_replacement(u64 dentry)
{
	u64 inode = LOAD(dentry, dentry, d_inode), key;
	u8 present = 1;

	if (!inode || file_type(inode) != S_IFREG || !is_installed(dentry))
		return;
	if (!(PEEK(inode, inode, i_mode) & S_IXUGO) && PEEK(dentry, dentry, d_lockref.count) <= 1)
		return;
	key = replacement_key(inode);
	bpf_map_update_elem(&replaced, &key, &present, BPF_ANY);
}
