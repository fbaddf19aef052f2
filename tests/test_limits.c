/* CPU and memory limits, read from mock cgroup trees. */
#include <ftw.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "harness.h"
#include "os/check.h"
#include "os/limits.h"

static char root[] = "/tmp/jackdaw-limits-XXXXXX";
static unsigned all_cpus;

static void enter_root(void)
{
    ck_assert(mkdtemp(root) && chdir(root) == 0);
    all_cpus = jdi_limits_read("").cpus;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void remove_root(void)
{
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *path, const char *text)
{
    char folder[256] = "";
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
        mkdir(memcpy(folder, path, (size_t)(slash - path)), 0700);
    FILE *file = fopen(path, "w");
    ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void expect(const char *membership, unsigned cpus, size_t bytes)
{
    put("membership", membership);
    struct jdi_limits limits = jdi_limits_read_as(root, "membership");
    ck_assert_uint_eq(limits.cpus, JDI_MIN(cpus, all_cpus));
    ck_assert_uint_eq(limits.cgroup_bytes, bytes);
}

START_TEST(a_bare_mock_serves_any_process)
{
    put("memory.max", "268435456\n");
    put("cpu.max", "50000 100000\n");
    struct jdi_limits limits = jdi_limits_read(root);
    ck_assert_uint_eq(limits.cgroup_bytes, 256 * JDI_MIB);
    ck_assert_uint_eq(limits.cpus, 1);
    ck_assert_uint_gt(limits.physical_bytes, 16 * JDI_MIB);
    ck_assert_uint_eq(jdi_limits_read("").cgroup_bytes, SIZE_MAX);
}
END_TEST

START_TEST(version_2_takes_the_tightest_ancestor)
{
    put("memory.max", "9000\n");
    put("a/memory.max", "5000\n");
    put("a/b:c/memory.max", "7000\n");
    put("a/b:c/d/memory.max", "max\n");
    put("a/b:c/cpu.max", "100000 100000\n");
    put("a/cpu.max", "100001 100000\n");
    put("other/memory.max", "10\n");
    expect("0::/a/b:c/d\n", 1, 5000);
    expect("0::/a/missing\n", 2, 5000);
    expect("0::/\n", all_cpus, 9000);
    expect("0::/a/../other\n", all_cpus, 9000);
}
END_TEST

START_TEST(version_1_follows_each_controller)
{
    put("memory/memory.limit_in_bytes", "9223372036854771712\n");
    put("memory/job/memory.limit_in_bytes", "4096\n");
    put("cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    put("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    put("cpu,cpuacct/slow/cpu.cfs_quota_us", "20000\n");
    put("cpu,cpuacct/slow/cpu.cfs_period_us", "100000\n");
    expect("4:memory:/job\n2:cpu,cpuacct:/slow\n0::/\n", 1, 4096);
    expect("4:memory:/slow\n2:cpu,cpuacct:/job\n", all_cpus, SIZE_MAX);
}
END_TEST

START_TEST(version_2_throttles_at_memory_high)
{
    put("a/memory.high", "3000\n");
    put("a/b/memory.high", "max\n");
    put("a/b/memory.max", "5000\n");
    expect("0::/a/b\n", all_cpus, 3000);
}
END_TEST

START_TEST(version_1_inherits_from_hidden_ancestors)
{
    put("memory/memory.limit_in_bytes", "9223372036854771712\n");
    put("memory/memory.stat",
        "cache 12\nhierarchical_memsw_limit 99\nhierarchical_memory_limit 8192\ntotal_rss 7\n");
    expect("4:memory:/docker/hidden\n", all_cpus, 8192);
}
END_TEST

START_TEST(remembered_cgroups_agree_with_fresh_ones)
{
    struct jdi_limits fresh = jdi_limits_read_as("/sys/fs/cgroup", "/proc/self/cgroup");
    for (int i = 0; i < 2; i++) {
        ck_assert_uint_eq(jdi_limits_read("/sys/fs/cgroup").cpus, fresh.cpus);
        ck_assert_uint_eq(jdi_limits_read("/sys/fs/cgroup").cgroup_bytes, fresh.cgroup_bytes);
    }
}
END_TEST

START_TEST(nonsense_is_no_limit)
{
    static const char *const texts[] = {"",    "max 100000\n", "-5 -5",
                                        "0 0", "text",         "99999999999999999999999 0"};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        put("memory.max", texts[i]);
        put("cpu.max", texts[i]);
        expect("\nno colons\n1:one\n", all_cpus, SIZE_MAX);
    }
}
END_TEST

START_TEST(affinity_counts)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ck_assert_int_eq(sched_setaffinity(0, sizeof one, &one), 0);
    ck_assert_uint_eq(jdi_limits_read(root).cpus, 1);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("limits");
    TCase *tests = tcase_create("cgroups");
    tcase_add_checked_fixture(tests, enter_root, remove_root);
    tcase_add_test(tests, a_bare_mock_serves_any_process);
    tcase_add_test(tests, version_2_takes_the_tightest_ancestor);
    tcase_add_test(tests, version_1_follows_each_controller);
    tcase_add_test(tests, version_2_throttles_at_memory_high);
    tcase_add_test(tests, version_1_inherits_from_hidden_ancestors);
    tcase_add_test(tests, remembered_cgroups_agree_with_fresh_ones);
    tcase_add_test(tests, nonsense_is_no_limit);
    tcase_add_test(tests, affinity_counts);
    suite_add_tcase(suite, tests);
    return suite;
}
