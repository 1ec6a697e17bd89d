// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * An idle CPU's watch on its line, so that a command needs no interrupt.
 *
 * A module cannot replace the idle loop, and many machines have no cpuidle
 * driver to hook. So the watcher is a kernel thread in SCHED_IDLE.
 *
 * While the line says that it is watched no kick comes, so the watcher must not
 * lose its CPU then. It therefore watches in short laps with preemption off. A
 * lap ends as soon as Linux has any other task for the CPU, and between laps
 * the watcher goes through the scheduler, which is a quiescent state for RCU.
 */
#include <linux/cpu.h>
#include <linux/module.h>
#include <linux/sched/stat.h>
#include <linux/smpboot.h>
#include <uapi/linux/sched/types.h>
#include <asm/mwait.h>
#include <asm/nospec-branch.h>
#include <asm/processor.h>

#include "internal.h"

/*
 * The longest that RCU waits for a lap. So does a task of the idle class under
 * mwait, as Linux sends no interrupt to wake one that would not preempt.
 */
#define LAP_NS		(250 * NSEC_PER_USEC)
#define MWAIT_LEAF	5

bool ksched_mwait = true;
module_param_named(mwait, ksched_mwait, bool, 0444);
MODULE_PARM_DESC(mwait, "Idle in monitor/mwait where the processor can; else poll (default: Y)");

/* Four bits for each C-state from C0 on: how many sub-states it has. */
static u32 substates;

static DEFINE_PER_CPU(struct task_struct *, watchers);

bool ksched_hint_is_usable(u8 hint)
{
	unsigned int state = MWAIT_HINT2CSTATE(hint) + 1;

	if (!ksched_mwait || !hint)
		return true;
	/* Below C1, the timer that ends a lap or the time-stamp counter may stop. */
	if (state > 1 && !(boot_cpu_has(X86_FEATURE_ARAT) && boot_cpu_has(X86_FEATURE_NONSTOP_TSC)))
		return false;
	return state < 8 &&
	       MWAIT_HINT2SUBSTATE(hint) < (substates >> state * 4 & MWAIT_SUBSTATE_MASK);
}

/* Has the CPU watch for so long from now. The caller holds its lock. */
void ksched_watch(struct ksched_cpu *cpu, u16 micros)
{
	bool begins = micros && cpu->has_deputy;

	WRITE_ONCE(cpu->watch_until, begins ? ktime_add_us(ktime_get(), micros) : 0);
	cpu->may_nap = true;
	if (begins)
		wake_up_process(per_cpu(watchers, cpu->id));
}

static bool is_wanted(const struct ksched_cpu *cpu)
{
	return ksched_has_news(cpu) || need_resched() || !single_task_running();
}

/*
 * Returns false if the lap is over. As in Linux's own idle loop, an interrupt
 * that comes after the check ends the wait.
 */
static bool mwait_once(struct ksched_cpu *cpu)
{
	raw_local_irq_disable();
#ifdef X86_FEATURE_VERW_CLEAR
	/* Before this was separate, __sti_mwait() did it. */
	x86_idle_clear_cpu_buffers();
#endif
	__monitor(cpu->line, 0, 0);
	if (is_wanted(cpu) || !hrtimer_is_queued(&cpu->lap)) {
		raw_local_irq_enable();
		return false;
	}
	__sti_mwait(READ_ONCE(cpu->hint), 0);
	return true;
}

static bool poll_once(const struct ksched_cpu *cpu)
{
	cpu_relax();
	return !is_wanted(cpu);
}

/* The interrupt is all that is wanted. */
static enum hrtimer_restart end_lap(struct hrtimer *timer)
{
	return HRTIMER_NORESTART;
}

static void watch_one_lap(struct ksched_cpu *cpu)
{
	bool goes_on;
	ktime_t end;

	preempt_disable();
	end = ktime_add_ns(ktime_get(), LAP_NS);
	if (ksched_mwait)
		hrtimer_start(&cpu->lap, LAP_NS, KSCHED_TIMER_MODE);
	WRITE_ONCE(cpu->line->watching, 1);
	/* An emulated mwait may let no interrupt in, so the clock is read as well. */
	do {
		goes_on = ksched_mwait ? mwait_once(cpu) : poll_once(cpu);
	} while (goes_on && ktime_get() < end);
	/*
	 * Pairs with the daemon's barrier between its command and its look at this
	 * flag: either it kicks, or the command is seen below.
	 */
	smp_store_mb(cpu->line->watching, 0);
	ksched_obey(cpu);
	if (ksched_mwait)
		hrtimer_cancel(&cpu->lap);
	preempt_enable();
}

static int watcher_has_work(unsigned int id)
{
	return READ_ONCE(ksched_is_claimed) &&
	       ktime_get() < READ_ONCE(per_cpu(ksched_cpus, id).watch_until);
}

/*
 * Ends the watch, as another task wants the CPU and waiting behind that would
 * count as load. But from Linux 6.12 on, the worker that has just parked may
 * still be counted, so the first time it only naps.
 */
static void give_way(struct ksched_cpu *cpu)
{
	ktime_t nap = LAP_NS;
	bool naps;

	spin_lock_irq(&cpu->lock);
	naps = cpu->may_nap;
	cpu->may_nap = false;
	if (!naps)
		WRITE_ONCE(cpu->watch_until, 0);
	spin_unlock_irq(&cpu->lock);
	if (naps) {
		set_current_state(TASK_INTERRUPTIBLE);
		schedule_hrtimeout(&nap, HRTIMER_MODE_REL);
	}
}

static void watcher_work(unsigned int id)
{
	struct ksched_cpu *cpu = per_cpu_ptr(&ksched_cpus, id);

	if (single_task_running())
		watch_one_lap(cpu);
	if (!watcher_has_work(id))
		return;
	if (single_task_running())
		schedule();
	else
		give_way(cpu);
}

static void watcher_starts(unsigned int id)
{
	struct sched_attr attr = { .size = sizeof(attr), .sched_policy = SCHED_IDLE };

	sched_setattr_nocheck(current, &attr);
}

static struct smp_hotplug_thread watcher_threads = {
	.store = &watchers,
	.thread_should_run = watcher_has_work,
	.thread_fn = watcher_work,
	.setup = watcher_starts,
	.thread_comm = "ksched-idle/%u",
};

int ksched_watch_init(void)
{
	unsigned int id;

	/*
	 * With either erratum, a store to the line might not end the wait. Xen's
	 * dom0 claims the feature for ACPI's sake, and cannot use it.
	 */
	ksched_mwait = ksched_mwait && boot_cpu_has(X86_FEATURE_MWAIT) &&
		       !boot_cpu_has_bug(X86_BUG_MONITOR) &&
		       !boot_cpu_has_bug(X86_BUG_CLFLUSH_MONITOR) &&
		       !cpu_feature_enabled(X86_FEATURE_XENPV) &&
		       boot_option_idle_override == IDLE_NO_OVERRIDE;
	if (ksched_mwait)
		substates = cpuid_edx(MWAIT_LEAF);
	for_each_possible_cpu(id)
		ksched_init_timer(&per_cpu(ksched_cpus, id).lap, end_lap);
	return smpboot_register_percpu_thread(&watcher_threads);
}

void ksched_watch_exit(void)
{
	unsigned int id;

	/* Each has to run to end, which in its own class might take long. */
	cpus_read_lock();
	for_each_online_cpu(id)
		sched_set_fifo_low(per_cpu(watchers, id));
	cpus_read_unlock();
	smpboot_unregister_percpu_thread(&watcher_threads);
}
