// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Reading a file's fs-verity digest.
//
// From Linux 6.18 an inode no longer points to it. The kernel then tells it only to a hook that was handed
// the file itself, so such a hook notes it just before each use: as exec reads the file, or as a script is
// opened.
#pragma once

#include "base/maps.h"

extern int bpf_get_fsverity_digest(struct file *file, struct bpf_dynptr *digest) __ksym __weak;

static __always_inline bool is_sealed(u64 inode)
{
	return LOAD(inode, inode, i_flags) & S_VERITY;
}

// The kernel writes only into a map, and the current task's own entry is one that no other task can take.
static __noinline int note_digest(struct file *file)
{
	const u32 room = sizeof(struct digest) - offsetof(struct digest, algorithm);
	struct digest blank = {.inode = address_of(file->f_inode)}, *asked;
	u64 task = bpf_get_current_task();
	struct bpf_dynptr answer;

	if (!bpf_get_fsverity_digest || !is_sealed(blank.inode))
		return 0;
	bpf_map_update_elem(&asked_digests, &task, &blank, BPF_ANY);
	asked = bpf_map_lookup_elem(&asked_digests, &task);
	if (!asked || bpf_dynptr_from_mem(&asked->algorithm, room, 0, &answer) ||
	    bpf_get_fsverity_digest(file, &answer) ||
	    bpf_map_update_elem(&digests, &blank.inode, asked, BPF_ANY))
		bpf_map_delete_elem(&digests, &blank.inode);
	bpf_map_delete_elem(&asked_digests, &task);
	return 0;
}

static __always_inline bool read_digest(u64 inode, u64 words[4])
{
	struct digest *noted;

	if (bpf_core_field_exists(struct inode, i_verity_info))
		return !bpf_probe_read_kernel(
			words, sizeof(noted->words),
			&((struct fsverity_info *)PEEK(inode, inode, i_verity_info))->file_digest);
	// A replaced entry is reused at once, so one that has changed hands meanwhile is looked up again.
#pragma nounroll
	for (int i = 0; i < 4 && (noted = bpf_map_lookup_elem(&digests, &inode)); i++) {
		__builtin_memcpy(words, noted->words, sizeof(noted->words));
		barrier();
		order_loads();
		if (READ_ONCE(noted->inode) == inode)
			return is_sealed(inode);
	}
	return false;
}

__noinline bool has_digest(u64 file, const struct program *program)
{
	u64 inode = PEEK(file, file, f_inode), digest[4] = {};

	if (PEEK(super_block, PEEK(inode, inode, i_sb), s_magic) == OVERLAYFS_SUPER_MAGIC) {
		file = PEEK(file, file, private_data);
		// Linux 6.13 brought both f_ref and a struct that starts with the real file.
		if (bpf_core_field_exists(struct file, f_ref))
			bpf_probe_read_kernel(&file, sizeof(file), (void *)file);
		inode = PEEK(file, file, f_inode);
	}
	return program && read_digest(inode, digest) &&
	       !((digest[0] ^ program->verity[0]) | (digest[1] ^ program->verity[1]) |
		 (digest[2] ^ program->verity[2]) | (digest[3] ^ program->verity[3]));
}
