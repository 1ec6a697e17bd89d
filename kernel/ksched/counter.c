// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Sampling a CPU's performance counters, on that CPU.
 *
 * The events are perf's, so the module shares the PMU with its other users. They
 * are pinned: a count that took turns could not be scaled over microseconds.
 */
#include <linux/nospec.h>
#include <linux/perf_event.h>
#include <linux/uaccess.h>
#include <asm/msr.h>
#include <asm/tsc.h>

#include "internal.h"

/* Under the claim's mutex. */
long ksched_count(const struct ksched_event __user *argument)
{
	struct perf_event_attr attr = { .size = sizeof(attr), .pinned = 1 };
	struct ksched_event wanted;
	struct perf_event *event;
	struct ksched_cpu *cpu;

	if (copy_from_user(&wanted, argument, sizeof(wanted)))
		return -EFAULT;
	if (wanted.cpu >= nr_cpu_ids || !cpu_possible(wanted.cpu))
		return -EINVAL;
	if (wanted.type == PERF_TYPE_BREAKPOINT || wanted.type == PERF_TYPE_TRACEPOINT)
		return -EINVAL;
	cpu = per_cpu_ptr(&ksched_cpus, array_index_nospec(wanted.cpu, nr_cpu_ids));
	if (cpu->event_count == KSCHED_MAX_EVENTS)
		return -ENOSPC;
	attr.type = wanted.type;
	attr.config = wanted.config;
	event = perf_event_create_kernel_counter(&attr, cpu->id, NULL, NULL, NULL);
	if (IS_ERR(event))
		return PTR_ERR(event);
	/* The PMU is full, or it counts for a whole package and has chosen another CPU. */
	if (READ_ONCE(event->oncpu) != cpu->id) {
		perf_event_release_kernel(event);
		return -EBUSY;
	}
	spin_lock_irq(&cpu->lock);
	cpu->events[cpu->event_count++] = event;
	spin_unlock_irq(&cpu->lock);
	return 0;
}

/* Under the claim's mutex. */
void ksched_uncount(void)
{
	unsigned int id, count;

	for_each_possible_cpu(id) {
		struct ksched_cpu *cpu = per_cpu_ptr(&ksched_cpus, id);

		spin_lock_irq(&cpu->lock);
		count = cpu->event_count;
		cpu->event_count = 0;
		spin_unlock_irq(&cpu->lock);
		while (count--)
			perf_event_release_kernel(cpu->events[count]);
	}
}

/*
 * Reads as perf_event_read_local() does, which modules cannot call. With
 * interrupts off, an event that is on this CPU stays there.
 */
static int read_events(const struct ksched_cpu *cpu, u64 *sum)
{
	unsigned int i;

	for (i = 0; i < cpu->event_count; i++) {
		struct perf_event *event = cpu->events[i];

		if (READ_ONCE(event->oncpu) != smp_processor_id())
			return -ENODATA;
		event->pmu->read(event);
		*sum += local64_read(&event->count);
	}
	return cpu->event_count ? 0 : -ENODATA;
}

/* Answers the line's request for a sample, if it has one. The caller holds the lock. */
void ksched_sample(struct ksched_cpu *cpu)
{
	struct ksched_line *line = cpu->line;
	u32 request = READ_ONCE(line->sample);
	u64 sum = 0;
	int error;

	if (request == cpu->sample)
		return;
	WRITE_ONCE(cpu->sample, request);
	error = read_events(cpu, &sum);
	WRITE_ONCE(line->tsc, rdtsc_ordered());
	WRITE_ONCE(line->count, sum);
	WRITE_ONCE(line->sample_error, -error);
	/* Pairs with the daemon's load, which comes before those of the results. */
	smp_store_release(&line->sampled, request);
}
