/* Switching between C stacks, in a way that sanitizers can follow. */
#ifndef COROUTINE_H
#define COROUTINE_H

#include <stddef.h>
#include <ucontext.h>

struct coroutine_side {
    ucontext_t context;
    const void *stack;
    size_t bytes;
    void *fake_stack, *tsan_fiber;
};

struct coroutine {
    struct coroutine_side inside, outside;
    void (*run)(void *);
    void *argument;
};

void coroutine_init(struct coroutine *coroutine, void (*run)(void *), void *argument);
void coroutine_destroy(struct coroutine *coroutine);
void coroutine_enter(void *coroutine);
void coroutine_leave(void *coroutine);

#endif
