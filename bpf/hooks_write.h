// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Every way of changing a file, other than through a descriptor that was opened for writing.
#pragma once

#include "hook.h"
#include "locate.h"

// To write under a nested rule, an overlay first copies up the directories above it, whose rules the process
// need not have. It makes each in its work directory, moves it into place, and sets its parent's attributes.
__noinline bool is_copying_up(u32 place, u32 flag, u64 generation)
{
	struct node *node = node_at(generation, node_of(place));

	return node && node->flags & flag && has_borrowed_credentials(bpf_get_current_task());
}

// To own a directory says nothing of the rules beneath it. And root owns those that hold other users' files.
__noinline u64 judge_write(u64 dentry, u32 place, bool with_beneath, u64 generation)
{
	u64 verdict = 0;

	if (place & PLACE_COVERED)
		verdict = judge_place(place,
				      OP_WRITE | (with_beneath && !uid_of(bpf_get_current_task())
							  ? 0
							  : ownership_of(dentry, 0, place, generation)),
				      generation);
	if (with_beneath && place & PLACE_BRANCH)
		verdict = graver(verdict, because(judge_tree(node_of(place), OP_WRITE, generation),
						  REASON_RULE_BENEATH));
	if (has_fences())
		verdict = graver(verdict, unless_for_overlay(judge_fence(place, 0, CONFINED_WRITES, OP_WRITE,
									 generation)));
	return verdict;
}

static __always_inline bool is_watched(u32 place)
{
	return place & (PLACE_COVERED | PLACE_BRANCH) || has_fences();
}

// Most changes are in a cached directory that is far from every rule. As for an open, its entry is to be
// trusted if no directory has moved meanwhile.
static __always_inline bool is_plainly_free(u64 dentry, u64 generation)
{
	u64 moves = READ_ONCE(state.moves), place;

	barrier();
	place = cache_get(LOAD(dentry, LOAD(dentry, dentry, d_parent), d_inode), generation);
	if (!(place & PLACE_VALID) || is_watched(place) || READ_ONCE(state.moves) != moves)
		return false;
	COUNT(lookups[0]);
	return true;
}

// An open with O_CREAT asks before it looks up a name that is not cached, and drops the error if the file is
// there. ESTALE has it try once more if the file is not, and only then is that a creation.
__noinline bool may_turn_out_to_exist(u64 dentry)
{
	u64 task = bpf_get_current_task(), lookup = PEEK(task_struct, task, nameidata);

	return lookup && !(PEEK(nameidata, lookup, flags) & LOOKUP_REVAL) &&
	       !PEEK(dentry, dentry, d_hash.pprev) && !acts_for_overlay(task);
}

// Returns 0, EACCES or ESTALE.
__noinline u32 guard_write(u64 dentry, bool with_beneath, u32 attributes)
{
	u64 generation = active_generation(), verdict;
	u32 place;

	if (!generation || is_plainly_free(dentry, generation))
		return 0;
	place = locate(dentry, generation, PLACE_BRANCH);
	if (!is_watched(place) || (place & PLACE_BRANCH && is_copying_up(place, NODE_MIRROR, generation)))
		return 0;
	verdict = judge_write(dentry, place, with_beneath, generation);
	if (verdict && hook_deed == DEED_CREATE && may_turn_out_to_exist(dentry))
		return ESTALE;
	return act_on_dentry(verdict, generation, dentry, attributes) ? EACCES : 0;
}

__noinline bool decide_both_ends(u64 from, u64 to, u64 places, bool moves, u64 generation)
{
	u64 leaving = judge_write(from, places >> 32, moves, generation), arriving = 0;

	if (has_fences())
		leaving = graver(leaving,
				 unless_for_overlay(judge_new_name(places >> 32, places, moves, generation)));
	if (!(places & PLACE_BRANCH) || !is_copying_up(places >> 32, NODE_STAGING, generation))
		arriving = judge_write(to, places, moves, generation);
	if (outcome_of(arriving) > outcome_of(leaving))
		return act_on_dentry(arriving, generation, to, from | TARGET_IS_NEW_END);
	return act_on_dentry(leaving, generation, from, to);
}

