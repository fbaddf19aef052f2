/* A pause, a fork or the end of a heap meets a thread that is halfway through a call. */
#include <sys/wait.h>
#include <unistd.h>

#include "heaps.h"

static struct gate in_call;
static AO_t helps;

static void count_help(void *unused)
{
    (void)unused;
    AO_fetch_and_add1(&helps);
}

static void never_interrupt(jd_thread *thread)
{
    jdi_die("thread %d was blocked, and needed no interrupt", thread->tid);
}

static void *wait_in_call(void *unused)
{
    gate_pass(&in_call);
    return unused;
}

static void *block_once(void *unused)
{
    jd_thread *thread = attach();
    jd_blocking(thread, wait_in_call, NULL);
    jd_thread_detach(thread);
    return unused;
}

/* The next pause's interrupt could find it in this one's team still, and make it join again. */
START_TEST(a_thread_that_may_be_interrupted_does_not_help_as_it_unblocks)
{
    const bool interrupts = _i;
    jd_thread *thread = open_heap("workers=0");
    struct jdi_world *world = heap->world;
    world->help = count_help;
    world->interrupt = interrupts ? never_interrupt : NULL;
    pthread_t other = start(block_once, 0);
    gate_await(&in_call, 1);

    pthread_mutex_lock(&world->lock);
    jdi_world_stop(world, thread, JDI_NEVER);
    gate_open(&in_call);
    AWAIT(AO_int_load(&world->called.sleepers) > 0);
    ck_assert_uint_eq(AO_load(&helps), !interrupts);
    jdi_world_resume(world);
    pthread_mutex_unlock(&world->lock);
    pthread_join(other, NULL);
}
END_TEST

static void *lead_a_pause(void *running)
{
    jd_thread *thread = attach();
    jdi_pause(thread, (struct jdi_pause_request){.cause = "test", .forced = true});
    *(unsigned *)running = heap->pause->cost.running;
    jd_thread_detach(thread);
    return NULL;
}

static jd_thread *queuing;

static void *queue_behind_the_leader(void *unused)
{
    queuing = attach();
    gate_pass(&in_call);
    jdi_world_lock(queuing);
    pthread_mutex_unlock(&heap->world->lock);
    jd_thread_detach(queuing);
    return unused;
}

/* Or the pacer would leave a cycle to workers that these threads are about to crowd out. */
START_TEST(a_thread_that_queues_behind_the_leader_still_wants_a_cpu)
{
    static struct gate in_slice;
    unsigned running = 0;
    jd_thread_detach(open_heap("workers=1"));
    pthread_t follower = start(queue_behind_the_leader, 0);
    gate_await(&in_call, 1);

    jd_job job = {.run = pass_gate, .data = &in_slice};
    jdi_pool_release_threads(heap->pool);
    jd_pool_enqueue(heap->pool, &job, 1);
    gate_await(&in_slice, 1);
    pthread_t leader = start(lead_a_pause, (uintptr_t)&running);
    AWAIT(jdi_pool_word(heap->pool).post_done); /* it has the lock, and waits for the worker */
    gate_open(&in_call);
    AWAIT(!jdi_thread_running(queuing));
    gate_open(&in_slice);

    pthread_join(leader, NULL);
    pthread_join(follower, NULL);
    ck_assert_uint_eq(running, 2);
    jd_heap_destroy(heap);
}
END_TEST

static void destroy_heap(void)
{
    jd_heap_destroy(heap);
}

START_TEST(destroying_a_heap_waits_for_the_last_thread_to_let_go)
{
    jd_thread_detach(open_heap("workers=0"));
    pthread_mutex_lock(&heap->world->lock); /* as that thread has it, when it is off the list */
    struct waiter waiter;
    start_waiter(&waiter, destroy_heap);
    pthread_mutex_unlock(&heap->world->lock);
    pthread_join(waiter.thread, NULL);
}
END_TEST

static AO_t rooting, forks_done;

static void *root_in_other_heap(void *other)
{
    static void *range[2];
    jd_thread *thread = attach();
    while (!AO_load(&forks_done)) {
        JDI_CHECK(jd_root_add(other, range, sizeof range) == 0);
        JDI_CHECK(jd_root_remove(other, range) == 0);
        AO_store(&rooting, true);
        jd_safepoint(thread);
    }
    jd_thread_detach(thread);
    return NULL;
}

START_TEST(a_fork_lets_a_thread_finish_with_another_heaps_lock)
{
    heap = jd_heap_create(NULL);
    jd_heap *other = jd_heap_create(NULL);
    pthread_t rooter = start(root_in_other_heap, (uintptr_t)other);
    AWAIT(AO_load(&rooting));
    for (size_t i = 0; i < 100; i++) {
        int status;
        pid_t child = fork();
        if (child == 0)
            _exit(jd_root_add(other, &forks_done, sizeof forks_done));
        ck_assert(waitpid(child, &status, 0) == child && status == 0);
    }
    AO_store(&forks_done, true);
    pthread_join(rooter, NULL);
    jd_heap_destroy(other);
    jd_heap_destroy(heap);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("world");
    TCase *tests = tcase_create("world");
    tcase_set_timeout(tests, 120);
    tcase_add_test(tests, destroying_a_heap_waits_for_the_last_thread_to_let_go);
    tcase_add_test(tests, a_thread_that_queues_behind_the_leader_still_wants_a_cpu);
    tcase_add_loop_test(tests, a_thread_that_may_be_interrupted_does_not_help_as_it_unblocks, 0, 2);

    TCase *forks = tcase_create("forks");
    tcase_set_tags(forks, "native"); /* sanitizers and qemu do not support forks with threads */
    tcase_set_timeout(forks, 60);
    tcase_add_test(forks, a_fork_lets_a_thread_finish_with_another_heaps_lock);
    suite_add_tcase(suite, forks);
    suite_add_tcase(suite, tests);
    return suite;
}
