/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * KSCHED: the scheduling operations of sections 5.3 and 6 of the Caladan paper.
 *
 * The lines are writable by user space, so nothing is ever read back from
 * them: a command is copied once and the copy is checked, and all state is here.
 *
 * Locks, outermost first: the claim's mutex, a worker's mutex, a CPU's lock, a
 * worker's lock.
 */
#ifndef KSCHED_INTERNAL_H
#define KSCHED_INTERNAL_H

#include <linux/hrtimer.h>
#include <linux/mutex.h>
#include <linux/percpu.h>
#include <linux/refcount.h>
#include <linux/sched.h>
#include <linux/spinlock.h>
#include <linux/version.h>

#include "cotenant_ksched.h"

#if !defined(CONFIG_X86_64) || !defined(CONFIG_SMP) || !defined(CONFIG_PERF_EVENTS)
#error "KSCHED needs an x86-64 kernel with SMP and perf events"
#endif
#ifdef CONFIG_PREEMPT_RT
#error "KSCHED sends signals from an interrupt handler, which PREEMPT_RT forbids"
#endif

struct perf_event;

/* A thread that the daemon has enrolled. */
struct ksched_worker {
	struct task_struct *task;
	u32 id;
	/* Whoever clears it has to wake the task. */
	int parked;
	bool dismissed;
	/* Held while its affinity changes. */
	struct mutex moving;
	/* Guards the next three. */
	spinlock_t lock;
	u32 ticket;
	/* Where the highest ticket wants it, or -1. */
	int cpu;
	/* The commands that may yet change its affinity. */
	unsigned int movers;
	struct hlist_node by_task;
	refcount_t users;
	struct rcu_head rcu;
};

struct ksched_cpu {
	/* Guards all that follows, and the module's half of the line. */
	spinlock_t lock;
	unsigned int id;
	struct ksched_line *line;
	u32 generation;
	u32 sample;
	u32 yields;

	/* The worker of the wake that is under way, and what that waits for. */
	struct ksched_worker *waking;
	bool awaits_pin;
	u32 awaits_park;
	int error;
	u8 grace_us;
	struct hrtimer grace;
	/* Whether the deputy is there to pin it. */
	bool has_deputy;

	/* The worker that was last woken here, and the one last preempted. */
	u32 holder;
	u32 leaver;
	u8 hint;
	u16 watch_us;
	ktime_t watch_until;
	bool may_nap;
	struct hrtimer lap;

	unsigned int event_count;
	struct perf_event *events[KSCHED_MAX_EVENTS];
};

DECLARE_PER_CPU(struct ksched_cpu, ksched_cpus);
/* Whether commands are obeyed. */
extern bool ksched_is_claimed;

/* Timers are pinned, and run out in the interrupt. */
#define KSCHED_TIMER_MODE	HRTIMER_MODE_REL_PINNED_HARD

static inline void ksched_init_timer(struct hrtimer *timer,
				     enum hrtimer_restart (*function)(struct hrtimer *))
{
#if KERNEL_VERSION(6, 13, 0) <= LINUX_VERSION_CODE
	hrtimer_setup(timer, function, CLOCK_MONOTONIC, KSCHED_TIMER_MODE);
#else
	hrtimer_init(timer, CLOCK_MONOTONIC, KSCHED_TIMER_MODE);
	timer->function = function;
#endif
}

/* command.c */
int ksched_commands_init(void);
void ksched_commands_exit(void);
long ksched_kick(const struct ksched_kick __user *argument);
void ksched_obey(struct ksched_cpu *cpu);
void ksched_note_park(const struct ksched_worker *worker);

static inline bool ksched_has_news(const struct ksched_cpu *cpu)
{
	return READ_ONCE(cpu->line->generation) != READ_ONCE(cpu->generation) ||
	       READ_ONCE(cpu->line->sample) != READ_ONCE(cpu->sample);
}

/* counter.c */
long ksched_count(const struct ksched_event __user *argument);
void ksched_uncount(void);
void ksched_sample(struct ksched_cpu *cpu);

/* watch.c */
extern bool ksched_mwait;
int ksched_watch_init(void);
void ksched_watch_exit(void);
bool ksched_hint_is_usable(u8 hint);
void ksched_watch(struct ksched_cpu *cpu, u16 micros);

/* worker.c */
long ksched_enrol(unsigned long tid);
long ksched_dismiss(unsigned long id);
void ksched_dismiss_all(void);
long ksched_recall(const struct ksched_recall __user *argument);
long ksched_park(const struct ksched_park __user *argument);
struct ksched_worker *ksched_get_worker(u32 id);
void ksched_put_worker(struct ksched_worker *worker);
void ksched_interrupt(struct ksched_worker *worker);
void ksched_rouse(struct ksched_worker *worker);
bool ksched_assign(struct ksched_worker *worker, u32 ticket, int cpu);
int ksched_pin(struct ksched_worker *worker, int cpu);

#endif /* KSCHED_INTERNAL_H */
