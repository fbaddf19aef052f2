/* The tree barrier. Arrivals fan in to rank 0 and the release fans out again, each member waiting
 * on its own cache line. Meetings alternate between two sets of flags, so a member that is quick
 * to arrive at the next meeting cannot disturb one that is still leaving this one. */
#include "workers/team.h"

#include "os/check.h"
#include "os/memory.h"
#include "os/sync.h"

enum { FAN_IN = 8, MOST_MEMBERS = 65536 };

struct node {
    _Alignas(JDI_CACHE_LINE) AO_t arrived[2]; /* children; the owner zeroes what it has seen */
    AO_t released[2];
    struct jdi_event changed;
};

struct jd_barrier {
    unsigned capacity;
    AO_t meetings; /* raised by rank 0 while all others wait */
    struct node nodes[];
};

static size_t barrier_bytes(unsigned members)
{
    return sizeof(jd_barrier) + members * sizeof(struct node);
}

jd_barrier *jd_barrier_create(unsigned most_members)
{
    if (most_members < 1 || most_members > MOST_MEMBERS) {
        jdi_error("jd_barrier_create: a barrier has 1 to 65536 members, not %u.", most_members);
        return NULL;
    }
    jd_barrier *barrier = jdi_map(barrier_bytes(most_members));
    if (barrier)
        barrier->capacity = most_members;
    else
        jdi_error("jd_barrier_create: the system refused memory.");
    return barrier;
}

void jd_barrier_destroy(jd_barrier *barrier)
{
    if (barrier)
        jdi_unmap(barrier, barrier_bytes(barrier->capacity));
}

void jdi_barrier_reset(jd_barrier *barrier)
{
    for (unsigned rank = 0; rank < barrier->capacity; rank++)
        barrier->nodes[rank] = (struct node){0};
}

static void raise_flag(struct node *node, AO_t *flag)
{
    AO_fetch_and_add1_release(flag); /* pairs with the acquire in await_flag */
    jdi_event_signal(&node->changed);
}

static void await_flag(struct node *node, AO_t *flag, AO_t value)
{
    for (;;) {
        unsigned seen = jdi_event_read(&node->changed);
        if (AO_load_acquire(flag) == value)
            break;
        jdi_event_wait(&node->changed, seen, JDI_SPIN_NS, JDI_NEVER);
    }
    AO_store(flag, 0);
}

void jd_barrier_wait(jd_barrier *barrier, unsigned rank, unsigned members)
{
    if (rank >= members || members > barrier->capacity)
        jdi_die("jd_barrier_wait: rank %u of %u does not fit a barrier for %u", rank, members,
                barrier->capacity);
    unsigned set = AO_load(&barrier->meetings) % 2;
    unsigned first = JDI_MIN(rank * FAN_IN + 1, members), end = JDI_MIN(first + FAN_IN, members);
    struct node *own = &barrier->nodes[rank];

    await_flag(own, &own->arrived[set], end - first);
    JDI_DELICATE();
    if (rank == 0) {
        jdi_count(&barrier->meetings, 1);
    } else {
        struct node *parent = &barrier->nodes[(rank - 1) / FAN_IN];
        raise_flag(parent, &parent->arrived[set]);
        await_flag(own, &own->released[set], 1);
    }
    for (struct node *child = barrier->nodes + first; child < barrier->nodes + end; child++)
        raise_flag(child, &child->released[set]);
}
