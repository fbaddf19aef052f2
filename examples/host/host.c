/* A host that runs 1,000 VMs from four threads. Each round gives every VM to another thread. In
 * each, a few VMs run a script that exceeds their limit, which harms neither them nor the others.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "vm.h"

enum { VMS = 1000, THREADS = 4, ROUNDS = 4, LIMIT_MIB = 1, GREEDY_EVERY = 199 };

static const char greedy[] = "1dddddddddddddddddddddddddddddd"; /* a billion numbers */

static struct guest {
    struct vm *vm;
    long sum; /* what its list should add up to */
} guests[VMS];

static int round_number;
static atomic_int right_answers, limits_reached;

static void serve(int number)
{
    struct guest *guest = &guests[number];
    if (number % GREEDY_EVERY == round_number && vm_run(guest->vm, greedy) < 0 &&
        strstr(vm_error(), "out of memory"))
        limits_reached++;

    /* Adds a digit, and then makes garbage. */
    int digit = (number + round_number) % 10;
    char script[16];
    snprintf(script, sizeof script, "%dddddddhhhhhh", digit);
    guest->sum += digit;
    long sum = vm_run(guest->vm, script);
    if (sum == guest->sum)
        right_answers++;
    else
        fprintf(stderr, "host: VM %d: %s\n", number, sum < 0 ? vm_error() : "a wrong sum");
}

static void *serve_share(void *first)
{
    for (int number = *(int *)first; number < VMS; number += THREADS)
        serve(number);
    return NULL;
}

static _Noreturn void give_up(const char *reason)
{
    fprintf(stderr, "host: %s\n", reason);
    exit(EXIT_FAILURE);
}

static void run_round(void)
{
    pthread_t threads[THREADS];
    int firsts[THREADS];
    for (int i = 0; i < THREADS; i++) {
        firsts[i] = (i + round_number) % THREADS;
        if (pthread_create(&threads[i], NULL, serve_share, &firsts[i]) != 0)
            give_up("cannot start a thread");
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL); /* this thread is in no heap, so it needs no jd_blocking */
}

int main(void)
{
    for (int i = 0; i < VMS; i++)
        if (!(guests[i].vm = vm_create(LIMIT_MIB)))
            give_up(vm_error());
    for (round_number = 0; round_number < ROUNDS; round_number++)
        run_round();
    for (int i = 0; i < VMS; i++)
        vm_destroy(guests[i].vm);
    printf("%d VMs gave %d right answers, and %d scripts reached their limit\n", VMS,
           (int)right_answers, (int)limits_reached);
    return right_answers == VMS * ROUNDS ? EXIT_SUCCESS : EXIT_FAILURE;
}
