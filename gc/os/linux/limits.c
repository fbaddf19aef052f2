/* The CPUs and memory that affinity and cgroups leave to the process. */
#include "os/limits.h"

#include <limits.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "os/check.h"
#include "os/memory.h"
#include "os/sync.h"

#define USUAL_ROOT "/sys/fs/cgroup"
#define V1_UNLIMITED (1L << 62) /* version 1 spells "no limit" as nearly LONG_MAX */

static FILE *open_in(const char *folder, const char *name)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path)
        return NULL;
    return fopen(path, "re");
}

/* How many numbers begin the file: 0 to 2. A missing file and "max" both have none. */
static int read_numbers(const char *folder, const char *name, long numbers[2])
{
    FILE *file = open_in(folder, name);
    if (!file)
        return 0;
    int count = fscanf(file, "%ld %ld", &numbers[0], &numbers[1]);
    fclose(file);
    return JDI_MAX(count, 0);
}

/* 0 unless the file begins with a positive number. */
static long read_number(const char *folder, const char *name)
{
    long numbers[2];
    return read_numbers(folder, name, numbers) ? JDI_MAX(numbers[0], 0) : 0;
}

/* Version 1's tightest limit, with those of ancestors that a container hides. 0 if unknown. */
static long read_inherited_limit(const char *folder)
{
    static const char key[] = "hierarchical_memory_limit ";
    FILE *file = open_in(folder, "memory.stat");
    if (!file)
        return 0;
    long bytes = 0;
    for (char line[128]; bytes == 0 && fgets(line, sizeof line, file);)
        if (strncmp(line, key, strlen(key)) == 0)
            bytes = strtol(line + strlen(key), NULL, 10);
    fclose(file);
    return bytes;
}

static void limit_memory(struct jdi_limits *limits, long bytes)
{
    if (bytes > 0 && bytes < V1_UNLIMITED)
        limits->cgroup_bytes = JDI_MIN(limits->cgroup_bytes, (size_t)bytes);
}

static void limit_cpus(struct jdi_limits *limits, long quota, long period)
{
    if (quota > 0 && period > 0)
        limits->cpus = (unsigned)JDI_MIN((long)limits->cpus, (quota - 1) / period + 1);
}

static void read_cgroup(struct jdi_limits *limits, const char *folder)
{
    long share[2];
    if (read_numbers(folder, "cpu.max", share) == 2)
        limit_cpus(limits, share[0], share[1]);
    limit_cpus(limits, read_number(folder, "cpu.cfs_quota_us"),
               read_number(folder, "cpu.cfs_period_us"));
    limit_memory(limits, read_number(folder, "memory.max"));
    limit_memory(limits, read_number(folder, "memory.high"));
    long version_1 = read_number(folder, "memory.limit_in_bytes");
    limit_memory(limits, version_1);
    if (version_1) /* version 2 has a memory.stat too, which is slow to read and lacks this */
        limit_memory(limits, read_inherited_limit(folder));
}

/* Reads the cgroups from `path` up to the top of the hierarchy at root/mount. In a container the
 * deeper ones are often missing, because the process's own cgroup is mounted as the top. */
static void read_ancestry(struct jdi_limits *limits, const char *root, const char *mount,
                          const char *path)
{
    char folder[PATH_MAX];
    if (strstr(path, "/../") ||
        snprintf(folder, sizeof folder, "%s/%s%s", root, mount, path) >= (int)sizeof folder)
        return;
    char *below_top = folder + strlen(root) + 1 + strlen(mount);
    for (char *end = strchr(below_top, '\0'); end; end = strrchr(below_top, '/')) {
        *end = '\0';
        read_cgroup(limits, folder);
    }
}

static void read_cgroups(struct jdi_limits *limits, const char *root, const char *membership)
{
    static const char *const usual_mounts[] = {"", "memory", "cpu", "cpu,cpuacct"};
    for (size_t i = 0; i < sizeof usual_mounts / sizeof *usual_mounts; i++)
        read_ancestry(limits, root, usual_mounts[i], "");

    FILE *file = fopen(membership, "re");
    if (!file)
        return;
    /* Each line is NUMBER:CONTROLLERS:PATH. Version 2 names no controllers. */
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        char *rest = line;
        strsep(&rest, ":");
        const char *mount = strsep(&rest, ":"), *path = strsep(&rest, "\n");
        if (path && (!*mount || strstr(mount, "cpu") || strstr(mount, "memory")))
            read_ancestry(limits, root, mount, path);
    }
    fclose(file);
}

static struct jdi_limits read_machine(void)
{
    cpu_set_t allowed[8]; /* the kernel supports up to 8192 CPUs */
    long cpus = sched_getaffinity(0, sizeof allowed, allowed) == 0
                    ? CPU_COUNT_S(sizeof allowed, allowed)
                    : sysconf(_SC_NPROCESSORS_ONLN);
    return (struct jdi_limits){
        .cpus = (unsigned)JDI_MAX(cpus, 1),
        .physical_bytes = (size_t)sysconf(_SC_PHYS_PAGES) * jdi_page_bytes(),
        .cgroup_bytes = SIZE_MAX,
    };
}

struct jdi_limits jdi_limits_read_as(const char *cgroup_root, const char *membership)
{
    struct jdi_limits limits = read_machine();
    if (*cgroup_root)
        read_cgroups(&limits, cgroup_root, membership);
    return limits;
}

/* Reading cgroups takes dozens of system calls, so the usual root's answer serves for a second.
 * Threads that find it stale all read it anew, and any mixture of their answers will do. */
static void apply_usual_cgroups(struct jdi_limits *limits)
{
    static AO_t cpus, bytes, good_until;
    uint64_t now = jdi_now();
    if (now >= AO_load_acquire(&good_until)) { /* pairs with the release below */
        struct jdi_limits found = {.cpus = UINT_MAX, .cgroup_bytes = SIZE_MAX};
        read_cgroups(&found, USUAL_ROOT, "/proc/self/cgroup");
        AO_store(&cpus, found.cpus);
        AO_store(&bytes, found.cgroup_bytes);
        AO_store_release(&good_until, now + JDI_SECOND);
    }
    limit_cpus(limits, (long)AO_load(&cpus), 1);
    limits->cgroup_bytes = AO_load(&bytes);
}

struct jdi_limits jdi_limits_read(const char *cgroup_root)
{
    if (strcmp(cgroup_root, USUAL_ROOT) != 0)
        return jdi_limits_read_as(cgroup_root, "/proc/self/cgroup");
    struct jdi_limits limits = read_machine();
    apply_usual_cgroups(&limits);
    return limits;
}
