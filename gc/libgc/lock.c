/* The allocation lock, which is recursive.
 *
 * A program may fork under it, to keep the heap still. But a fork needs locks that come before it,
 * and a pause or another fork may have those and be waiting for this one. So the holder lends it to
 * just them, and to the handlers that such a fork runs. To anyone else it stays taken, which keeps
 * the program's own order of locks. */
#include "libgc/dropin.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static unsigned loans; /* under the mutex */
static struct jdi_event returned;

static _Thread_local unsigned depth __attribute__((tls_model("initial-exec")));

/* A fork lends twice: first what its caller holds, and later what the handlers have taken that the
 * program set before GC_init. */
static _Thread_local unsigned lent_depths[2];
_Thread_local unsigned gc_forking;

void gc_alloc_lock_borrow(void)
{
    if (depth++ == 0)
        pthread_mutex_lock(&mutex);
}

static bool is_lent_to_others(void)
{
    return loans > 0 && depth == 1 && !gc_forking;
}

bool gc_alloc_lock_unless_lent(void)
{
    gc_alloc_lock_borrow();
    if (!is_lent_to_others())
        return true;
    GC_alloc_unlock();
    return false;
}

void GC_alloc_lock(void)
{
    gc_alloc_lock_borrow();
    while (is_lent_to_others()) {
        unsigned seen = jdi_event_read(&returned);
        pthread_mutex_unlock(&mutex);
        jdi_event_wait(&returned, seen, 0, JDI_NEVER);
        pthread_mutex_lock(&mutex);
    }
}

void GC_alloc_unlock(void)
{
    if (--depth == 0)
        pthread_mutex_unlock(&mutex);
}

GC_EXPORT void *GC_call_with_alloc_lock(gc_call_fn *call, void *argument)
{
    GC_alloc_lock();
    void *result = call(argument);
    GC_alloc_unlock();
    return result;
}

void gc_alloc_lock_lend(void)
{
    lent_depths[gc_forking++] = depth;
    if (depth == 0)
        return;
    loans++;
    depth = 0;
    pthread_mutex_unlock(&mutex);
}

void gc_alloc_lock_take_back(bool in_child)
{
    if (!gc_forking) /* a handler of this very fork has called GC_init, which set ours */
        return;
    unsigned lent = lent_depths[--gc_forking];
    if (in_child) /* any other lender is gone */
        loans = (lent > 0) + (gc_forking && lent_depths[0] > 0);
    if (!lent)
        return;
    pthread_mutex_lock(&mutex);
    depth = lent;
    loans--;
    jdi_event_signal(&returned);
}
