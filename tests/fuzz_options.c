/* A libFuzzer target: any text gives options within their ranges, or a message. */
#include <stdlib.h>
#include <string.h>

#include "api/options.h"
#include "os/check.h"
#include "os/file.h"
#include "os/sync.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count)
{
    static struct jdi_options options;
    char *text = strndup(count ? (const char *)bytes : "", count);
    jdi_options_default(&options);
    int verdict = jdi_options_apply(&options, text, "fuzz");
    free(text);

    const char *error = jdi_error_text();
    if (verdict < 0)
        JDI_CHECK(strstr(error, "; it takes ") || strstr(error, "; the options are "));
    JDI_CHECK(options.workers >= JDI_WORKERS_AUTO && options.workers <= 255);
    JDI_CHECK(options.max_heap == 0 || options.max_heap >= JDI_HEAP_MIN);
    JDI_CHECK(options.max_heap <= JDI_HEAP_MAX && options.min_heap <= JDI_HEAP_MAX);
    JDI_CHECK(options.pause_goal_ns >= 10 * JDI_MICROSECOND);
    JDI_CHECK(options.pause_goal_ns <= 10 * JDI_SECOND);
    const char *paths[] = {options.trace, options.stats, options.snapshot, options.cgroup};
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++)
        JDI_CHECK(strlen(paths[i]) < JDI_PATH_BYTES);
    jdi_options_free(&options);
    return 0;
}
