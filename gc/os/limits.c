/* The CPUs and memory that affinity, cgroups and resource limits leave to the process. */
#include "os/limits.h"

#include <limits.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "os/check.h"
#include "os/memory.h"

#define V1_UNLIMITED (1L << 62) /* version 1 spells "no limit" as nearly LONG_MAX */

/* How many numbers begin the file: 0 to 2. A missing file and "max" both have none. */
static int read_numbers(const char *folder, const char *name, const char *format, long numbers[2])
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path)
        return 0;
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    int count = fscanf(file, format, &numbers[0], &numbers[1]);
    fclose(file);
    return JDI_MAX(count, 0);
}

/* 0 unless the file begins with a positive number. */
static long read_number(const char *folder, const char *name)
{
    long numbers[2];
    return read_numbers(folder, name, "%ld", numbers) ? JDI_MAX(numbers[0], 0) : 0;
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
    if (read_numbers(folder, "cpu.max", "%ld %ld", share) == 2)
        limit_cpus(limits, share[0], share[1]);
    limit_cpus(limits, read_number(folder, "cpu.cfs_quota_us"),
               read_number(folder, "cpu.cfs_period_us"));
    limit_memory(limits, read_number(folder, "memory.max"));
    limit_memory(limits, read_number(folder, "memory.limit_in_bytes"));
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

static size_t left_under(int resource, long used_pages)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return SIZE_MAX;
    return limit.rlim_cur - JDI_MIN(limit.rlim_cur, (size_t)used_pages * jdi_page_bytes());
}

struct jdi_limits jdi_limits_read_as(const char *cgroup_root, const char *membership)
{
    cpu_set_t allowed[8]; /* the kernel supports up to 8192 CPUs */
    long cpus = sched_getaffinity(0, sizeof allowed, allowed) == 0
                    ? CPU_COUNT_S(sizeof allowed, allowed)
                    : sysconf(_SC_NPROCESSORS_ONLN);
    long pages[2] = {0, 0}; /* mapped in all, and as data */
    read_numbers("/proc/self", "statm", "%ld %*s %*s %*s %*s %ld", pages);
    size_t addresses = left_under(RLIMIT_AS, pages[0]), data = left_under(RLIMIT_DATA, pages[1]);

    struct jdi_limits limits = {
        .cpus = (unsigned)JDI_MAX(cpus, 1),
        .physical_bytes = (size_t)sysconf(_SC_PHYS_PAGES) * jdi_page_bytes(),
        .cgroup_bytes = SIZE_MAX,
        .address_bytes = JDI_MIN(addresses, data),
    };
    if (*cgroup_root)
        read_cgroups(&limits, cgroup_root, membership);
    return limits;
}

struct jdi_limits jdi_limits_read(const char *cgroup_root)
{
    return jdi_limits_read_as(cgroup_root, "/proc/self/cgroup");
}
