/* Fibers on ucontext, which hold the only references to their objects. */
#include "support.h"

#include <sys/mman.h>
#include <ucontext.h>

enum { STACK_BYTES = 64 << 10 };

/* A fiber never reads `self`: the compiler may keep that variable's address across a move. */
struct task {
    ucontext_t context, *caller;
    jd_fiber *fiber;
    jd_thread *thread; /* that resumes it */
    char *stack;
    void *held;
    size_t turns;
    atomic_bool taken;
};

static struct task *tasks;
static size_t task_count;

static void enter(void *argument)
{
    struct task *task = argument;
    ucontext_t here;
    task->caller = &here;
    swapcontext(&here, &task->context);
}

static void leave(void *argument)
{
    struct task *task = argument;
    swapcontext(&task->context, task->caller);
}

static void run_task(int number)
{
    struct task *task = &tasks[number];
    for (jd_thread *thread = task->thread;; task->turns++) {
        uintptr_t *object = task->held = jd_alloc(thread, JD_DATA, 16);
        *object = (uintptr_t)task + task->turns;
        thread = jd_fiber_switch(thread, NULL, leave, task);
        REQUIRE(thread == task->thread && jd_base(thread, object) == object);
        REQUIRE(*object == (uintptr_t)task + task->turns);
    }
}

static void resume(struct task *task)
{
    task->thread = self;
    REQUIRE(jd_fiber_switch(self, task->fiber, enter, task) == self);
}

APART void start_task(int number)
{
    struct task *task = &tasks[number];
    getcontext(&task->context);
    task->context.uc_stack = (stack_t){.ss_sp = task->stack, .ss_size = STACK_BYTES};
    makecontext(&task->context, (void (*)(void))run_task, 1, number);
    REQUIRE((task->fiber = jd_fiber_new(self, task->stack, STACK_BYTES)));
    resume(task);
}

