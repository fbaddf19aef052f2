/* Shared by the programs that test libgc.so.1 through <gc.h>. Each lists its cases, or takes the
 * name of one and, for a large heap, any further argument. */
#ifndef CLIENT_H
#define CLIENT_H

#define GC_THREADS
#include <gc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NOINLINE __attribute__((noinline))
#define MIB ((size_t)1 << 20)
#define CHECK(condition) ((condition) ? (void)0 : failed(__FILE__, __LINE__, #condition))

static inline _Noreturn void failed(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
    abort();
}

struct cell {
    struct cell *next;
    uintptr_t stamp;
};

static inline struct cell *cell_new(struct cell *next, uintptr_t stamp)
{
    struct cell *cell = GC_MALLOC(sizeof *cell);
    CHECK(cell && !cell->next && !cell->stamp);
    *cell = (struct cell){next, stamp};
    return cell;
}

/* Overwrites cells that were wrongly freed. */
static inline void churn(size_t bytes)
{
    for (size_t i = 0; i < bytes / 32; i++)
        cell_new(NULL, 1);
}

static inline void collect_and_churn(void)
{
    GC_gcollect();
    churn(2 * MIB);
}

/* Large enough for the drop-in to track pages. */
static inline void make_heap_large(void)
{
    static void *volatile ballast;
    ballast = GC_MALLOC(40 * MIB);
    GC_gcollect();
    CHECK(ballast);
}

struct test {
    const char *name;
    void (*run)(void);
};

static inline int run_test(const struct test *tests, size_t count, int argc, char **argv)
{
    for (size_t i = 0; i < count; i++) {
        if (argc < 2) {
            puts(tests[i].name);
        } else if (strcmp(argv[1], tests[i].name) == 0) {
            GC_INIT();
            if (argc > 2)
                make_heap_large();
            tests[i].run();
            return EXIT_SUCCESS;
        }
    }
    return argc < 2 ? EXIT_SUCCESS : EXIT_FAILURE;
}

#define TEST(function)                                                                             \
    {                                                                                              \
#function, function                                                                        \
    }
#define MAIN(...)                                                                                  \
    int main(int argc, char **argv)                                                                \
    {                                                                                              \
        static const struct test tests[] = {__VA_ARGS__};                                          \
        return run_test(tests, sizeof tests / sizeof *tests, argc, argv);                          \
    }

#endif
