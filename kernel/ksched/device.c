// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The device, the daemon's claim on it, and the module's own life.
 *
 * Every open file and every mapping holds the module, so it can be unloaded
 * only when no claim is left and no thread is parked in it.
 */
#include <linux/anon_inodes.h>
#include <linux/capability.h>
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>
#include <asm/tsc.h>

#include "internal.h"

static_assert(sizeof(struct ksched_line) == 64);

DEFINE_PER_CPU(struct ksched_cpu, ksched_cpus);
bool ksched_is_claimed;

static struct ksched_line *lines;

/* Guards the claim, and makes its holder's slower calls take turns. */
static DEFINE_MUTEX(claim_mutex);
/* The file that claimed. It bars others for as long as it could map the lines. */
static struct file *claimant;
/* The descriptor table of the process that did. It is only compared. */
static fl_owner_t claimant_files;

static long park_ioctl(struct file *file, unsigned int request, unsigned long argument)
{
	return request == KSCHED_PARK ? ksched_park((void __user *)argument) : -ENOTTY;
}

static const struct file_operations park_operations = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = park_ioctl,
};

/* Forgets what the last daemon left. A wake of its that is under way still ends. */
static void reset_line(struct ksched_cpu *cpu)
{
	spin_lock_irq(&cpu->lock);
	*cpu->line = (struct ksched_line){
		.generation = cpu->generation,
		.done = cpu->generation - !!cpu->waking,
		.sample = cpu->sample,
		.sampled = cpu->sample,
		.yields = cpu->yields,
	};
	WRITE_ONCE(cpu->watch_until, 0);
	spin_unlock_irq(&cpu->lock);
}

