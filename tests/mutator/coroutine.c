/* Coroutines on ucontext. */
#include "coroutine.h"

#include <sys/mman.h>

#include "backend.h"
#include "os/sanitizer.h"

enum { STACK_BYTES = 1 << 20 };

JDI_IF_LINKED(void, __sanitizer_start_switch_fiber, void **fake, const void *stack, size_t bytes);
JDI_IF_LINKED(void, __sanitizer_finish_switch_fiber, void *fake, const void **stack, size_t *bytes);
JDI_IF_LINKED(void *, __tsan_get_current_fiber, void);
JDI_IF_LINKED(void *, __tsan_create_fiber, unsigned flags);
JDI_IF_LINKED(void, __tsan_destroy_fiber, void *fiber);
JDI_IF_LINKED(void, __tsan_switch_to_fiber, void *fiber, unsigned flags);

static void arrive(struct coroutine_side *here, struct coroutine_side *there)
{
    if (__sanitizer_finish_switch_fiber)
        __sanitizer_finish_switch_fiber(here->fake_stack, &there->stack, &there->bytes);
}

static void cross(struct coroutine_side *here, struct coroutine_side *there)
{
    if (__sanitizer_start_switch_fiber)
        __sanitizer_start_switch_fiber(&here->fake_stack, there->stack, there->bytes);
    if (__tsan_switch_to_fiber) {
        here->tsan_fiber = __tsan_get_current_fiber();
        __tsan_switch_to_fiber(there->tsan_fiber, 0);
    }
    swapcontext(&here->context, &there->context);
    arrive(here, there);
}

static void begin(unsigned high, unsigned low)
{
    struct coroutine *coroutine = (struct coroutine *)((uintptr_t)high << 32 | low);
    arrive(&coroutine->inside, &coroutine->outside);
    coroutine->run(coroutine->argument);
}

void coroutine_init(struct coroutine *coroutine, void (*run)(void *), void *argument)
{
    void *stack =
        mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (stack == MAP_FAILED)
        fail("no memory for a fiber's stack");
    *coroutine = (struct coroutine){
        .inside = {.stack = stack, .bytes = STACK_BYTES}, .run = run, .argument = argument};
    if (__tsan_create_fiber)
        coroutine->inside.tsan_fiber = __tsan_create_fiber(0);
    ucontext_t *context = &coroutine->inside.context;
    getcontext(context);
    context->uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    makecontext(context, (void (*)(void))begin, 2, (unsigned)((uintptr_t)coroutine >> 32),
                (unsigned)(uintptr_t)coroutine);
}

void coroutine_destroy(struct coroutine *coroutine)
{
    if (__tsan_destroy_fiber)
        __tsan_destroy_fiber(coroutine->inside.tsan_fiber);
    munmap((void *)coroutine->inside.stack, STACK_BYTES);
}

void coroutine_enter(void *argument)
{
    struct coroutine *coroutine = argument;
    cross(&coroutine->outside, &coroutine->inside);
}

void coroutine_leave(void *argument)
{
    struct coroutine *coroutine = argument;
    cross(&coroutine->inside, &coroutine->outside);
}
