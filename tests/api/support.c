/* What the tests of the public API share. */
#include "support.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

jd_heap *heap;
_Thread_local jd_thread *self;

TCase *add_case(Suite *suite, bool native, const TTest **tests)
{
    TCase *group = tcase_create(native ? "native" : "anywhere");
    tcase_set_timeout(group, 120);
    if (native)
        tcase_set_tags(group, "native");
    while (*tests)
        tcase_add_test(group, *tests++);
    suite_add_tcase(suite, group);
    unsetenv("JACKDAW_OPTIONS");
    return group;
}

size_t scaled(size_t full, size_t small)
{
    const char *scale = getenv("TEST_SCALE");
    return scale && strcmp(scale, "small") == 0 ? small : full;
}

void open_heap(const char *options)
{
    char all[256]; /* an emulator takes half a second to reserve the default heap's addresses */
    snprintf(all, sizeof all, "%s%s", scaled(false, true) ? "max-heap=256M," : "",
             options ? options : "");
    REQUIRE((heap = jd_heap_create(all)));
    REQUIRE((self = jd_thread_attach(heap)));
}

void open_heap_in_cgroup(const char *const *files)
{
    LINUX_ONLY("cgroups");
    char option[] = "cgroup=/tmp/jackdaw-cgroup-XXXXXX", *folder = strchr(option, '/');
    REQUIRE(mkdtemp(folder) && chdir(folder) == 0);
    for (const char *const *pair = files; *pair; pair += 2) {
        FILE *file = fopen(pair[0], "w");
        REQUIRE(file && fputs(pair[1], file) >= 0 && fclose(file) == 0);
    }
    REQUIRE((heap = jd_heap_create(option)) && (self = jd_thread_attach(heap)));
    for (const char *const *pair = files; *pair; pair += 2)
        unlink(*pair);
    rmdir(folder);
}

void close_heap(void)
{
    jd_thread_detach(self);
    self = NULL;
    jd_heap_destroy(heap);
}

jd_stats stats(void)
{
    jd_stats result;
    jd_heap_stats(heap, &result, sizeof result);
    return result;
}

void *allocate(jd_kind kind, size_t bytes)
{
    void *object = jd_alloc(self, kind, bytes);
    REQUIRE(object);
    return object;
}

__attribute__((noinline, no_sanitize("address"))) void wipe_stack(void)
{
    char below[16 * KIB];
    explicit_bzero(below, sizeof below);
}

void collect(void)
{
    wipe_stack();
    jd_collect(self);
}

void *token(uintptr_t number)
{
    uintptr_t *words = allocate(JD_DATA, 2 * sizeof *words);
    words[0] = number;
    words[1] = ~number;
    return words;
}

bool is_token(const void *object, uintptr_t number)
{
    const uintptr_t *words = object;
    return words && jd_base(self, words) == words && words[0] == number && words[1] == ~number;
}

bool exists(void *const *place)
{
    return jd_base(self, *place) == *place;
}

void churn(size_t bytes)
{
    for (size_t i = 0; i < bytes / 16; i++)
        token(UINTPTR_MAX);
}

void next_pause(void)
{
    wipe_stack();
    for (uint64_t pauses = stats().pauses; stats().pauses == pauses;)
        churn(64 * KIB);
}

static void *nap(void *unused)
{
    usleep(1000);
    return unused;
}

void breathe(void)
{
    jd_blocking(self, nap, NULL);
}

void configure(const char *options)
{
    REQUIRE(jd_heap_configure(heap, options) == 0);
}

bool is_asked_to_stop(void)
{
    return __atomic_load_n(&((jd_abi_thread *)(void *)self)->stop, __ATOMIC_ACQUIRE);
}

void **make_list(size_t cells, size_t cell_bytes)
{
    void **list = NULL;
    while (cells-- > 0) {
        void **cell = allocate(JD_REFS, cell_bytes);
        jd_store(self, cell, list);
        list = cell;
    }
    return list;
}

size_t list_length(void **list)
{
    size_t length = 0;
    for (; list; list = *list, length++)
        REQUIRE(jd_base(self, list) == list);
    return length;
}

pthread_t spawn(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, run, argument) == 0);
    return thread;
}

static void *await_thread(void *thread)
{
    void *result;
    REQUIRE(pthread_join(*(pthread_t *)thread, &result) == 0);
    return result;
}

void *join(pthread_t thread)
{
    return jd_blocking(self, await_thread, &thread);
}

#ifdef _WIN32

static char captured[FILENAME_MAX];

static int open_capture(void)
{
    snprintf(captured, sizeof captured, "%s/jackdaw-stderr-%d", getenv("TEMP"), getpid());
    return open(captured, O_WRONLY | O_CREAT | O_TRUNC | O_BINARY | O_TEMPORARY, 0600);
}

static ssize_t read_capture(char *text, size_t most_bytes, off_t offset)
{
    int file = open(captured, O_RDONLY | O_BINARY | O_TEMPORARY);
    lseek(file, offset, SEEK_SET);
    ssize_t length = read(file, text, (unsigned)most_bytes);
    close(file);
    return length;
}

static void call_body(intptr_t distance)
{
    ((void (*)(void))((intptr_t)call_body + distance))();
}

int in_child(void (*body)(void))
{
    capture_stderr();
    return run_apart(call_body, (intptr_t)body - (intptr_t)call_body, 0);
}

#else

static int open_capture(void)
{
    char name[] = "/tmp/jackdaw-stderr-XXXXXX";
    int file = mkstemp(name);
    unlink(name);
    return file;
}

static ssize_t read_capture(char *text, size_t most_bytes, off_t offset)
{
    return pread(STDERR_FILENO, text, most_bytes, offset);
}

int in_child(void (*body)(void))
{
    capture_stderr();
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        body();
        exit(0);
    }
    int status;
    REQUIRE(waitpid(child, &status, 0) == child);
    return status;
}

#endif

static off_t read_so_far;

void capture_stderr(void)
{
    int file = open_capture();
    REQUIRE(dup2(file, STDERR_FILENO) >= 0);
    close(file);
    read_so_far = 0;
}

const char *complaints(void)
{
    static char text[8 * KIB];
    ssize_t length = read_capture(text, sizeof text - 1, read_so_far);
    REQUIRE(length >= 0);
    read_so_far += length;
    text[length] = '\0';
    return text;
}

static double read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

double seconds(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

double cpu_seconds(void)
{
    return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

size_t status_bytes(const char *field)
{
    UNIX_ONLY("/proc");
    char text[8 * KIB] = "";
    FILE *file = fopen("/proc/self/status", "r");
    REQUIRE(file && fread(text, 1, sizeof text - 1, file) > 0 && strstr(text, field));
    fclose(file);
    return strtoul(strstr(text, field) + strlen(field) + 1, NULL, 10) * KIB;
}

size_t count_mappings(void)
{
    UNIX_ONLY("/proc");
    size_t lines = 0;
    FILE *file = fopen("/proc/self/maps", "r");
    REQUIRE(file);
    for (int letter; (letter = getc(file)) != EOF;)
        lines += letter == '\n';
    fclose(file);
    return lines;
}

size_t count_entries(const char *folder)
{
    UNIX_ONLY("/proc");
    size_t count = 0;
    DIR *entries = opendir(folder);
    REQUIRE(entries);
    for (struct dirent *entry; (entry = readdir(entries));)
        count += entry->d_name[0] != '.';
    closedir(entries);
    return count;
}
