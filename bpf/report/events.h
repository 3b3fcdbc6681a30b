// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Putting an event in the ring, unless it can be folded into one that is there or must give way to others.
#pragma once

#include "report/sections.h"
#include "judge/rules.h"

// One source, which is a process and a rule, gets a burst of events and then a steady rate.
#define SOURCE_INTERVAL 10000000ULL
#define SOURCE_BURST 200
// In the ring's last eighth, a program run by one user gets an event a second for each rule.
#define PROGRAM_INTERVAL 1000000000ULL

#define ADMITTED REASON_ROOM

static __always_inline u64 secret(void)
{
	return ledger.id | 1;
}

static __always_inline u64 source_of(u64 subject)
{
	u64 leader = leader_of(bpf_get_current_task());

	return mix(mix(subject, leader, secret()), LOAD(task_struct, leader, start_boottime), secret());
}

// Each attempt has two slots, so that it still folds while the sensor holds one of them closed.
static __always_inline u64 *fold_slot(u64 attempt, u32 way)
{
	return &ledger.folds[below(attempt ^ way, FOLD_SLOTS)];
}

static __always_inline u64 fresh_fold(u64 attempt)
{
	return (attempt | 1ULL << 32) >> 32 << 32;
}

__noinline bool fold_into_earlier(u64 attempt)
{
	for (int i = 0; i < 8; i++) {
		u64 *slot = fold_slot(attempt, i & 1);
		u64 fold = READ_ONCE(*slot);

		// A closed fold, or another attempt's, is out of this range.
		if (fold - fresh_fold(attempt) < FOLD_REPEATS &&
		    __sync_val_compare_and_swap(slot, fold, fold + 1) == fold)
			return true;
	}
	return false;
}

static __always_inline u32 open_fold(u64 attempt)
{
	for (int way = 0; way < 2; way++)
		if (!__sync_val_compare_and_swap(fold_slot(attempt, way), 0, fresh_fold(attempt)))
			return (attempt ^ way) % FOLD_SLOTS + 1;
	return 0;
}

// Whether a source that has had events may have another, which is then charged to it.
static __always_inline bool is_within_rate(u64 *due, u64 now)
{
	u64 next = (*due > now ? *due : now) + SOURCE_INTERVAL;

	if (next > now + SOURCE_BURST * SOURCE_INTERVAL)
		return false;
	*due = next;
	return true;
}

// Any user can cause these, so they have only the ring's first eighth, and all of a user's violations are one
// source.
__noinline u32 admit_from_run(u32 outcome)
{
	u64 source = mix(0, uid_of(bpf_get_current_task()), secret()), now = bpf_ktime_get_ns(), *due;
	bool has_room = bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) <= RING_BYTES / 8;

	if (outcome < OUTCOME_AUDITED)
		return has_room ? ADMITTED : OMITTED_OF_RUN;
	if (!(due = bpf_map_lookup_elem(&sources, &source)))
		bpf_map_update_elem(&sources, &source, &now, BPF_NOEXIST);
	return has_room && (!due || is_within_rate(due, now)) ? ADMITTED : OMITTED_RATE_LIMIT;
}

// Returns ADMITTED or an enum omission. The fuller the ring, the more it is kept for news.
__noinline u32 admit(u64 subject, u32 outcome)
{
	u64 used = bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA), now = bpf_ktime_get_ns();
	u64 source = source_of(subject), task = bpf_get_current_task(), *due, next;

	if (outcome < OUTCOME_AUDITED && used > RING_BYTES / 4)
		return OMITTED_RING_FULL;
	if (outcome == OUTCOME_ACCESSED)
		return ADMITTED;
	due = bpf_map_lookup_elem(&sources, &source);
	if (due) {
		if (!is_within_rate(due, now))
			return OMITTED_RATE_LIMIT;
		return used > RING_BYTES / 4 * 3 ? OMITTED_RING_FULL : ADMITTED;
	}
	next = now + SOURCE_INTERVAL;
	bpf_map_update_elem(&sources, &source, &next, BPF_NOEXIST);
	if (used <= RING_BYTES / 8 * 7)
		return ADMITTED;

	// A flood of short-lived processes, each with a first violation.
	source =
		mix(mix(subject, PEEK(file, executable_of(task), f_inode), secret()), uid_of(task), secret());
	due = bpf_map_lookup_elem(&sources, &source);
	if (due && *due > now)
		return OMITTED_RING_FULL;
	next = now + PROGRAM_INTERVAL;
	bpf_map_update_elem(&sources, &source, &next, BPF_ANY);
	return ADMITTED;
}

