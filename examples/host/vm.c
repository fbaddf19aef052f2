/* Each VM has a heap and one jd_thread. It has left the heap whenever the host has control, so the
 * host may block, call other VMs, or pass this one to another thread. */
#include "vm.h"

#include <jackdaw.h>
#include <stdio.h>
#include <stdlib.h>

struct node {
    struct node *next;
    long number, length; /* of the list that starts here */
};

struct vm {
    jd_heap *heap;
    jd_thread *thread;
    jd_kind node_kind;
    struct node *list; /* a root: between calls, no stack is one */
};

static _Thread_local const char *error;

const char *vm_error(void)
{
    return error ? error : jd_last_error();
}

/* A NULL `reason` stands for the collector's. */
static long fail(const char *reason)
{
    error = reason;
    return -1;
}

struct vm *vm_create(unsigned limit_mib)
{
    struct vm *vm = calloc(1, sizeof *vm);
    if (!vm)
        return fail("no memory for a VM"), NULL;
    char options[64]; /* a small heap needs no workers */
    snprintf(options, sizeof options, "max-heap=%uM,workers=0", limit_mib);
    if ((vm->heap = jd_heap_create(options)) &&
        (vm->node_kind = jd_kind_bitmap(vm->heap, "node", 1 << 0, 3)) &&
        jd_root_add(vm->heap, &vm->list, sizeof vm->list) == 0 &&
        (vm->thread = jd_thread_attach(vm->heap)) && jd_leave(vm->thread) == 0)
        return vm;
    vm_destroy(vm);
    return fail(NULL), NULL;
}

/* With finalizers, this would begin with jd_enter and jd_finalizers_run_all. */
void vm_destroy(struct vm *vm)
{
    jd_thread_detach(vm->thread);
    jd_heap_destroy(vm->heap);
    free(vm);
}

static bool push(struct vm *vm, struct node **list, long number)
{
    struct node *node = jd_alloc(vm->thread, vm->node_kind, sizeof *node);
    if (!node)
        return false;
    *node = (struct node){*list, number, *list ? (*list)->length + 1 : 1};
    *list = node;
    return true;
}

/* Not inlined, so that its references are off the stack by jd_leave, where `verify` looks. */
static __attribute__((noinline)) long interpret(struct vm *vm, const char *script)
{
    struct node *list = vm->list;
    for (; *script; script++) {
        if (*script >= '0' && *script <= '9') {
            if (!push(vm, &list, *script - '0'))
                return fail(NULL);
        } else if (*script == 'd') {
            for (const struct node *node = list; node; node = node->next)
                if (!push(vm, &list, node->number))
                    return fail(NULL);
        } else if (*script == 'h') {
            for (long count = list ? list->length / 2 : 0; list && count > 0; count--)
                list = list->next;
        } else {
            return fail("a script has only digits, d and h");
        }
    }
    vm->list = list;
    long sum = 0;
    for (; list; list = list->next)
        sum += list->number;
    return sum;
}

long vm_run(struct vm *vm, const char *script)
{
    if (jd_enter(vm->thread) != 0)
        return fail(NULL);
    long sum = interpret(vm, script);
    jd_leave(vm->thread);
    return sum;
}
