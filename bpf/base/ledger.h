// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The ledger: counters and events, which outlive crashes and upgrades. Every install shares its maps,
// so these layouts are fixed for the pinned state's format version. The arrays have room to spare.
#pragma once

#include "base/types.h"

enum ledger_limit {
	RING_BYTES = 4 << 20,
	FOLD_SLOTS = 1 << 13,
	MAX_TALLIES = 1 << 16,
	MAX_FILESYSTEMS = 1 << 12,
	// Two to an octave: up to 8 ns, 12, 16, 24, 32 and so on.
	LATENCY_BUCKETS = 36,
	REASON_ROOM = 8,
	MAX_RELAXATIONS = 64,
	MAX_HOLDS = 1 << 11,
	MAX_ADMISSIONS = 1 << 14,
	DOORBELL_BYTES = 64 << 10,
	MAX_USES = 1 << 14,
};

enum lookup_bit {
	LOOKUP_PROTECTED = 1 << 0,
	LOOKUP_MISS = 1 << 1,
};

enum invalidation {
	INVALIDATED_BY_MOVE,
	INVALIDATED_BY_FREE,
};

enum failure {
	FAILED_UNREADABLE,
	FAILED_DISCONNECTED,
	FAILED_KEPT_MOVING,
	FAILED_PROCESS_TABLE_FULL,
	FAILED_TOO_MANY_PROGRAMS,
	FAILED_UNKNOWN_PEER,
	FAILED_MOUNT_TABLE_FULL,
};

// Why an attempt is in no event.
enum omission {
	OMITTED_QUIET,
	OMITTED_RATE_LIMIT,
	OMITTED_RING_FULL,
	OMITTED_NOT_A_VIOLATION,
	// It was an allowed operation of a run's, which nobody but that run's user misses.
	OMITTED_OF_RUN,
};

struct latency {
	u64 sum;
	u64 buckets[LATENCY_BUCKETS];
};

struct counters {
	u64 lookups[4];
	u32 sampler;
	u64 fills;
	u64 evictions;
	u64 invalidations[REASON_ROOM];
	u64 failures[REASON_ROOM];
	u64 omissions[REASON_ROOM];
	struct latency warm;
	struct latency cold;
};

// A rule's key has its top bit set, and its low two clear. A tally's key has the number of a group of
// operations in those three: the low two, and then the top one inverted.
enum tally_key {
	TALLY_LOW_GROUPS = 4,
	TALLY_HIGH_SHIFT = 63,
	// A rule's key with these bits inverted counts where the shadow differs.
	TALLY_OF_DIFFERENCES = 0x5ad0,
};

struct tally {
	u64 counts[OP_GROUP][ACTION_COUNT];
};

// A use of a grant. Its subject is a rule's key, or for a fence a node's fence_paths.
struct use {
	u64 subject;
	u32 program;
	u32 operation;
};

// Keyed by device number, and deleted before that number can be reused.
struct filesystem {
	u32 id;
	// 1 when its directories can move without this kernel's knowing.
	u32 uncacheable;
};

// A fold counts the repeats of an event that is still in the ring. Its top half tells attempts apart.
enum fold {
	FOLD_REPEATS = (1U << 31) - 1,
	// The sensor has taken the count.
	FOLD_CLOSED = 1U << 31,
};

struct ledger {
	u64 id;
	// Nanoseconds since the epoch.
	u64 created;
	u64 policy_changes;
	// The running sensor. Its start, in the clock ticks of /proc/PID/stat, guards against a reused pid.
	u64 sensor_start;
	u32 sensor_pid;
	// The sensor's thread that may read what it needs in order to compile, or 0.
	u32 compiler_thread;
	u32 last_filesystem;
	u32 spare_word;
	// The one relaxation of an install that has no map of them. The sensor moves it to the map.
	u64 relaxed_until;
	u64 relaxed_rule;
	// When a sensor last showed that it is alive, and how long a container waits for one, in nanoseconds.
	u64 sensor_seen;
	u64 hold_limit;
	// The first piece of the name of the sensor's executable.
	u64 sensor_name;
	u64 holds_ended;
	u64 hold_time;
	u32 spare[6];
	u64 folds[FOLD_SLOTS];
};

