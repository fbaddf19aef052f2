/* Switching stacks on x86-64, for musl and Windows, which lack these three calls. */
#include <stdarg.h>
#include <stdint.h>
#include <ucontext.h>

#define SYSTEM_V __attribute__((sysv_abi)) /* on Windows, its caller saves the other registers */

enum { SAVED_REGISTERS = 6 };

SYSTEM_V void thin_switch(void **leaving, void *entering);
SYSTEM_V void thin_begin(void);

__asm__(".text\n"
        "thin_switch:\n"
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "ret\n"
        "thin_begin:\n"
        "mov %r15, %rdi; mov %r14, %rsi; mov %r13, %rdx\n"
        "call *%r12\n"
        "ud2\n");

static void **saved_stack_pointer(const ucontext_t *context)
{
    return (void **)&context->uc_mcontext;
}

static SYSTEM_V void call_entry(void (*entry)(int, int), int first, int second)
{
    entry(first, second);
}

int getcontext(ucontext_t *context)
{
    *context = (ucontext_t){0};
    return 0;
}

/* The entry takes at most two arguments, and never returns. */
void makecontext(ucontext_t *context, void (*entry)(void), int count, ...)
{
    uintptr_t top = ((uintptr_t)context->uc_stack.ss_sp + context->uc_stack.ss_size) / 16 * 16;
    uintptr_t *frame = (uintptr_t *)top - SAVED_REGISTERS - 1;
    va_list arguments;
    va_start(arguments, count);
    frame[0] = (uintptr_t)entry;
    frame[1] = count > 0 ? va_arg(arguments, unsigned) : 0;
    frame[2] = count > 1 ? va_arg(arguments, unsigned) : 0;
    va_end(arguments);
    frame[3] = (uintptr_t)call_entry;
    frame[4] = frame[5] = 0;
    frame[SAVED_REGISTERS] = (uintptr_t)thin_begin;
    *saved_stack_pointer(context) = frame;
}

int swapcontext(ucontext_t *leaving, const ucontext_t *entering)
{
    thin_switch(saved_stack_pointer(leaving), *saved_stack_pointer(entering));
    return 0;
}
