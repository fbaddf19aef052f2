/* The record of written pages by itself, with whichever source this kernel has. Without arguments
 * it lists its cases; `source` prints the source's name, or "none". */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/linux/dirty.h"

#define CHECK(condition) ((condition) ? (void)0 : failed(__LINE__, #condition))

enum { PIECE = 2048, PAGES = 4 * PIECE }; /* the window, which is mapped piece by piece */

static struct jdi_dirty record;
static size_t page_bytes;
static char *window;
static bool reported[PAGES];
static size_t reported_count;

static _Noreturn void failed(int line, const char *condition)
{
    fprintf(stderr, "line %d: failed: %s (%zu pages reported)\n", line, condition, reported_count);
    abort();
}

static char *at(size_t page)
{
    return window + page * page_bytes;
}

static void map_piece(size_t piece)
{
    char *start = at(piece * PIECE);
    CHECK(mmap(start, PIECE * page_bytes, PROT_READ | PROT_WRITE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == start);
    madvise(start, PIECE * page_bytes, MADV_HUGEPAGE);
    memset(start, 1, PIECE * page_bytes);
    madvise(start, PIECE * page_bytes, MADV_NOHUGEPAGE); /* as the heap does */
}

static void note(uintptr_t start, uintptr_t end, void *data)
{
    (void)data;
    for (; start < end; start += page_bytes, reported_count++)
        reported[(start - (uintptr_t)window) / page_bytes] = true;
}

static enum jdi_dirty_scanned scan(size_t pages)
{
    memset(reported, 0, sizeof reported);
    reported_count = 0;
    return jdi_dirty_scan(&record, pages * page_bytes, note, NULL);
}

/* How many pages a scan reports. */
static size_t written(size_t pages)
{
    CHECK(scan(pages) == JDI_DIRTY_COMPLETE);
    return reported_count;
}

static void protect(size_t first, size_t count)
{
    jdi_dirty_protect(&record, (uintptr_t)at(first), count * page_bytes);
}

static enum jdi_dirty_opening reopen(void)
{
    jdi_dirty_close(&record);
    return jdi_dirty_open(&record, (uintptr_t)window, PIECE * page_bytes);
}

static bool bits_are_left_over;

/* Stands in for the C library's, so that the next range to be registered can read as protected. */
int ioctl(int file, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    int result = (int)syscall(SYS_ioctl, file, request, argument);
    if (request == UFFDIO_REGISTER && bits_are_left_over) {
        struct uffdio_writeprotect bits = {((struct uffdio_register *)argument)->range,
                                           UFFDIO_WRITEPROTECT_MODE_WP};
        CHECK(syscall(SYS_ioctl, file, UFFDIO_WRITEPROTECT, &bits) == 0);
        bits_are_left_over = false;
    }
    return result;
}

/* Each case begins with the first piece mapped, in huge pages if possible, and protected. */

static void exactly_the_written_pages_are_reported(void)
{
    CHECK(written(PIECE) == 0);
    *at(0) = *at(63) = *at(64) = *at(700) = *at(PIECE - 1) = 2;
    for (int again = 0; again < 2; again++) {
        CHECK(written(PIECE) == 5);
        CHECK(reported[0] && reported[63] && reported[64] && reported[700] && reported[PIECE - 1]);
    }
    protect(63, 2);
    CHECK(written(PIECE) == 3);
    *at(64) = 3;
    CHECK(written(PIECE) == 4 && reported[64]);
}

static void nothing_is_protected_at_first(void)
{
    CHECK(reopen() == JDI_DIRTY_OPEN && written(PIECE) == PIECE);
}

static void system_calls_and_discarded_pages_are_seen(void)
{
    int ends[2];
    CHECK(pipe(ends) == 0 && write(ends[1], "x", 1) == 1 && read(ends[0], at(5), 1) == 1);
    CHECK(madvise(at(512), 1024 * page_bytes, MADV_DONTNEED) == 0);
    CHECK(written(PIECE) >= 1 && reported[5]);
    protect(0, PIECE);
    CHECK(*(volatile char *)at(600) == 0);
    *at(600) = *at(1100) = 2;
    CHECK(written(PIECE) >= 2 && reported[600] && reported[1100]);
}

static void growth_is_reported_and_nothing_else(void)
{
    for (size_t piece = 1; piece < 4; piece++) {
        size_t pages = (piece + 1) * PIECE;
        map_piece(piece);
        protect(0, pages); /* too early for the new piece */
        CHECK(written(pages) == PIECE && reported[pages - 1]);
        protect(0, pages);
        *at(pages - 9) = 2;
        CHECK(written(pages) == 1 && reported[pages - 9]);
    }
}

static void after_a_restart_only_new_writes_are_reported(void)
{
    jdi_dirty_unprotect(&record, (uintptr_t)at(0), PIECE * page_bytes);
    memset(at(0), 2, PIECE * page_bytes);
    map_piece(1);
    CHECK(jdi_dirty_restart(&record, 2 * PIECE * page_bytes));
    protect(0, 2 * PIECE);
    *at(7) = *at(PIECE + 7) = 3;
    CHECK(written(2 * PIECE) == 2 && reported[7] && reported[PIECE + 7]);
}

static void a_hole_may_be_filled_later(void)
{
    map_piece(2);
    written(3 * PIECE);
    protect(0, 3 * PIECE);
    map_piece(1);
    CHECK(written(3 * PIECE) == PIECE && reported[PIECE]);
    protect(0, 3 * PIECE);
    *at(PIECE + 7) = 2;
    CHECK(written(3 * PIECE) == 1 && reported[PIECE + 7]);
}

/* A shared mapping of a read-only file cannot be registered with userfaultfd. */
static void a_foreign_mapping_spoils_only_its_neighbourhood(void)
{
    map_piece(1);
    int file = open("/proc/self/exe", O_RDONLY);
    CHECK(mmap(at(PIECE), page_bytes, PROT_READ, MAP_SHARED | MAP_FIXED, file, 0) == at(PIECE));
    written(2 * PIECE);
    protect(PIECE + 1, 511);
    protect(PIECE + 512, PIECE - 512);
    *at(3) = *at(PIECE + 1) = *at(2 * PIECE - 1) = 2;
    CHECK(written(2 * PIECE) <= 2 + 512);
    CHECK(reported[3] && reported[PIECE + 1] && reported[2 * PIECE - 1]);
}

static void a_child_without_fork_handlers_has_its_own_record(void)
{
    int status;
    *at(1) = 2;
    pid_t child = _Fork();
    if (child == 0) {
        protect(0, PIECE);
        CHECK(scan(PIECE) == JDI_DIRTY_LOST && reopen() == JDI_DIRTY_OPEN);
        protect(0, PIECE);
        *at(2) = 2;
        CHECK(written(PIECE) == 1 && reported[2]);
        _exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    *at(3) = 2;
    CHECK(written(PIECE) == 2 && reported[1] && reported[3]);
}

static void clearing_by_someone_else_hides_nothing(void)
{
    *at(1) = 2;
    CHECK(write(open("/proc/self/clear_refs", O_WRONLY), "4", 1) == 1);
    CHECK(scan(PIECE) == JDI_DIRTY_LOST || reported[1]);
}

static void closed_descriptors_lose_the_record(void)
{
    for (int number = 3; number < 300; number++)
        close(number);
    CHECK(scan(PIECE) == JDI_DIRTY_LOST && reopen() == JDI_DIRTY_OPEN);
}

static void bits_that_outlast_a_closed_descriptor_are_dropped(void)
{
    bits_are_left_over = true;
    closed_descriptors_lose_the_record();
    CHECK(written(PIECE) == PIECE);
}

/* The kernel is slow to enlarge that table, and a pause would wait for it. */
static void descriptors_fit_the_first_table(void)
{
    closed_descriptors_lose_the_record();
    CHECK(record.pagemap.number > 32 && record.pagemap.number < 64 && record.faults.number < 64);
}

static void a_shortage_of_descriptors_passes(void)
{
    enum { LIMIT = 64 };
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}) == 0);
    while (dup(STDERR_FILENO) >= 0)
        continue;
    *at(1) = 2;
    CHECK(written(PIECE) == 1);
    CHECK(reopen() == JDI_DIRTY_LATER);
    for (int number = 3; number < LIMIT; number++)
        close(number);
    CHECK(reopen() == JDI_DIRTY_OPEN);
}

