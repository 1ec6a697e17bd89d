/* Green threads, and the state that each has for itself. */

#include "check.h"
#include <fenv.h>
#include <poll.h>
#include <time.h>
#include <unistd.h>

static _Thread_local intptr_t mine;

static void *pass_gate(void *gate)
{
    OK(cotenant_semaphore_wait(gate));
    return gate;
}

static void *open_gate(void *gate)
{
    OK(cotenant_semaphore_post(gate));
    cotenant_request_done();
    return NULL;
}

static void a_thread_is_joined_or_detached(void)
{
    cotenant_semaphore gate = COTENANT_SEMAPHORE_INIT(0);
    cotenant_thread *thread = spawn(pass_gate, &gate);
    CHECK(cotenant_is_green() && cotenant_is_finished(thread) == 0);
    cotenant_detach(spawn(open_gate, &gate));
    while (cotenant_is_finished(thread) != 1)
        cotenant_yield();
    CHECK(join(thread) == &gate);
}

struct introspection {
    cotenant_barrier barrier;
    cotenant_thread *thread;
};

static void *join_self(void *argument)
{
    struct introspection *self = argument;
    cotenant_barrier_wait(&self->barrier);
    FAILS(cotenant_join(self->thread, NULL), EDEADLK, "itself");
    cotenant_barrier_wait(&self->barrier);
    return NULL;
}

static void *has_no_message(void *unused)
{
    CHECK(strcmp(cotenant_last_error(), "") == 0);
    return unused;
}

static void a_thread_cannot_join_itself_and_keeps_the_message_to_itself(void)
{
    struct introspection self = {COTENANT_BARRIER_INIT(2), NULL};
    self.thread = spawn(join_self, &self);
    cotenant_barrier_wait(&self.barrier);
    cotenant_barrier_wait(&self.barrier);
    join(self.thread);
    has_no_message(NULL);
    in_parallel(4, has_no_message, NULL);
}

static void *use_a_megabyte(void *unused)
{
    volatile char frame[1 << 20];
    frame[0] = frame[sizeof frame - 1] = 1;
    return unused;
}

static void a_thread_gets_the_stack_that_it_asks_for(void)
{
    cotenant_thread *thread;
    OK(cotenant_spawn_with(NULL, "deep", 2 << 20, use_a_megabyte, NULL, &thread));
    OK(cotenant_join(thread, NULL));
    FAILS(cotenant_spawn_with(NULL, NULL, SIZE_MAX, use_a_megabyte, NULL, NULL), EINVAL, "at most");
}

static void sleeps_are_never_short_on_the_monotonic_clock(void)
{
    struct timespec time;
    uint64_t start = cotenant_now_ns();
    OK(clock_gettime(CLOCK_MONOTONIC, &time));
    uint64_t middle = (uint64_t)time.tv_sec * 1000 * MILLISECOND + (uint64_t)time.tv_nsec;
    CHECK(start <= middle && middle <= cotenant_now_ns());
    cotenant_sleep(MILLISECOND);
    uint64_t woken = cotenant_now_ns();
    CHECK(woken >= start + MILLISECOND);
    cotenant_sleep_until(woken + MILLISECOND);
    CHECK(cotenant_now_ns() >= woken + MILLISECOND);
    cotenant_sleep_until(0);
}

static const int modes[] = {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO, FE_TONEAREST};
static atomic_int turn;

/* Its results tell the mode of SSE, and fegetround that of the x87. */
static void divide(double results[2])
{
    volatile double one = 1, minus_one = -1, ten = 10;
    results[0] = one / ten;
    results[1] = minus_one / ten;
}

static void *keep_own_state(void *number)
{
    intptr_t me = NUMBER(number);
    double first[2], again[2];
    CHECK(fegetround() == FE_DOWNWARD);
    OK(fesetround(modes[me]));
    divide(first);
    mine = me;
    for (int round = 0; round < 4; round++) {
        errno = (int)me + 100;
        /* In the first round only preemption lets the others run. */
        while (atomic_load(&turn) % (int)COUNT(modes) != me)
            if (round > 0)
                cotenant_yield();
        atomic_fetch_add(&turn, 1);
        divide(again);
        CHECK(fegetround() == modes[me] && memcmp(first, again, sizeof first) == 0);
        CHECK(mine == me && errno == me + 100);
    }
    return NULL;
}

static void rounding_modes_errno_and_variables_are_per_thread(void)
{
    cotenant_thread *threads[COUNT(modes)];
    OK(fesetround(FE_DOWNWARD));
    for (size_t index = COUNT(modes); index-- > 0;)
        threads[index] = spawn(keep_own_state, POINTER(index));
    for (size_t index = 0; index < COUNT(modes); index++)
        join(threads[index]);
    CHECK(fegetround() == FE_DOWNWARD);
    OK(fesetround(FE_TONEAREST));
}

static void *await_input(void *descriptor)
{
    struct pollfd input = {(int)NUMBER(descriptor), POLLIN, 0};
    CHECK(!cotenant_is_green() && mine == 42 && fegetround() == FE_UPWARD);
    int ready = poll(&input, 1, -1);
    errno = EDOM;
    return POINTER(ready);
}

static void *provide_input(void *descriptor)
{
    cotenant_sleep(MILLISECOND);
    CHECK(write((int)NUMBER(descriptor), "!", 1) == 1);
    return NULL;
}

static void a_blocking_call_keeps_its_state_and_lets_others_run(void)
{
    int ends[2];
    void *ready;
    OK(pipe(ends));
    cotenant_thread *writer = spawn(provide_input, POINTER(ends[1]));
    mine = 42;
    OK(fesetround(FE_UPWARD));
    OK(cotenant_blocking(await_input, POINTER(ends[0]), &ready));
    CHECK(NUMBER(ready) == 1 && errno == EDOM && cotenant_is_green());
    OK(fesetround(FE_TONEAREST));
    join(writer);
    close(ends[0]);
    close(ends[1]);
}

void test_threads(void)
{
    a_thread_is_joined_or_detached();
    a_thread_cannot_join_itself_and_keeps_the_message_to_itself();
    a_thread_gets_the_stack_that_it_asks_for();
    sleeps_are_never_short_on_the_monotonic_clock();
    rounding_modes_errno_and_variables_are_per_thread();
    a_blocking_call_keeps_its_state_and_lets_others_run();
}
