/* A surge is a phase in which nearly all that is allocated survives, so that the collector promotes
 * without tracing and turns its barrier off. The actors' usual steps go on meanwhile, and so meet
 * that mode and the way back. Each actor adds to a queue of its own, whose links are numbered. */
#include "shadow.h"

enum { SURGE_BYTES = 40 << 20, LINK_BYTES = 1000, LINKS_PER_STEP = 16 };

struct link {
    uintptr_t next, number;
};

bool surges_allowed;
static atomic_long bytes_left;

bool surging(void)
{
    return atomic_load_explicit(&bytes_left, memory_order_relaxed) > 0;
}

void start_surge(struct actor *actor)
{
    (void)actor;
    if (surges_allowed)
        atomic_store_explicit(&bytes_left, SURGE_BYTES, memory_order_relaxed);
}

static void add_link(struct actor *actor)
{
    struct link *link = backend.alloc(plain_shape(), LINK_BYTES);
    if (!link)
        fail("no memory for a surge");
    link->number = 2 * actor->queue_length++ + 1;
    if (actor->queue_tail) {
        backend.store(backend.root_get(actor->queue_tail), (uintptr_t)link);
        backend.root_set(actor->queue_tail, link);
    } else if (!(actor->queue_head = backend.root_new(0, link)) ||
               !(actor->queue_tail = backend.root_new(0, link))) {
        fail("no memory for a surge's roots");
    }
}

void drop_queue(struct actor *actor)
{
    if (!actor->queue_head)
        return;
    const struct link *link = backend.root_get(actor->queue_head);
    for (size_t i = 0; i < actor->queue_length; i++, link = (const struct link *)link->next) {
        if (!link || !backend.exists(link, LINK_BYTES) || link->number != 2 * i + 1)
            fail("actor %u: link %zu of its queue was freed", actor->number, i);
        backend.poll();
    }
    backend.root_free(actor->queue_head);
    backend.root_free(actor->queue_tail);
    actor->queue_head = actor->queue_tail = NULL;
    actor->queue_length = 0;
}

/* Fibers take no part: one that sleeps would keep its queue through later surges. */
void follow_surge(struct actor *actor)
{
    if (!surging() || actor->queue_length * LINK_BYTES > SURGE_BYTES) {
        drop_queue(actor);
    } else if (!actor->fiber) {
        for (size_t i = 0; i < LINKS_PER_STEP; i++)
            add_link(actor);
        atomic_fetch_sub_explicit(&bytes_left, (long)LINKS_PER_STEP * LINK_BYTES,
                                  memory_order_relaxed);
    }
}