// A new name changes which rule covers a file, and a directory's move changes it for all that is beneath.
static __always_inline int guard_new_name(u64 from, u64 to, bool moves)
{
	u64 generation = active_generation(), places;

	if (!generation)
		return 0;
	places = (u64)locate(from, generation, PLACE_BRANCH) << 32;
	places |= locate(to, generation, PLACE_BRANCH);
	return errno_if(is_watched(places >> 32 | places) &&
				decide_both_ends(from, to, places, moves, generation),
			EACCES);
}

__noinline bool guard_new_device(u64 dentry)
{
	u64 generation = active_generation();

	return generation && has_fences() &&
	       act_on_dentry(unless_for_overlay(judge_way_out(generation)), generation, dentry, 0);
}

#define ATTRIBUTES(index) (hook_deed == DEED_SETATTR ? PEEK(iattr, ARGUMENT(index), ia_valid) : 0)

// The sensor attaches one of these two to each hook that changes a file, by where its dentry argument is.
SEC("lsm/inode_setattr")
int write_argument_0(u64 *context)
{
	return errno_if(guard_write(ARGUMENT(0), false, ATTRIBUTES(1)), EACCES);
}

SEC("lsm/inode_create")
int write_argument_1(u64 *context)
{
	u32 error;

	if (hook_deed == DEED_MKNOD && is_device(context[2]) && guard_new_device(ARGUMENT(1)))
		return errno_if(true, EACCES);
	error = guard_write(ARGUMENT(1), false, ATTRIBUTES(2));
	if (error == ESTALE)
		return errno_if(true, ESTALE);
	return errno_if(error, EACCES);
}

SEC("lsm/inode_link")
int inode_link(u64 *context)
{
	return guard_new_name(ARGUMENT(0), ARGUMENT(2), false);
}

// An exchange calls this once for each direction.
SEC("lsm/inode_rename")
int inode_rename(u64 *context)
{
	return guard_new_name(ARGUMENT(1), ARGUMENT(3),
			      file_type(LOAD(dentry, ARGUMENT(1), d_inode)) == S_IFDIR);
}

#define IOCTL(type, number) ((type) << 8 | (number))

// Commands that change a file through a descriptor that is only open for reading.
// The size of a command's argument differs between ABIs, and is left out.
SEC("lsm/file_ioctl")
int file_ioctl(u64 *context)
{
	u32 command = context[1];
	bool with_beneath = false;

	switch (command & 0xffff) {
	case IOCTL(0x94, 15): // BTRFS_IOC_SNAP_DESTROY
	case IOCTL(0x94, 63): // BTRFS_IOC_SNAP_DESTROY_V2
		with_beneath = true;
		break;
	case IOCTL('f', 2):   // FS_IOC_SETFLAGS
	case IOCTL('f', 4):   // EXT4_IOC_SETVERSION
	case IOCTL('f', 19):  // FS_IOC_SET_ENCRYPTION_POLICY
	case IOCTL('f', 133): // FS_IOC_ENABLE_VERITY
	case IOCTL('v', 2):   // FS_IOC_SETVERSION
	case IOCTL('X', 32):  // FS_IOC_FSSETXATTR
	case IOCTL(0x94, 1):  // BTRFS_IOC_SNAP_CREATE
	case IOCTL(0x94, 14): // BTRFS_IOC_SUBVOL_CREATE
	case IOCTL(0x94, 23): // BTRFS_IOC_SNAP_CREATE_V2
	case IOCTL(0x94, 24): // BTRFS_IOC_SUBVOL_CREATE_V2
	case IOCTL(0x94, 26): // BTRFS_IOC_SUBVOL_SETFLAGS
		break;
	default:
		return 0;
	}
	return errno_if(guard_write(LOAD(file, ARGUMENT(0), f_path.dentry), with_beneath, 0), EACCES);
}