static void start_tasks(size_t count)
{
    char *stacks = mmap(NULL, count * STACK_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(stacks != MAP_FAILED && (tasks = calloc(task_count = count, sizeof *tasks)));
    for (size_t i = 0; i < count; i++) {
        tasks[i].stack = stacks + i * STACK_BYTES;
        start_task((int)i);
    }
}

APART void assert_held_by_fiber(void)
{
    jd_path_step root;
    ck_assert_int_eq(jd_root_path(self, tasks->held, &root, 1), 2);
    ck_assert_str_eq(root.name, "suspended fibers");
}

START_TEST(a_suspended_fiber_is_a_root_until_it_is_freed)
{
    open_heap("verify");
    start_tasks(1);
    for (int i = 0; i < 3; i++) {
        collect();
        collect();
        resume(tasks);
    }
    assert_held_by_fiber();
    jd_fiber_free(self, tasks->fiber);
    munmap(tasks->stack, STACK_BYTES);
    collect();
    ck_assert(!exists(&tasks->held));
}
END_TEST

enum { RING_SLOTS = 8192, RING_OBJECT_BYTES = 256 };
static void **ring;

static bool cycles_have_ended(void)
{
    jd_stats now = stats();
    REQUIRE(now.used_bytes < 48 * MIB);
    return now.cycles >= scaled(12, 4);
}

/* Only what the ring promotes brings cycles about, and they must end while the switches go on. */
static void *schedule(void *seed)
{
    self = jd_thread_attach(heap);
    unsigned state = (unsigned)(uintptr_t)seed;
    for (size_t turn = 0; turn % 256 != 0 || !cycles_have_ended(); turn++) {
        struct task *task = &tasks[(size_t)rand_r(&state) % task_count];
        if (!atomic_exchange(&task->taken, true)) {
            resume(task);
            if (turn % 64 == 0) { /* dropped in mid-run */
                jd_fiber_free(self, task->fiber);
                memset(task->stack + STACK_BYTES - 4 * KIB, 0, 4 * KIB);
                start_task((int)(task - tasks));
            }
            task->taken = false;
        }
        jd_store(self, &ring[rand_r(&state) % RING_SLOTS], allocate(JD_DATA, RING_OBJECT_BYTES));
    }
    return NULL;
}

START_TEST(ten_thousand_fibers_move_between_threads)
{
    open_heap(_i ? "workers=2" : "workers=0");
    REQUIRE(jd_root_add(heap, &ring, sizeof ring) == 0);
    ring = allocate(JD_REFS, RING_SLOTS * sizeof *ring);
    start_tasks(scaled(10000, 500));
    pthread_t threads[3];
    for (uintptr_t i = 0; i < LENGTH(threads); i++)
        threads[i] = spawn(schedule, (void *)i);
    for (size_t i = 0; i < LENGTH(threads); i++)
        join(threads[i]);
    for (size_t i = 0; i < task_count; i++)
        resume(&tasks[i]);
}
END_TEST

/* A pause scans each that ran, so those must bring it nearer although they hardly allocate. */
START_TEST(fibers_that_take_turns_are_scanned_a_few_at_a_time)
{
    open_heap(NULL);
    start_tasks(20000);
    churn(32 * MIB); /* the nursery grows to its usual size */
    next_pause();
    uint64_t pauses = stats().pauses;
    for (size_t i = 0; i < task_count; i++)
        resume(&tasks[i]);
    ck_assert_uint_gt(stats().pauses, pauses);
}
END_TEST

START_TEST(a_minor_pause_does_not_read_idle_fibers)
{
    open_heap("workers=0");
    start_tasks(100);
    collect();
    REQUIRE(mprotect(tasks->stack, task_count * STACK_BYTES, PROT_NONE) == 0);
    for (int i = 0; i < 3; i++)
        next_pause();
    REQUIRE(mprotect(tasks->stack, task_count * STACK_BYTES, PROT_READ | PROT_WRITE) == 0);
    for (size_t i = 0; i < task_count; i++)
        resume(&tasks[i]);
}
END_TEST

static void detach_there(void *thread)
{
    jd_thread_detach(thread);
    pthread_exit(NULL);
}

/* It never really moves to the fiber's stack, as nothing is left to do there. */
static void *end_on_fiber(void *fiber)
{
    jd_thread *thread = jd_thread_attach(heap);
    return jd_fiber_switch(thread, fiber, detach_there, thread);
}

START_TEST(a_fiber_whose_thread_has_ended_on_it_can_be_freed)
{
    static char stack[KIB];
    open_heap("verify");
    jd_fiber *fiber = jd_fiber_new(self, stack, sizeof stack);
    join(spawn(end_on_fiber, fiber));
    collect();
    jd_fiber_free(self, fiber);
    close_heap();
}
END_TEST

START_TEST(bad_fibers_and_switches_are_refused)
{
    static char stack[KIB];
    open_heap("verify");
    ASSERT_FAILS(!jd_fiber_new(self, NULL, KIB), "jd_fiber_new: the stack is NULL");
    ASSERT_FAILS(!jd_fiber_new(self, stack, 0), "jd_fiber_new");
    ASSERT_FAILS(!jd_fiber_switch(self, NULL, enter, NULL), "the target is running already");
    jd_fiber *unstarted = jd_fiber_new(self, stack, sizeof stack);
    ck_assert(unstarted && jd_fiber_new(self, stack, sizeof stack));
    collect();
    jd_fiber_free(self, unstarted);
    jd_fiber_free(self, NULL);
    close_heap();
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("fibers");
    TCase *group = ANYWHERE(suite, bad_fibers_and_switches_are_refused,
                            a_fiber_whose_thread_has_ended_on_it_can_be_freed,
                            a_suspended_fiber_is_a_root_until_it_is_freed,
                            a_minor_pause_does_not_read_idle_fibers);
    tcase_add_loop_test(group, ten_thousand_fibers_move_between_threads, 0, 2);
    NATIVE(suite, fibers_that_take_turns_are_scanned_a_few_at_a_time);
    return suite;
}
