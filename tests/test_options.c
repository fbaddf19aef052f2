/* The option parser: what people type, what it refuses, and random spellings of random options. */
#include <limits.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/options.h"
#include "harness.h"
#include "os/check.h"

#define COUNT(array) (int)(sizeof(array) / sizeof *(array))

static struct jdi_options got, wanted;

static void parse(struct jdi_options *options, const char *text)
{
    jdi_options_free(options);
    jdi_options_default(options);
    ck_assert_msg(jdi_options_parse(options, text, "test") == 0, "%s", jdi_error_text());
}

static bool same_options(void)
{
    return got.workers == wanted.workers && got.max_heap == wanted.max_heap &&
           got.min_heap == wanted.min_heap && got.pause_goal_ns == wanted.pause_goal_ns &&
           got.stress_every == wanted.stress_every && got.auto_collect == wanted.auto_collect &&
           got.verify == wanted.verify && got.stress == wanted.stress && got.log == wanted.log &&
           got.dirty_pages == wanted.dirty_pages && got.huge_pages == wanted.huge_pages &&
           !strcmp(got.trace, wanted.trace) && !strcmp(got.stats, wanted.stats) &&
           !strcmp(got.snapshot, wanted.snapshot) && !strcmp(got.cgroup, wanted.cgroup);
}

START_TEST(defaults)
{
    wanted = (struct jdi_options){.workers = JDI_WORKERS_AUTO,
                                  .pause_goal_ns = 500000,
                                  .dirty_pages = true,
                                  .auto_collect = true,
                                  .trace = "",
                                  .stats = "",
                                  .snapshot = "",
                                  .cgroup = "/sys/fs/cgroup"};
    parse(&got, NULL);
    ck_assert(same_options());
}
END_TEST

START_TEST(every_key_sets_its_field)
{
    wanted = (struct jdi_options){.workers = 255,
                                  .max_heap = JDI_HEAP_MAX,
                                  .min_heap = 3072,
                                  .pause_goal_ns = 10000,
                                  .stress_every = 7,
                                  .verify = true,
                                  .stress = true,
                                  .log = true,
                                  .trace = "My Trace.JSON",
                                  .stats = " a,b=c",
                                  .snapshot = "it's",
                                  .cgroup = "/Mock"};
    parse(&got, "workers=255,max-heap=1T,min-heap=3k,pause-goal=10us,verify,stress,log,"
                "stress-every=7,auto-collect=off,"
                "dirty-pages=off,TRACE= My Trace.JSON ,stats=' a,b=c',snapshot=it's,cgroup=/Mock");
    ck_assert(same_options());
}
END_TEST

static const char *const synonyms[][2] = {
    {"", ""},
    {" ,\t, ", ""},
    {"max-heap=1g", "max-heap=1073741824"},
    {"MAX_HEAP=1G,", "max-heap=1073741824"},
    {"--maxHeap=\"1Gi\"", "max-heap=1073741824"},
    {"max-heap=512MB", "max-heap=536870912"},
    {"  max-heap = 1.5 GiB ", "max-heap=1610612736"},
    {"max-heap=.5g", "max-heap=536870912"},
    {"max-heap=1G,max-heap=AUTO", ""},
    {"workers=3,workers=auto", ""},
    {"workers=+02\r\nlog\r\n", "workers=2,log=1"},
    {"pause-goal=1.1MS", "pause-goal=1100000ns"},
    {u8"pause-goal=250 \u00b5s", "pause-goal=250000ns"},
    {"pause-goal=10s", "pause-goal=10000000000ns"},
    {"verify = Yes,stress=TRUE,log,log=0", "verify,stress"},
    {"trace=a,trace=off", ""},
    {"stress_every=5,stress-every=OFF", "stress-every=0"},
    {"Huge_Pages", "huge-pages=on"},
    {"huge-pages=no,huge-pages=AUTO", ""},
};

START_TEST(accepts_what_people_type)
{
    parse(&got, synonyms[_i][0]);
    parse(&wanted, synonyms[_i][1]);
    ck_assert(same_options());
}
END_TEST

