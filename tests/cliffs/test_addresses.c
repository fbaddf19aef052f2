/* A heap takes addresses as it grows, and shares them with the rest of the process. */
#include "../api/support.h"

#include <sys/mman.h>
#include <sys/resource.h>

START_TEST(one_object_takes_few_addresses)
{
    size_t mapped = status_bytes("VmSize"), writable = status_bytes("VmData");
    open_heap(NULL);
    token(1);
    ck_assert_uint_lt(status_bytes("VmSize") - mapped, 64 * MIB);
    ck_assert_uint_lt(status_bytes("VmData") - writable, 64 * MIB);
}
END_TEST

static void *return_argument(void *argument)
{
    return argument;
}

/* The limit comes before the heap, or after it. */
START_TEST(a_limit_leaves_the_program_what_the_heap_does_not_use)
{
    size_t most = status_bytes("VmSize") + GIB;
    if (_i)
        open_heap(NULL);
    REQUIRE(setrlimit(RLIMIT_AS, &(struct rlimit){most, most}) == 0);
    if (!_i)
        open_heap(NULL);
    void **list = make_list(32 * MIB / KIB, KIB);
    void *block = malloc(640 * MIB);
    ck_assert(block && join(spawn(return_argument, block)) == block);
    free(block);
    ck_assert_uint_eq(list_length(list), 32 * MIB / KIB);
}
END_TEST

/* Like the kernel, it takes the first place that is free, here among those ahead of the heap. */
static char *map_in_the_way(size_t bytes)
{
    char *object = token(1), *place = object - (uintptr_t)object % MIB + MIB + 64 * KIB;
    for (; place < object + 8 * MIB; place += MIB) {
        char *got = mmap(place, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (got == place)
            break;
        munmap(got, bytes);
    }
    REQUIRE(place < object + 8 * MIB);
    return place;
}

START_TEST(another_mapping_in_the_way_costs_only_room)
{
    enum { FOREIGN_BYTES = 640 << 10, CELLS = 16 << 10 };
    open_heap("verify");
    char *foreign = memset(map_in_the_way(FOREIGN_BYTES), 'f', FOREIGN_BYTES);
    void **list = make_list(CELLS, KIB);
    collect();
    size_t above = 0, offset = 0;
    for (void **cell = list; cell; cell = *cell, offset = (offset + 4112) % FOREIGN_BYTES) {
        above += (char *)cell > foreign;
        jd_store(self, &cell[1], foreign + offset);
        jd_store(self, foreign + offset, cell);
        memset(foreign + offset, 'f', sizeof cell);
    }
    memset(allocate(JD_DATA, 8 * MIB), 0, 8 * MIB);
    collect();
    ck_assert(above > 0 && list_length(list) == CELLS && !jd_base(self, foreign));
    close_heap();
    for (size_t i = 0; i < FOREIGN_BYTES; i++)
        REQUIRE(foreign[i] == 'f');
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("addresses");
    ANYWHERE(suite, another_mapping_in_the_way_costs_only_room);
    tcase_add_loop_test(NATIVE(suite, one_object_takes_few_addresses),
                        a_limit_leaves_the_program_what_the_heap_does_not_use, 0, 2);
    return suite;
}