static atomic_bool writer_done;

static void *write_each_page_once(void *unused)
{
    for (size_t page = 0; page < PIECE; page++) {
        *(volatile char *)at(page) = 2;
        for (volatile int spin = 0; spin < 20000; spin++)
            continue;
    }
    writer_done = true;
    return unused;
}

/* Keeps a copy of each page's first byte, in the way that dirty.h lays down. */
static void a_running_thread_is_not_missed_in_silence(void)
{
    static char copy[PIECE];
    pthread_t writer;
    CHECK(pthread_create(&writer, NULL, write_each_page_once, NULL) == 0);
    for (bool last = false; !last;) {
        last = writer_done;
        enum jdi_dirty_scanned scanned = scan(PIECE);
        CHECK(scanned != JDI_DIRTY_LOST);
        for (size_t page = 0; page < PIECE; page++) {
            if (reported[page])
                protect(page, 1);
            if (reported[page] || scanned == JDI_DIRTY_RACED)
                copy[page] = *(volatile char *)at(page);
        }
    }
    pthread_join(writer, NULL);
    for (size_t page = 0; page < PIECE; page++)
        CHECK(copy[page] == 2);
}

/* clang-format off */
#define CASE(function) {#function, function}
/* clang-format on */

static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    CASE(exactly_the_written_pages_are_reported),
    CASE(nothing_is_protected_at_first),
    CASE(system_calls_and_discarded_pages_are_seen),
    CASE(growth_is_reported_and_nothing_else),
    CASE(after_a_restart_only_new_writes_are_reported),
    CASE(a_hole_may_be_filled_later),
    CASE(a_foreign_mapping_spoils_only_its_neighbourhood),
    CASE(a_child_without_fork_handlers_has_its_own_record),
    CASE(clearing_by_someone_else_hides_nothing),
    CASE(closed_descriptors_lose_the_record),
    CASE(bits_that_outlast_a_closed_descriptor_are_dropped),
    CASE(descriptors_fit_the_first_table),
    CASE(a_shortage_of_descriptors_passes),
    CASE(a_running_thread_is_not_missed_in_silence),
};

int main(int argc, char **argv)
{
    page_bytes = jdi_page_bytes();
    window = (char *)((uintptr_t)1 << 37); /* far from where the kernel puts things */
    map_piece(0);
    bool open = reopen() == JDI_DIRTY_OPEN;
    if (argc > 1 && strcmp(argv[1], "source") == 0)
        return puts(open ? jdi_dirty_source_name(&record) : "none") < 0;
    protect(0, PIECE);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        if (argc < 2) {
            puts(cases[i].name);
        } else if (strcmp(argv[1], cases[i].name) == 0) {
            CHECK(open);
            cases[i].run();
            return EXIT_SUCCESS;
        }
    }
    return argc < 2 ? EXIT_SUCCESS : EXIT_FAILURE;
}
