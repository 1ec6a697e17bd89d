// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Workers: the threads that commands can name, and parking, pinning and waking
 * them.
 *
 * Commands for one worker may be under way on several CPUs, and end in any
 * order. So each has a ticket, and the worker ends up where the highest wants it.
 */
#include <linux/hashtable.h>
#include <linux/pid.h>
#include <linux/sched/signal.h>
#include <linux/sched/task.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/xarray.h>

#include "internal.h"

/* Both change under the claim's mutex, and are read under RCU. */
static DEFINE_XARRAY_ALLOC1(workers);
static DEFINE_HASHTABLE(workers_by_task, 10);

static struct ksched_worker *get_worker_of(struct task_struct *task)
{
	struct ksched_worker *worker;

	rcu_read_lock();
	hash_for_each_possible_rcu(workers_by_task, worker, by_task, (unsigned long)task)
		if (worker->task == task && refcount_inc_not_zero(&worker->users))
			break;
	rcu_read_unlock();
	return worker;
}

struct ksched_worker *ksched_get_worker(u32 id)
{
	struct ksched_worker *worker;

	rcu_read_lock();
	worker = xa_load(&workers, id);
	if (worker && !refcount_inc_not_zero(&worker->users))
		worker = NULL;
	rcu_read_unlock();
	return worker;
}

static void free_worker(struct rcu_head *rcu)
{
	struct ksched_worker *worker = container_of(rcu, struct ksched_worker, rcu);

	put_task_struct(worker->task);
	kfree(worker);
}

void ksched_put_worker(struct ksched_worker *worker)
{
	if (refcount_dec_and_test(&worker->users))
		call_rcu(&worker->rcu, free_worker);
}

static int add_worker(struct task_struct *task)
{
	/* Numbers go round, so that a late command does not hit a successor. */
	static u32 next_id;
	struct ksched_worker *worker = get_worker_of(task);
	int error;

	if (worker) {
		ksched_put_worker(worker);
		return -EEXIST;
	}
	if (task->flags & (PF_KTHREAD | PF_NO_SETAFFINITY))
		return -EINVAL;
	worker = kzalloc(sizeof(*worker), GFP_KERNEL_ACCOUNT);
	if (!worker)
		return -ENOMEM;
	worker->task = task;
	worker->cpu = -1;
	mutex_init(&worker->moving);
	spin_lock_init(&worker->lock);
	refcount_set(&worker->users, 1);

	error = xa_alloc_cyclic(&workers, &worker->id, worker, XA_LIMIT(1, INT_MAX),
				&next_id, GFP_KERNEL_ACCOUNT);
	if (error < 0) {
		kfree(worker);
		return error;
	}
	hash_add_rcu(workers_by_task, &worker->by_task, (unsigned long)task);
	return worker->id;
}

long ksched_enrol(unsigned long tid)
{
	struct task_struct *task;
	int id;

	if (!tid || tid > INT_MAX)
		return -EINVAL;
	rcu_read_lock();
	task = get_pid_task(find_vpid(tid), PIDTYPE_PID);
	rcu_read_unlock();
	if (!task)
		return -ESRCH;
	id = add_worker(task);
	if (id < 0)
		put_task_struct(task);
	return id;
}

/* Returns whether it was parked. The exchange pairs with the barrier in park(). */
static bool unpark(struct ksched_worker *worker)
{
	if (!xchg(&worker->parked, 0))
		return false;
	wake_up_process(worker->task);
	return true;
}

long ksched_dismiss(unsigned long id)
{
	struct ksched_worker *worker = xa_erase(&workers, id);

	if (!worker)
		return -ESRCH;
	hash_del_rcu(&worker->by_task);
	/* The daemon may restore its affinity as soon as this returns. */
	mutex_lock(&worker->moving);
	WRITE_ONCE(worker->dismissed, true);
	mutex_unlock(&worker->moving);
	unpark(worker);
	ksched_put_worker(worker);
	return 0;
}

void ksched_dismiss_all(void)
{
	struct ksched_worker *worker;
	unsigned long id;

	xa_for_each(&workers, id, worker)
		ksched_dismiss(id);
}

