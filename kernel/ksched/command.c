// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Taking a command from a CPU's line and carrying it out, on that CPU.
 *
 * A kick's interrupt handler or the watcher does all that cannot sleep. A wake
 * may then have to wait for two things in turn:
 *
 * 1. The CPU's deputy, a kernel thread, if the worker's affinity must change.
 * 2. The preempted worker's park or the end of its grace, whichever is first.
 *
 * The module starts no task by force. Linux runs the woken worker at once if
 * its class outranks what is running, and the daemon sees to that.
 */
#include <linux/cpumask.h>
#include <linux/smp.h>
#include <linux/smpboot.h>
#include <linux/uaccess.h>
#include <uapi/linux/sched/types.h>

#include "internal.h"

/* That of the daemon's loop: above the workers, and below the host's own threads. */
#define DEPUTY_PRIORITY 3

static DEFINE_PER_CPU(struct task_struct *, deputies);

static void complete_command(struct ksched_cpu *cpu, int error)
{
	WRITE_ONCE(cpu->line->error, -error);
	/* Pairs with the daemon's load, after which it may write the next. */
	smp_store_release(&cpu->line->done, cpu->generation);
}

static void finish_wake(struct ksched_cpu *cpu)
{
	struct ksched_worker *worker = cpu->waking;

	cpu->waking = NULL;
	cpu->awaits_park = 0;
	/* One that could not be pinned has an order all the same, and must see it. */
	ksched_rouse(worker);
	ksched_put_worker(worker);
	complete_command(cpu, cpu->error);
}

static void begin_grace(struct ksched_cpu *cpu)
{
	if (cpu->awaits_park && cpu->has_deputy)
		hrtimer_start(&cpu->grace, cpu->grace_us * NSEC_PER_USEC, KSCHED_TIMER_MODE);
	else
		finish_wake(cpu);
}

/* Returns whether the worker is what is running on this CPU. */
static bool preempt(struct ksched_cpu *cpu, u32 id)
{
	struct ksched_worker *worker = id ? ksched_get_worker(id) : NULL;
	bool is_running;

	cpu->holder = 0;
	cpu->leaver = id;
	/* If it has just been dismissed, the rest of the command still stands. */
	if (!worker)
		return false;
	ksched_interrupt(worker);
	is_running = worker->task == current;
	ksched_put_worker(worker);
	return is_running;
}

static void begin_wake(struct ksched_cpu *cpu, const struct ksched_line *command, bool has_leaver)
{
	struct ksched_worker *worker = ksched_get_worker(command->worker);

	if (!worker) {
		complete_command(cpu, -ESRCH);
		return;
	}
	cpu->waking = worker;
	cpu->holder = worker->id;
	cpu->grace_us = command->grace_us;
	cpu->awaits_park = has_leaver && command->grace_us ? command->preempt : 0;
	cpu->error = 0;
	if (READ_ONCE(worker->task->flags) & PF_EXITING)
		cpu->error = -ESRCH;
	else if (!cpu->has_deputy)
		cpu->error = -ENXIO;
	else if (ksched_assign(worker, command->ticket, cpu->id))
		WRITE_ONCE(cpu->awaits_pin, true);

	if (cpu->awaits_pin)
		wake_up_process(per_cpu(deputies, cpu->id));
	else
		begin_grace(cpu);
}

static void begin_command(struct ksched_cpu *cpu)
{
	struct ksched_line command;
	bool has_leaver;

	memcpy(&command, cpu->line, offsetof(struct ksched_line, done));
	/* Keeps the compiler from going back to the line for what has been checked. */
	barrier();
	if ((command.op != KSCHED_OP_WAKE && command.op != KSCHED_OP_IDLE) ||
	    !ksched_hint_is_usable(command.hint) ||
	    memchr_inv(command.reserved, 0, sizeof(command.reserved))) {
		complete_command(cpu, -EINVAL);
		return;
	}
	has_leaver = preempt(cpu, command.preempt);
	cpu->hint = command.hint;
	cpu->watch_us = command.watch_us;
	if (command.op == KSCHED_OP_WAKE) {
		ksched_watch(cpu, 0);
		begin_wake(cpu, &command, has_leaver);
	} else if (cpu->has_deputy) {
		ksched_watch(cpu, has_leaver ? 0 : command.watch_us);
		complete_command(cpu, 0);
	} else {
		complete_command(cpu, -ENXIO);
	}
}

/*
 * Takes up what is new in a line, with preemption off. The caller is on that
 * line's CPU, unless that was just seen offline.
 */
void ksched_obey(struct ksched_cpu *cpu)
{
	unsigned long flags;
	u32 generation;

	spin_lock_irqsave(&cpu->lock, flags);
	if (READ_ONCE(ksched_is_claimed)) {
		ksched_sample(cpu);
		/* Pairs with the daemon's store, which follows those of the command. */
		generation = smp_load_acquire(&cpu->line->generation);
		if (generation != cpu->generation && !cpu->waking) {
			WRITE_ONCE(cpu->generation, generation);
			begin_command(cpu);
		}
	}
	spin_unlock_irqrestore(&cpu->lock, flags);
}

static void on_kick(void *unused)
{
	ksched_obey(this_cpu_ptr(&ksched_cpus));
}

