/* Stores that the inline barrier has only listed so far, and the call that empties the list. */
#include "harness.h"
#include "heaps.h"
#include "mutator/log.h"
#include "mutator/preserving.h"

static struct link **array;

/* The array is old, and holds the only reference to each new pair. */
JDI_NOINLINE static void store_pairs(jd_thread *thread, size_t count)
{
    for (size_t i = 0; i < count; i++)
        jd_store(thread, &array[i], pair_new(thread, i));
}

static jd_thread *open_with_array(size_t count)
{
    jd_thread *thread = open_heap("workers=0");
    array = must_alloc(thread, JD_REFS, count * sizeof(struct link *));
    ck_assert(jd_handle_new(thread, array));
    jd_collect(thread);
    return thread;
}

static void minor_pause(jd_thread *thread)
{
    jdi_pause(thread, (struct jdi_pause_request){.cause = "test", .forced = true});
    JDI_CHECK(heap->pause->mode == JDI_MINOR);
}

static void assert_pairs_live(jd_thread *thread, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ck_assert_msg(pair_is(thread, array[i], i), "pair %zu of %zu was lost", i, count);
}

enum { FEW = 8 };
static const size_t counts[] = {FEW, JDI_LISTED_STORES - 1, JDI_LISTED_STORES,
                                JDI_LISTED_STORES + 1, 5 * (size_t)JDI_LISTED_STORES};

START_TEST(a_threads_own_pause_sees_them)
{
    jd_thread *thread = open_with_array(counts[_i]);
    store_pairs(thread, counts[_i]);
    scrub_stack();
    minor_pause(thread);
    assert_pairs_live(thread, counts[_i]);
}
END_TEST

static AO_t paused;

static void *attach_and_pause(void *unused)
{
    jd_thread *thread = attach();
    minor_pause(thread);
    jd_thread_detach(thread);
    AO_store_release(&paused, true);
    return unused;
}

START_TEST(so_does_one_that_finds_it_blocked)
{
    jd_thread *thread = open_with_array(FEW);
    store_pairs(thread, FEW);
    scrub_stack();
    run_beside(thread, 1, attach_and_pause);
    assert_pairs_live(thread, FEW);
}
END_TEST

START_TEST(and_one_that_stops_it)
{
    jd_thread *thread = open_with_array(FEW);
    store_pairs(thread, FEW);
    scrub_stack();
    pthread_t other = start(attach_and_pause, 0);
    while (!AO_load_acquire(&paused))
        jd_safepoint(thread);
    pthread_join(other, NULL);
    assert_pairs_live(thread, FEW);
}
END_TEST

START_TEST(and_one_after_it_has_detached)
{
    jd_thread *thread = open_with_array(FEW);
    store_pairs(thread, FEW);
    jd_thread_detach(thread);
    run_threads(1, attach_and_pause);
    assert_pairs_live(attach(), FEW);
}
END_TEST

START_TEST(a_slot_that_is_listed_again_is_logged_once)
{
    jd_thread *thread = open_with_array(FEW);
    struct link *pair = pair_new(thread, 0);
    jd_store(thread, &array[0], pair);
    jdi_log_stores(thread);
    const uintptr_t *top = thread->log.gray.top;
    for (size_t i = 0; i < FEW; i++)
        jd_store(thread, &array[1], pair);
    jd_abi_log_stores(thread);
    ck_assert_int_eq(thread->log.gray.top - top, 1);
}
END_TEST

static void (*spoil_registers)(void);
void __real_jdi_log_stores(jd_thread *thread);
void __wrap_jdi_log_stores(jd_thread *thread);

void __wrap_jdi_log_stores(jd_thread *thread)
{
    if (spoil_registers)
        spoil_registers();
    __real_jdi_log_stores(thread);
}

#if defined __x86_64__ && defined __ELF__

/* The assembly below knows this layout. */
static struct registers {
    unsigned char vectors[32][64];
    uint64_t general[7]; /* those that a call may change, but for the detour's own two */
} before, after, junk;

