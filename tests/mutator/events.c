/* The steps that leave an actor's graph alone, and disturb the collector instead. */
#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shadow.h"

enum { CHILD_STEPS = 3000, CHILD_SECONDS = 60 };

void run_finalizers(struct actor *actor)
{
    (void)actor;
    backend.run_finalizers();
}

static void *take_nested_steps(void *argument)
{
    struct actor *actor = argument;
    actor->nested = true;
    take_steps(actor, below(actor, 32));
    actor->nested = false;
    return NULL;
}

static void *dawdle(void *argument)
{
    struct actor *actor = argument;
    if (below(actor, 4) == 0)
        sched_yield();
    if (below(actor, 2) == 0)
        backend.unblocked(take_nested_steps, actor);
    return NULL;
}

void block(struct actor *actor)
{
    if (!actor->nested)
        backend.blocking(dawdle, actor);
}

void attach_again(struct actor *actor)
{
    if (actor->nested || actor->fiber)
        return;
    struct root *saved[SCRATCH];
    for (size_t i = 0; i < SCRATCH; i++) {
        struct node *node = actor->local_nodes[i];
        saved[i] = node ? backend.root_new((unsigned)i, node->object) : NULL;
        if (!saved[i])
            set_local(actor, i, NULL);
    }
    bool leaves = backend.leave && below(actor, 4);
    (leaves ? backend.leave : backend.detach)();
    sched_yield();
    (leaves ? backend.enter : backend.attach)();
    for (size_t i = 0; i < SCRATCH; i++)
        if (saved[i])
            backend.root_free(saved[i]);
}

void hint(struct actor *actor)
{
    (void)actor;
    backend.hint();
}

void collect(struct actor *actor)
{
    (void)actor;
    backend.collect();
}

void configure(struct actor *actor)
{
    if (backend.configure)
        backend.configure(random_next(&actor->random));
}

void overreach(struct actor *actor)
{
    (void)actor;
    if (backend.overreach)
        backend.overreach();
}

static void *await_child(void *child)
{
    int status;
    while (waitpid(*(pid_t *)child, &status, 0) < 0)
        if (errno != EINTR)
            fail("waitpid: %s", strerror(errno));
    if (status != 0)
        fail("a forked child ended with status %#x", status);
    return NULL;
}

void fork_and_go_on(struct actor *actor)
{
    if (actor->nested || !forks_allowed)
        return;
    pid_t child = fork();
    if (child < 0)
        fail("fork: %s", strerror(errno));
    if (child > 0) {
        backend.blocking(await_child, &child);
        return;
    }
    alarm(CHILD_SECONDS);
    actor->nested = true;
    take_steps(actor, below(actor, CHILD_STEPS));
    backend.collect();
    audit(actor);
    _exit(EXIT_SUCCESS);
}