__noinline int describe(struct event *event, const struct writer *writer, u64 packed, u64 subject)
{
	union verdict verdict = {packed};
	u64 task = bpf_get_current_task();
	struct process *process;

	if (!event || !writer)
		return 0;
	*event = (struct event){
		.header_size = sizeof(*event),
		.kind = verdict.outcome >= OUTCOME_AUDITED    ? EVENT_VIOLATION
			: verdict.outcome == OUTCOME_ACCESSED ? EVENT_ACCESS
			: verdict.outcome == OUTCOME_DIFFERS  ? EVENT_DIFFERENCE
							      : EVENT_WITHHELD,
		.operation = verdict.operation,
		.action = verdict.action,
		.reason = verdict.reason,
		.subject = subject,
		.deed = hook_deed,
	};
	event->time = bpf_ktime_get_boot_ns();
	event->pid = bpf_get_current_pid_tgid() >> 32;
	event->parent_pid = LOAD(task_struct, LOAD(task_struct, task, real_parent), tgid);
	event->uid = uid_of(task);
	event->effective_uid = LOAD(cred, LOAD(task_struct, task, real_cred), euid.val);
	event->login_uid = login_uid_of(task);
	if (has_trait(TRAIT_RUNS) && (process = process_of(task)))
		__builtin_memcpy(event->memberships, process->memberships, sizeof(event->memberships));
	if (!writer->has_path && !may_have_name()) {
		__builtin_memcpy(event->address, &writer->target, sizeof(event->address));
		event->number = writer->target.detail;
	} else if (writer->has_path && !writer->target.context) {
		event->device = device_of(writer->target.object);
		event->is_device_new = !bpf_map_lookup_elem(&filesystems, &(u32){event->device});
		event->number =
			has_two_ends() ? writer->target.detail & TARGET_IS_NEW_END : writer->target.detail;
	}
	for (int i = 0; i < SECTION_COUNT; i++) {
		u32 size = section_size(i, writer->lengths[i]);

		event->sizes[i] = size;
		// Arithmetic, because a branch here would double the verifier's paths each round.
		event->cut |= ((u64)size - writer->lengths[i]) >> 63 << i;
	}
	return 0;
}

// Returns whether the event is in the ring.
__noinline bool emit(struct writer *writer, u64 verdict, u64 subject, u64 attempt)
{
	struct bpf_dynptr room;
	struct pass pass = {.writer = writer, .room = &room};
	struct event *event;

	if (!writer)
		return false;
	start_pass(writer, true);
	bpf_loop(MAX_ROUNDS, measure_step, &pass, 0);
	// Every copy asks for COPY_BYTES of room, the last one too.
	if (bpf_ringbuf_reserve_dynptr(&events, writer->start + COPY_BYTES, 0, &room) ||
	    !(event = bpf_dynptr_data(&room, 0, sizeof(*event)))) {
		bpf_ringbuf_discard_dynptr(&room, 0);
		return false;
	}
	describe(event, writer, verdict, subject);
	// Only now is it certain that an event will carry the fold's count.
	event->fold = open_fold(attempt);
	start_pass(writer, false);
	bpf_loop(MAX_ROUNDS, write_step, &pass, 0);
	bpf_ringbuf_submit_dynptr(&room, 0);
	return true;
}
