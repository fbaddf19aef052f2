/* The program's own code around the collector: fork handlers, and names in snapshots. */
#include "support.h"

static int handlers_run;

static void collect_in_handler(void)
{
    collect();
    handlers_run++;
}

static void count_handlers(void)
{
    _exit(handlers_run != 2);
}

START_TEST(fork_handlers_from_before_the_heap_may_collect)
{
    pthread_atfork(collect_in_handler, collect_in_handler, collect_in_handler);
    open_heap("verify,workers=0");
    ck_assert_int_eq(in_child(count_handlers), 0);
    ck_assert_int_eq(handlers_run, 2);
    close_heap();
}
END_TEST

static void *global;

static const char *name(const void *address, jd_kind kind, void *buffer)
{
    if (kind == JD_NO_KIND)
        return address == &global ? "the \"global\"" : NULL;
    if (kind != JD_DATA)
        return NULL;
    snprintf(buffer, 32, "class %d", *(const int *)address);
    return buffer;
}

START_TEST(snapshots_take_the_runtimes_names)
{
    static char buffer[32], text[16384];
    open_heap(NULL);
    jd_root_add(heap, &global, sizeof global);
    void **pair = global = allocate(JD_REFS, 16);
    for (int i = 0; i < 2; i++) {
        int *instance = allocate(JD_DATA, sizeof *instance);
        *instance = i;
        jd_store(self, &pair[i], instance);
    }
    jd_snapshot_names(heap, name, buffer);

    char path[] = "jackdaw-names-XXXXXX";
    ck_assert_int_eq(close(mkstemp(path)), 0);
    ck_assert_int_eq(jd_snapshot_write(self, path), 0);
    FILE *file = fopen(path, "rb");
    ck_assert(file && fread(text, 1, sizeof text - 1, file) > 0);
    ck_assert(fclose(file) == 0 && unlink(path) == 0);
    ASSERT_HAS(text, "\"class 0\"");
    ASSERT_HAS(text, "\"class 1\"");
    ASSERT_HAS(text, "\"the \\\"global\\\"\"");
    ck_assert_uint_eq(jd_heap_pauses_within(heap, UINT64_MAX), stats().pauses);
    ck_assert_uint_eq(jd_heap_pauses_within(heap, 0), 0);
    close_heap();
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("hooks");
    ANYWHERE(suite, snapshots_take_the_runtimes_names);
    NATIVE(suite, fork_handlers_from_before_the_heap_may_collect);
    return suite;
}