static const char *const refusals[][2] = {
    {"wrokers=2", "unknown option \"wrokers\"; the options are workers, max-heap,"},
    {"=2", "unknown option \"\""},
    {"worker=2", "unknown option"},
    {"workers=-1", "workers cannot be \"-1\"; it takes a whole number from 0 to 255"},
    {"workers=256", "0 to 255"},
    {"workers=", "0 to 255"},
    {"workers", "0 to 255"},
    {"workers=two", "0 to 255"},
    {"workers=1.5", "0 to 255"},
    {"workers=0x10", "0 to 255"},
    {"workers=2 verify", "0 to 255"},
    {"workers=18446744073709551617", "0 to 255"},
    {"max-heap=512", "max-heap cannot be \"512\"; it takes a size from 1M to 1T"},
    {"max-heap=1,5G", "1M to 1T"},
    {"max-heap=1.001T", "1M to 1T"},
    {"max-heap=16777217T", "1M to 1T"},
    {"max-heap=nanG", "1M to 1T"},
    {"max-heap=1e999G", "1M to 1T"},
    {"max-heap=1GG", "1M to 1T"},
    {"min-heap=G", "0 to 1T"},
    {"min-heap=1.000", "0 to 1T"},
    {"pause-goal=500", "with its unit"},
    {"pause-goal=9us", "10us to 10s"},
    {"pause-goal=10.1s", "10us to 10s"},
    {"huge-pages=2M", "auto, on or off"},
    {"profile-every=0", "1 to 1G"},
    {"stress-every", "a whole number up to"},
    {"stress-every=1k", "a whole number up to"},
    {"verify=", "on or off"},
    {"verify=2", "on or off"},
    {"trace", "a file name"},
    {"trace=1", "a file name"},
    {"stats=\"open", "a file name"},
    {"stats='a'b", "a file name"},
};

START_TEST(refuses_with_the_cause)
{
    ck_assert_int_eq(jdi_options_parse(&got, refusals[_i][0], "SOURCE"), -1);
    ck_assert_msg(strncmp(jdi_error_text(), "SOURCE: ", 8) == 0 &&
                      strstr(jdi_error_text(), refusals[_i][1]),
                  "%s", jdi_error_text());
}
END_TEST

START_TEST(zeroed_options_name_no_file)
{
    ck_assert_int_eq(jdi_options_apply(&got, NULL, "test"), 0);
    ck_assert(!*got.trace && !*got.stats && !*got.snapshot && !*got.profile && !*got.cgroup);
}
END_TEST

START_TEST(huge_pages_have_three_settings)
{
    parse(&got, "huge-pages=on");
    ck_assert_int_eq(got.huge_pages, JDI_HUGE_ON);
    parse(&got, "huge-pages=off");
    ck_assert_int_eq(got.huge_pages, JDI_HUGE_OFF);
}
END_TEST

START_TEST(file_names_have_a_limit)
{
    static char text[PATH_MAX + 16] = "trace=";
    memset(text + 6, 'x', PATH_MAX - 1);
    parse(&got, text);
    ck_assert_str_eq(got.trace, text + 6);
    ck_assert_int_eq(jdi_options_parse(&got, strcat(text, "x"), "test"), -1);
    ck_assert_ptr_nonnull(strstr(jdi_error_text(), "up to 4095 bytes"));
}
END_TEST

START_TEST(a_name_that_swallows_options_is_kept_with_a_warning)
{
    static const char *const lists[] = {"trace=a stats=b", "trace=a;Max_Heap=1G", "trace=a log",
                                        "trace= 'a log'",  "trace=a logs;b",      "trace=log a"};
    FILE *file = tmpfile();
    dup2(fileno(file), STDERR_FILENO);
    parse(&got, lists[_i]);
    ck_assert_ptr_nonnull(strpbrk(got.trace, " ;"));
    ck_assert_int_eq(lseek(STDERR_FILENO, 0, SEEK_CUR) > 0, _i < 3);
    fclose(file);
}
END_TEST