/* SIGURG is the runtime's interrupt. Any other program ignores it by default. */
void ksched_interrupt(struct ksched_worker *worker)
{
	if (!READ_ONCE(worker->dismissed))
		send_sig(SIGURG, worker->task, 1);
}

/* Ends whatever sleep it is in, be that here or in io_uring. */
void ksched_rouse(struct ksched_worker *worker)
{
	if (!unpark(worker))
		ksched_interrupt(worker);
}

static void take_ticket(struct ksched_worker *worker, u32 ticket, int cpu)
{
	lockdep_assert_held(&worker->lock);
	if ((s32)(ticket - worker->ticket) > 0) {
		worker->ticket = ticket;
		WRITE_ONCE(worker->cpu, cpu);
	}
}

/*
 * Notes that a command wants it on a CPU, with interrupts off. Returns whether
 * the caller has to see to a call of ksched_pin().
 */
bool ksched_assign(struct ksched_worker *worker, u32 ticket, int cpu)
{
	bool must_move;

	spin_lock(&worker->lock);
	take_ticket(worker, ticket, cpu);
	/* Even if it is there now, an older command may be moving it away. */
	must_move = worker->cpu == cpu &&
		    (worker->movers || !cpumask_equal(&worker->task->cpus_mask, cpumask_of(cpu)));
	worker->movers += must_move;
	spin_unlock(&worker->lock);
	return must_move;
}

/* Pins it to a CPU, unless a higher ticket has come meanwhile. This sleeps. */
int ksched_pin(struct ksched_worker *worker, int cpu)
{
	int error = 0;

	mutex_lock(&worker->moving);
	if (worker->dismissed)
		error = -ESRCH;
	/* Only the system call keeps the books of deadline bandwidth. */
	else if (READ_ONCE(worker->task->policy) == SCHED_DEADLINE)
		error = -EBUSY;
	else if (READ_ONCE(worker->cpu) == cpu &&
		 set_cpus_allowed_ptr(worker->task, cpumask_of(cpu)))
		error = -ENXIO;
	spin_lock_irq(&worker->lock);
	worker->movers--;
	spin_unlock_irq(&worker->lock);
	mutex_unlock(&worker->moving);
	return error;
}

long ksched_recall(const struct ksched_recall __user *argument)
{
	struct ksched_worker *worker;
	struct ksched_recall recall;

	if (copy_from_user(&recall, argument, sizeof(recall)))
		return -EFAULT;
	worker = ksched_get_worker(recall.worker);
	if (!worker)
		return -ESRCH;
	mutex_lock(&worker->moving);
	spin_lock_irq(&worker->lock);
	take_ticket(worker, recall.ticket, -1);
	spin_unlock_irq(&worker->lock);
	mutex_unlock(&worker->moving);
	ksched_put_worker(worker);
	return 0;
}

/*
 * A waker changes the word and then looks whether the worker is parked. The
 * worker says that it is and then looks at the word. So either the waker wakes
 * it, or it does not sleep. The same goes for its dismissal.
 */
static int park(struct ksched_worker *worker, const u32 __user *word, u32 value)
{
	u32 seen;

	/* Pairs with the exchange in unpark(). */
	smp_store_mb(worker->parked, 1);
	if (get_user(seen, word))
		return -EFAULT;
	if (seen != value)
		return 0;
	ksched_note_park(worker);
	set_current_state(TASK_INTERRUPTIBLE);
	if (READ_ONCE(worker->parked) && !READ_ONCE(worker->dismissed))
		schedule();
	__set_current_state(TASK_RUNNING);
	return 0;
}

/* Any user may call this, so the caller cannot name a worker. */
long ksched_park(const struct ksched_park __user *argument)
{
	struct ksched_worker *worker;
	struct ksched_park request;
	int error;

	if (copy_from_user(&request, argument, sizeof(request)))
		return -EFAULT;
	if (!IS_ALIGNED(request.word, sizeof(u32)) || request.value > U32_MAX)
		return -EINVAL;
	worker = get_worker_of(current);
	if (!worker)
		return -ESHUTDOWN;
	error = park(worker, u64_to_user_ptr(request.word), request.value);
	WRITE_ONCE(worker->parked, 0);
	if (READ_ONCE(worker->dismissed))
		error = -ESHUTDOWN;
	ksched_put_worker(worker);
	return error;
}
