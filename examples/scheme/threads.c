/* Threads, mutexes and condition variables; prelude.scm builds `join-thread` from them.
 *
 * Whoever holds a mutex may be stopped at a safepoint, so waiting for one happens inside
 * jd_blocking. Objects never move, so pthread's types can live in JD_DATA objects. */
#include <pthread.h>
#include <string.h>

#include "scheme.h"

struct mutex {
    struct header header;
    pthread_mutex_t mutex;
};

struct condition {
    struct header header;
    pthread_cond_t condition;
};

static pthread_mutex_t *mutex_of(value mutex)
{
    return &((struct mutex *)mutex)->mutex;
}

static pthread_cond_t *condition_of(value condition)
{
    return &((struct condition *)condition)->condition;
}

value make_mutex(struct vm *vm)
{
    struct mutex *mutex = make_data(vm, MUTEX, sizeof *mutex);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ERRORCHECK);
    pthread_mutex_init(&mutex->mutex, &attributes);
    pthread_mutexattr_destroy(&attributes);
    return (value)mutex;
}

static void *call_lock(void *mutex)
{
    return pthread_mutex_lock(mutex) == 0 ? mutex : NULL;
}

void lock(struct vm *vm, value mutex)
{
    if (pthread_mutex_trylock(mutex_of(mutex)) != 0 &&
        !jd_blocking(vm->thread, call_lock, mutex_of(mutex)))
        fail(vm, 0, "lock-mutex: this thread holds the mutex already");
}

void unlock(struct vm *vm, value mutex)
{
    if (pthread_mutex_unlock(mutex_of(mutex)) != 0)
        fail(vm, 0, "unlock-mutex: this thread does not hold the mutex");
}

int start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, C_STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    int error = pthread_create(&thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    return error;
}

static void *run_thunk(void *handle)
{
    struct vm vm;
    vm_attach(&vm);
    value thunk = (value)jd_handle_get(vm.thread, handle);
    jd_handle_free(vm.thread, handle);
    call_thunk(&vm, thunk);
    vm_detach(&vm);
    return NULL;
}

/* Until the new thread has attached, no stack holds the thunk, so a handle does. */
DEFINE(spawn)
{
    jd_handle *handle = jd_handle_new(vm->thread, (void *)check(vm, args[0], CLOSURE));
    if (!handle)
        fail(vm, 0, "%s", jd_last_error());
    int error = start_thread(run_thunk, handle);
    if (error)
        fail(vm, 0, "cannot start a thread: %s", strerror(error));
    return UNSPECIFIED;
}

DEFINE(new_mutex)
{
    return make_mutex(vm);
}

DEFINE(set_locked)
{
    (vm->primitive->variant ? lock : unlock)(vm, check(vm, args[0], MUTEX));
    return TRUE;
}

DEFINE(new_condition)
{
    value condition = (value)make_data(vm, CONDITION, sizeof(struct condition));
    pthread_cond_init(condition_of(condition), NULL);
    return condition;
}

static void *call_wait(void *argument)
{
    void **both = argument;
    return pthread_cond_wait(both[0], both[1]) == 0 ? argument : NULL;
}

DEFINE(wait_for)
{
    void *both[] = {condition_of(check(vm, args[0], CONDITION)),
                    mutex_of(check(vm, args[1], MUTEX))};
    if (!jd_blocking(vm->thread, call_wait, both))
        fail(vm, 0, "wait-condition-variable: this thread does not hold the mutex");
    return TRUE;
}

DEFINE(wake)
{
    pthread_cond_t *condition = condition_of(check(vm, args[0], CONDITION));
    (vm->primitive->variant ? pthread_cond_broadcast : pthread_cond_signal)(condition);
    return TRUE;
}

const struct primitive thread_primitives[] = {
    BUILTIN("%spawn", spawn, 1, 1, 0),
    BUILTIN("make-mutex", new_mutex, 0, 0, 0),
    BUILTIN("lock-mutex", set_locked, 1, 1, true),
    BUILTIN("unlock-mutex", set_locked, 1, 1, false),
    BUILTIN("make-condition-variable", new_condition, 0, 0, 0),
    BUILTIN("wait-condition-variable", wait_for, 2, 2, 0),
    BUILTIN("signal-condition-variable", wake, 1, 1, false),
    BUILTIN("broadcast-condition-variable", wake, 1, 1, true),
    {.name = NULL},
};