long ksched_kick(const struct ksched_kick __user *argument)
{
	struct ksched_kick kick;
	cpumask_var_t cpus;
	unsigned int id;
	int error = 0;

	if (copy_from_user(&kick, argument, sizeof(kick)))
		return -EFAULT;
	if (!zalloc_cpumask_var(&cpus, GFP_KERNEL))
		return -ENOMEM;
	if (copy_from_user(cpumask_bits(cpus), u64_to_user_ptr(kick.cpus),
			   min_t(u64, kick.size, cpumask_size()))) {
		error = -EFAULT;
		goto free;
	}
	cpumask_and(cpus, cpus, cpu_possible_mask);

	preempt_disable();
	/*
	 * No interrupt reaches an offline CPU, whose workers must not be left asleep.
	 * They come first, since one may come online meanwhile but none can go.
	 */
	for_each_cpu(id, cpus)
		if (!cpu_online(id))
			ksched_obey(per_cpu_ptr(&ksched_cpus, id));
	smp_call_function_many(cpus, on_kick, NULL, false);
	if (cpumask_test_cpu(smp_processor_id(), cpus))
		on_kick(NULL);
	preempt_enable();
free:
	free_cpumask_var(cpus);
	return error;
}

/* For a worker that is about to sleep on the calling CPU. */
void ksched_note_park(const struct ksched_worker *worker)
{
	struct ksched_cpu *cpu = get_cpu_ptr(&ksched_cpus);

	spin_lock_irq(&cpu->lock);
	if (worker->id == cpu->awaits_park) {
		cpu->awaits_park = 0;
		if (!cpu->awaits_pin) {
			hrtimer_try_to_cancel(&cpu->grace);
			finish_wake(cpu);
		}
	} else if (worker->id == cpu->holder && !cpu->waking) {
		cpu->holder = 0;
		cpu->leaver = 0;
		WRITE_ONCE(cpu->line->yielded, worker->id);
		/* Pairs with the daemon's load, which comes before that of the worker. */
		smp_store_release(&cpu->line->yields, ++cpu->yields);
		ksched_watch(cpu, cpu->watch_us);
	} else if (worker->id == cpu->leaver && !cpu->holder) {
		cpu->leaver = 0;
		ksched_watch(cpu, cpu->watch_us);
	}
	spin_unlock_irq(&cpu->lock);
	put_cpu_ptr(&ksched_cpus);
}

static enum hrtimer_restart end_grace(struct hrtimer *timer)
{
	struct ksched_cpu *cpu = container_of(timer, struct ksched_cpu, grace);

	spin_lock(&cpu->lock);
	if (cpu->waking && !cpu->awaits_pin)
		finish_wake(cpu);
	spin_unlock(&cpu->lock);
	return HRTIMER_NORESTART;
}

static int deputy_has_work(unsigned int id)
{
	return READ_ONCE(per_cpu(ksched_cpus, id).awaits_pin);
}

static void deputy_work(unsigned int id)
{
	struct ksched_cpu *cpu = per_cpu_ptr(&ksched_cpus, id);
	/* While a wake awaits the deputy, nothing else changes or ends it. */
	int error = ksched_pin(cpu->waking, id);

	spin_lock_irq(&cpu->lock);
	WRITE_ONCE(cpu->awaits_pin, false);
	cpu->error = error;
	begin_grace(cpu);
	spin_unlock_irq(&cpu->lock);
}

static void set_has_deputy(unsigned int id, bool has_deputy)
{
	struct ksched_cpu *cpu = per_cpu_ptr(&ksched_cpus, id);

	spin_lock_irq(&cpu->lock);
	cpu->has_deputy = has_deputy;
	spin_unlock_irq(&cpu->lock);
}

static void deputy_returns(unsigned int id)
{
	set_has_deputy(id, true);
}

static void deputy_starts(unsigned int id)
{
	struct sched_attr attr = {
		.size = sizeof(attr),
		.sched_policy = SCHED_FIFO,
		.sched_priority = DEPUTY_PRIORITY,
	};

	sched_setattr_nocheck(current, &attr);
	deputy_returns(id);
}

/* For when its CPU goes offline. */
static void deputy_leaves(unsigned int id)
{
	set_has_deputy(id, false);
	if (deputy_has_work(id))
		deputy_work(id);
}

static struct smp_hotplug_thread deputy_threads = {
	.store = &deputies,
	.thread_should_run = deputy_has_work,
	.thread_fn = deputy_work,
	.setup = deputy_starts,
	.park = deputy_leaves,
	.unpark = deputy_returns,
	.thread_comm = "ksched/%u",
};

int ksched_commands_init(void)
{
	unsigned int id;

	for_each_possible_cpu(id)
		ksched_init_timer(&per_cpu(ksched_cpus, id).grace, end_grace);
	return smpboot_register_percpu_thread(&deputy_threads);
}

/* No command can begin any more, but one may still be under way. */
void ksched_commands_exit(void)
{
	unsigned int id;

	smpboot_unregister_percpu_thread(&deputy_threads);
	for_each_possible_cpu(id) {
		struct ksched_cpu *cpu = per_cpu_ptr(&ksched_cpus, id);

		hrtimer_cancel(&cpu->grace);
		if (cpu->waking)
			ksched_put_worker(cpu->waking);
	}
}