static long claim(struct file *file)
{
	unsigned int id;
	int fd;

	if (claimant)
		return -EBUSY;
	/* The file may have been inherited. */
	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	fd = anon_inode_getfd("[ksched-park]", &park_operations, NULL, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return fd;
	for_each_possible_cpu(id)
		reset_line(per_cpu_ptr(&ksched_cpus, id));
	claimant_files = current->files;
	WRITE_ONCE(claimant, file);
	WRITE_ONCE(ksched_is_claimed, true);
	return fd;
}

static void end_claim(void)
{
	if (!ksched_is_claimed)
		return;
	WRITE_ONCE(ksched_is_claimed, false);
	ksched_dismiss_all();
	ksched_uncount();
}

/* A child that inherits the file is not the daemon. */
static bool is_daemon(const struct file *file)
{
	return file == READ_ONCE(claimant) && READ_ONCE(ksched_is_claimed) &&
	       current->files == READ_ONCE(claimant_files);
}

static long describe(struct ksched_info __user *argument)
{
	struct ksched_info info = {
		.version = KSCHED_VERSION,
		.lines = nr_cpu_ids,
		.flags = (ksched_mwait ? KSCHED_INFO_MWAIT : 0) |
			 (READ_ONCE(claimant) ? KSCHED_INFO_CLAIMED : 0),
		.tsc_khz = tsc_khz,
	};

	return copy_to_user(argument, &info, sizeof(info)) ? -EFAULT : 0;
}

static long slow_ioctl(struct file *file, unsigned int request, unsigned long argument)
{
	if (request == KSCHED_CLAIM)
		return claim(file);
	if (!is_daemon(file))
		return -EPERM;
	switch (request) {
	case KSCHED_ENROL:
		return ksched_enrol(argument);
	case KSCHED_DISMISS:
		return ksched_dismiss(argument);
	case KSCHED_COUNT:
		return ksched_count((void __user *)argument);
	case KSCHED_UNCOUNT:
		ksched_uncount();
		return 0;
	default:
		return -ENOTTY;
	}
}

static long device_ioctl(struct file *file, unsigned int request, unsigned long argument)
{
	long result;

	switch (request) {
	case KSCHED_INFO:
		return describe((void __user *)argument);
	/* The daemon's loop makes these, and must not wait for its other threads. */
	case KSCHED_KICK:
		return is_daemon(file) ? ksched_kick((void __user *)argument) : -EPERM;
	case KSCHED_RECALL:
		return is_daemon(file) ? ksched_recall((void __user *)argument) : -EPERM;
	}
	mutex_lock(&claim_mutex);
	result = slow_ioctl(file, request, argument);
	mutex_unlock(&claim_mutex);
	return result;
}

/* The claim's mutex is held across faults, so it cannot be taken here. */
static int device_mmap(struct file *file, struct vm_area_struct *vma)
{
	if (!is_daemon(file))
		return -EPERM;
	if (!(vma->vm_flags & VM_SHARED))
		return -EINVAL;
#if KERNEL_VERSION(6, 3, 0) <= LINUX_VERSION_CODE
	vm_flags_set(vma, VM_DONTCOPY);
#else
	vma->vm_flags |= VM_DONTCOPY;
#endif
	return remap_vmalloc_range(vma, lines, vma->vm_pgoff);
}

static int device_open(struct inode *inode, struct file *file)
{
	return capable(CAP_SYS_ADMIN) ? nonseekable_open(inode, file) : -EPERM;
}

/*
 * An exiting process flushes all of its files before it releases any. So a dead
 * daemon's commands have stopped by the time that its guardian's pipe ends, and
 * cannot undo what that restores.
 */
static int device_flush(struct file *file, fl_owner_t files)
{
	mutex_lock(&claim_mutex);
	if (file == claimant && files == claimant_files)
		end_claim();
	mutex_unlock(&claim_mutex);
	return 0;
}

static int device_release(struct inode *inode, struct file *file)
{
	mutex_lock(&claim_mutex);
	if (file == claimant) {
		end_claim();
		WRITE_ONCE(claimant, NULL);
	}
	mutex_unlock(&claim_mutex);
	return 0;
}

static const struct file_operations device_operations = {
	.owner = THIS_MODULE,
	.open = device_open,
	.flush = device_flush,
	.release = device_release,
	.mmap = device_mmap,
	.unlocked_ioctl = device_ioctl,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "cotenant-ksched",
	.fops = &device_operations,
	.mode = 0600,
};

static int __init ksched_init(void)
{
	unsigned int id;
	int error;

	lines = vmalloc_user(array_size(nr_cpu_ids, sizeof(*lines)));
	if (!lines)
		return -ENOMEM;
	for_each_possible_cpu(id) {
		struct ksched_cpu *cpu = per_cpu_ptr(&ksched_cpus, id);

		spin_lock_init(&cpu->lock);
		cpu->id = id;
		cpu->line = &lines[id];
	}
	/* A CPU's watcher is there whenever its deputy is. */
	error = ksched_watch_init();
	if (error)
		goto free_lines;
	error = ksched_commands_init();
	if (error)
		goto stop_watchers;
	error = misc_register(&device);
	if (error)
		goto stop_deputies;
	return 0;

stop_deputies:
	ksched_commands_exit();
stop_watchers:
	ksched_watch_exit();
free_lines:
	vfree(lines);
	return error;
}

static void __exit ksched_exit(void)
{
	misc_deregister(&device);
	/*
	 * Kicks are not waited for. After the first call each CPU has begun on
	 * those that it was sent, and after the second it has left the interrupt.
	 */
	kick_all_cpus_sync();
	synchronize_rcu();
	ksched_commands_exit();
	ksched_watch_exit();
	/* Workers are freed by callbacks. */
	rcu_barrier();
	vfree(lines);
}

module_init(ksched_init);
module_exit(ksched_exit);

MODULE_DESCRIPTION("Fast hand-over of CPUs for the Cotenant scheduler");
MODULE_LICENSE("Dual MIT/GPL");
MODULE_VERSION("0.1.0");