// A process that waits at its exec, for the rules of the container with this cgroup.
struct hold {
	u64 cgroup;
	// Nanoseconds since boot.
	u64 since;
	// The process's own start, in the clock ticks of /proc/PID/stat.
	u64 started;
};

// What the sensor has said of a cgroup, and all beneath it.
enum admission {
	ADMISSION_REFUSED = 1,
	ADMISSION_OF_CONTAINER,
	// The policy in force can select none of the pod's containers.
	ADMISSION_OF_POD,
};

enum event_kind {
	EVENT_VIOLATION,
	EVENT_ACCESS,
	EVENT_WITHHELD,
	EVENT_DIFFERENCE,
};

enum reason {
	REASON_NONE,
	REASON_TRACED,
	REASON_SECCOMP_LISTENER,
	REASON_USER_NAMESPACE,
	REASON_SHARED_DIRECTORIES,
	REASON_VARIABLE,
	REASON_UNREADABLE,
	REASON_VERITY,
	REASON_OTHER_SCRIPT,
	REASON_NO_ROOM,
	REASON_UNDECIDED,
	REASON_RULE_BENEATH,
	REASON_OTHER_NAME,
	REASON_OTHER_CODE,
	REASON_REFUSED_PROGRAM,
	REASON_WAY_OUT,
	REASON_BROUGHT_IN,
	REASON_OTHER_FAMILY,
	REASON_RULES_CANNOT_HOLD,
	REASON_NOT_WAITED_FOR,
	REASON_NO_SENSOR,
	REASON_WAITED_TOO_LONG,
	REASON_CANNOT_WAIT,
	REASON_SAMPLED,
	REASON_OWN_CODE,
	REASON_CORE_DUMP,
	REASON_OTHER_LINK,
	REASON_TYPING,
};

// The texts that follow an event's header. A path is its components, each ending in a NUL.
enum section {
	SECTION_TARGET,
	SECTION_EXECUTABLE,
	SECTION_PARENT_EXECUTABLE,
	SECTION_CWD,
	SECTION_CGROUP,
	SECTION_ARGUMENTS,
	SECTION_TRACEPARENT,
	// Also the name of a target that is no file.
	SECTION_VARIABLE,
	// The end of a rename or a link that is not the target.
	SECTION_OTHER_END,
	// The executables of the grandparent and of those above it.
	SECTION_ANCESTORS,
	SECTION_COUNT = SECTION_ANCESTORS + 7,
};

// What exactly is being done to a file.
enum deed {
	DEED_NONE,
	DEED_OPEN,
	DEED_CREATE,
	DEED_DELETE,
	DEED_RENAME,
	DEED_LINK,
	DEED_SYMLINK,
	DEED_MKDIR,
	DEED_MKNOD,
	DEED_RMDIR,
	DEED_SETATTR,
	DEED_SETXATTR,
	DEED_REMOVEXATTR,
	DEED_SETACL,
	DEED_IOCTL,
	DEED_EXECUTE,
	DEED_MAP,
	DEED_MOUNT,
	DEED_UNMOUNT,
	// Its target is an abstract socket's name where it is no file.
	DEED_CONNECT,
	DEED_LOAD,
};

struct event {
	// Where the sections start. Fields may be added at the end of the header.
	u16 header_size;
	u8 kind;
	u8 operation;
	u8 action;
	u8 reason;
	// One bit for each section that lost its end.
	u16 cut;
	// Nanoseconds since boot.
	u64 time;
	// The rule, or for withheld grants the program's id.
	u64 subject;
	// One more than the slot that counts its repeats, or 0.
	u32 fold;
	u32 pid;
	u32 parent_pid;
	u32 uid;
	// Set when the target's path starts at this filesystem's root, not at the process's.
	u32 device;
	// A port, a pid, a capability, a family of sockets or a status of wait(2); the kernel's ATTR_ flags
	// for DEED_SETATTR; or 1 if the target of a rename or link is its new end.
	u32 number;
	u8 address[16];
	// The shortest header ends after the size of SECTION_VARIABLE.
	u16 sizes[SECTION_COUNT];
	u32 effective_uid;
	u32 login_uid;
	u8 deed;
	// Set if the policy was compiled without that device's filesystem. It may know another by the same
	// number.
	u8 is_device_new;
	// These are set only while the policy has runs.
	u32 memberships[MAX_MEMBERSHIPS];
};

struct handover_key {
	u64 thread;
	u64 install;
};
