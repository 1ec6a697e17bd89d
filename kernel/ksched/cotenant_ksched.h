/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * What user space sees of KSCHED. crates/host/src/ksched mirrors it.
 *
 * The daemon opens the device, claims it, and maps one line for each CPU id.
 * To give a command it waits until done equals generation, fills in the line,
 * stores the next generation with release order, and issues a full barrier.
 * Unless watching is set by then, it has to kick that CPU.
 */
#ifndef _UAPI_COTENANT_KSCHED_H
#define _UAPI_COTENANT_KSCHED_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define KSCHED_VERSION		1

/* Pin a worker to this CPU, and wake it. */
#define KSCHED_OP_WAKE		1
/* Leave this CPU idle. */
#define KSCHED_OP_IDLE		2

/* How many events a CPU's sample can be the sum of. */
#define KSCHED_MAX_EVENTS	4

/**
 * struct ksched_line - one CPU's commands and their results
 * @generation: changes with each new command
 * @op: a KSCHED_OP_ value
 * @hint: the mwait state in which to watch, as in EAX. 0 is C1
 * @watch_us: for how long to watch the line when the CPU falls idle
 * @preempt: the worker to signal first, or 0
 * @worker: the worker to wake
 * @ticket: rises with each wake of that worker. A late command does not undo
 *	the pinning of one with a higher ticket, but still wakes it
 * @sample: changes to ask for a sample. That goes beside any other command
 * @grace_us: how long a wake waits for @preempt to park, if that is running
 * @reserved: must be 0
 * @done: the generation of the last command that is complete
 * @sampled: the value of @sample that was last answered
 * @yields: how many woken workers have parked with no command to preempt them
 * @yielded: the last of those
 * @error: 0, or the errno of the command in @done
 * @sample_error: 0, or the errno of the sample
 * @watching: 1 while the CPU needs no kick
 * @unused: padding
 * @count: the sum of the CPU's events
 * @tsc: the time-stamp counter just after they were read
 *
 * The daemon writes the fields up to @reserved, and the module the others.
 */
struct ksched_line {
	__u32 generation;
	__u8 op;
	__u8 hint;
	__u16 watch_us;
	__u32 preempt;
	__u32 worker;
	__u32 ticket;
	__u32 sample;
	__u8 grace_us;
	__u8 reserved[3];

	__u32 done;
	__u32 sampled;
	__u32 yields;
	__u32 yielded;
	__u8 error;
	__u8 sample_error;
	__u8 watching;
	__u8 unused;
	__u64 count;
	__u64 tsc;
};

/* Idle CPUs use monitor and mwait. Otherwise they poll, and hints are ignored. */
#define KSCHED_INFO_MWAIT	1
/* A daemon has claimed the module. */
#define KSCHED_INFO_CLAIMED	2

struct ksched_info {
	__u32 version;
	__u32 lines;
	__u32 flags;
	__u32 tsc_khz;
};

/* A bitmap of CPUs, as for sched_setaffinity(). */
struct ksched_kick {
	__u64 cpus;
	__u64 size;
};

struct ksched_recall {
	__u32 worker;
	__u32 ticket;
};

/* A core's event, as for perf_event_open(). */
struct ksched_event {
	__u32 cpu;
	__u32 type;
	__u64 config;
};

struct ksched_park {
	__u64 word;
	__u64 value;
};

#define KSCHED_IOCTL		0xC7

/* On the device, which only CAP_SYS_ADMIN opens. */
#define KSCHED_INFO		_IOR(KSCHED_IOCTL, 0, struct ksched_info)
/*
 * Becomes the one daemon. Returns a descriptor on which nothing but
 * KSCHED_PARK works, to hand to tasks. The claim ends when the calling process
 * closes any descriptor of this open file, or exits.
 */
#define KSCHED_CLAIM		_IO(KSCHED_IOCTL, 1)

/* Only after a claim. */
#define KSCHED_KICK		_IOW(KSCHED_IOCTL, 2, struct ksched_kick)
/* The argument is a thread id. Returns its number as a worker, which is not 0. */
#define KSCHED_ENROL		_IO(KSCHED_IOCTL, 3)
/* The argument is that number. Releases the worker, and never touches it again. */
#define KSCHED_DISMISS		_IO(KSCHED_IOCTL, 4)
/* Once this returns, no command with a lower ticket moves the worker. */
#define KSCHED_RECALL		_IOW(KSCHED_IOCTL, 5, struct ksched_recall)
/* Adds an event to a CPU's samples. */
#define KSCHED_COUNT		_IOW(KSCHED_IOCTL, 6, struct ksched_event)
/* Drops the events of all CPUs. */
#define KSCHED_UNCOUNT		_IO(KSCHED_IOCTL, 7)

/*
 * Parks the calling worker while the 32 bits at word hold value, as a futex
 * does, until a command wakes it or a signal comes. It may return for no reason.
 * Fails with ESHUTDOWN if the caller is not enrolled, or no longer.
 */
#define KSCHED_PARK		_IOW(KSCHED_IOCTL, 8, struct ksched_park)

#endif /* _UAPI_COTENANT_KSCHED_H */