#define LOW "0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15"
#define ALL LOW ", 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31"
#define EACH(numbers, line) ".irp n, " numbers "\n" line "\n.endr\n"
#define EACH_GENERAL(line)                                                                         \
    ".set .Lat, 2048\n" EACH("rax, rcx, rdx, rsi, rdi, r8, r9", line "\n.set .Lat, .Lat + 8")
#define LOAD(move, name, numbers)                                                                  \
    EACH(numbers, move " \\n * 64(%%rbx), %%" name "\\n") EACH_GENERAL("mov .Lat(%%rbx), %%\\n")
#define SAVE(move, name, numbers)                                                                  \
    EACH(numbers, move " %%" name "\\n, \\n * 64(%%r12)") EACH_GENERAL("mov %%\\n, .Lat(%%r12)")
#define CLOBBERED                                                                                  \
    "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "xmm0", "xmm1", "xmm2", "xmm3",   \
        "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13",        \
        "xmm14", "xmm15", "cc", "memory"

/* The detour is taken with the stack pointer at an odd address. */
/* clang-format off */
#define WIDTH(name, move, numbers)                                                                 \
    static void spoil_##name(void)                                                                 \
    {                                                                                              \
        __asm__ volatile(LOAD(move, #name, numbers) : : "b"(&junk) : CLOBBERED);                   \
    }                                                                                              \
    static void call_with_##name(jd_thread *thread)                                                \
    {                                                                                              \
        __asm__ volatile(                                                                          \
            "lea %[after], %%r12\n"                                                                \
            "mov %[thread], %%r10\n"                                                               \
            "lea 1f(%%rip), %%r11\n"                                                               \
            "sub $3, %%rsp\n"                                                                      \
            LOAD(move, #name, numbers)                                                             \
            "jmp *%[detour]\n"                                                                     \
            "1:\n"                                                                                 \
            SAVE(move, #name, numbers)                                                             \
            "add $3, %%rsp\n"                                                                      \
            : [after] "+m"(after)                                                                  \
            : "b"(&before), [thread] "r"(thread), [detour] "r"(thread->abi.detour)                 \
            : "r12", CLOBBERED);                                                                   \
    }
/* clang-format on */

WIDTH(xmm, "movdqu", LOW)
WIDTH(ymm, "vmovdqu", LOW)
WIDTH(zmm, "vmovdqu64", ALL)

START_TEST(the_detour_preserves_registers)
{
    const struct {
        void (*call)(jd_thread *), (*spoil)(void);
        size_t count, bytes;
    } widths[] = {{call_with_xmm, spoil_xmm, 16, 16},
                  {call_with_ymm, spoil_ymm, 16, 32},
                  {call_with_zmm, spoil_zmm, 32, 64}};
    jd_thread *thread = open_with_array(FEW);
    if (_i == 0)
        AO_store(&jdi_uses_xsave, false);
    uint64_t seed = 1;
    for (size_t i = 0; i < sizeof before; i++)
        ((unsigned char *)&before)[i] = (unsigned char)random_below(&seed, 256);

    store_pairs(thread, FEW);
    spoil_registers = widths[_i].spoil;
    widths[_i].call(thread);
    ck_assert_ptr_eq(thread->abi.next_store, thread->stores);
    for (size_t i = 0; i < widths[_i].count; i++)
        ck_assert_mem_eq(after.vectors[i], before.vectors[i], widths[_i].bytes);
    ck_assert_mem_eq(after.general, before.general, sizeof after.general);
}
END_TEST

#endif

Suite *test_suite(void)
{
    Suite *suite = suite_create("listed");
    TCase *group = add_case(suite, "stores");
    tcase_add_loop_test(group, a_threads_own_pause_sees_them, 0, LENGTH(counts));
    tcase_add_test(group, so_does_one_that_finds_it_blocked);
    tcase_add_test(group, and_one_that_stops_it);
    tcase_add_test(group, and_one_after_it_has_detached);
    tcase_add_test(group, a_slot_that_is_listed_again_is_logged_once);
#if defined __x86_64__ && defined __ELF__
    int widths = __builtin_cpu_supports("avx512f") ? 3 : __builtin_cpu_supports("avx") ? 2 : 1;
    tcase_add_loop_test(group, the_detour_preserves_registers, 0, widths);
#endif
    return suite;
}