START_TEST(help_prints_every_option_and_goes_on)
{
    static char text[16384];
    FILE *file = tmpfile();
    dup2(fileno(file), STDERR_FILENO);
    ck_assert(jdi_options_apply(&got, "help", "test") == 0 && got.help);
    ck_assert_int_eq(lseek(STDERR_FILENO, 0, SEEK_CUR), 0);
    parse(&got, "help,workers=3");
    ck_assert_int_eq(got.workers, 3);
    ck_assert_int_gt(pread(STDERR_FILENO, text, sizeof text - 1, 0), 0);
    size_t count = 0;
    for (const struct jdi_option_text *option; (option = jdi_option_describe(count)); count++)
        ck_assert(strstr(text, option->key) && strstr(text, option->accepts));
    ck_assert_uint_ge(count, 17);
    fclose(file);
}
END_TEST

static const char *pick(unsigned *seed, const char *a, const char *b, const char *c)
{
    return (const char *[]){a, b, c}[rand_r(seed) % 3];
}

/* Writes one item with random case, dashes and spaces. */
static void spell(FILE *text, unsigned *seed, const char *key, unsigned eighths, const char *unit)
{
    fputs(pick(seed, "", " ", "\t "), text);
    for (; *key; key++)
        if (*key == '-')
            fputs(pick(seed, "-", "_", ""), text);
        else
            fputc(rand_r(seed) % 2 ? *key : *key - 'a' + 'A', text);
    fprintf(text, "%s%u", pick(seed, "=", " = ", "= "), eighths / 8);
    if (eighths % 8)
        fprintf(text, ".%03u", eighths % 8 * 125);
    fprintf(text, "%s%s%s", pick(seed, "", "", " "), unit, pick(seed, ",", " ,, ", "\n"));
}

/* It runs in the environment's locale, so LC_ALL=tr_TR.UTF-8 tests that as well. */
START_TEST(random_spellings_agree)
{
    setlocale(LC_ALL, "");
    for (unsigned first = 1; first <= 2000; first++) {
        char list[1024];
        unsigned seed = first;
        FILE *text = fmemopen(list, sizeof list, "w");
        jdi_options_default(&wanted);
        for (int items = 1 + rand_r(&seed) % 8; items > 0; items--) {
            unsigned eighths = 8 + (unsigned)rand_r(&seed) % 2040;
            switch (rand_r(&seed) % 4) {
            case 0:
                wanted.workers = (int)(eighths / 8);
                spell(text, &seed, "workers", eighths / 8 * 8, "");
                break;
            case 1:
                wanted.max_heap = eighths * (JDI_GIB / 8);
                spell(text, &seed, "max-heap", eighths, pick(&seed, "g", "GB", "GIB"));
                break;
            case 2:
                wanted.min_heap = eighths * (JDI_MIB / 8);
                spell(text, &seed, "min-heap", eighths, pick(&seed, "M", "mb", "MiB"));
                break;
            default:
                wanted.pause_goal_ns = eighths * UINT64_C(125000);
                spell(text, &seed, "pause-goal", eighths, pick(&seed, "ms", "MS", "mS"));
            }
        }
        fclose(text);
        parse(&got, list);
        ck_assert_msg(same_options(), "seed %u: %s", first, list);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("options");
    TCase *tests = tcase_create("parser");
    tcase_set_timeout(tests, 60);
    tcase_add_test(tests, defaults);
    tcase_add_test(tests, every_key_sets_its_field);
    tcase_add_loop_test(tests, accepts_what_people_type, 0, COUNT(synonyms));
    tcase_add_loop_test(tests, refuses_with_the_cause, 0, COUNT(refusals));
    tcase_add_test(tests, zeroed_options_name_no_file);
    tcase_add_test(tests, huge_pages_have_three_settings);
    tcase_add_test(tests, file_names_have_a_limit);
    tcase_add_loop_test(tests, a_name_that_swallows_options_is_kept_with_a_warning, 0, 6);
    tcase_add_test(tests, help_prints_every_option_and_goes_on);
    tcase_add_test(tests, random_spellings_agree);
    suite_add_tcase(suite, tests);
    return suite;
}
