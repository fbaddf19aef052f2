/* Prints the numbers that the headers compile into a program. */
#include <jackdaw/workers.h>
#include <stdio.h>

#define SHOW(number) printf("%s = %zu\n", #number, (size_t)(number))

int main(void)
{
    SHOW(JD_ABI);
    SHOW(JD_ABI_KINDS);
    SHOW(JD_ABI_RUNS);
    SHOW(JD_NO_KIND);
    SHOW(JD_DATA);
    SHOW(JD_CONSERVATIVE);
    SHOW(JD_REFS);
    SHOW(JD_SMALL_MAX);
    SHOW(JD_TRACE_IN_PAUSES);
    SHOW(JD_EVENT_PAUSE);
    SHOW(JD_EVENT_CYCLE_START);
    SHOW(JD_EVENT_CYCLE_END);
    SHOW(JD_EVENT_FINALIZERS);
    SHOW(JD_JOB_DONE);
    SHOW(JD_JOB_AGAIN);
    SHOW(offsetof(jd_abi_thread, stop));
    SHOW(offsetof(jd_abi_thread, heap_start));
    SHOW(offsetof(jd_abi_thread, heap_bytes));
    SHOW(offsetof(jd_abi_thread, armed));
    SHOW(offsetof(jd_abi_thread, runs));
#ifdef JD_ABI_STOP /* from 1.1 on */
    SHOW(offsetof(jd_abi_thread, next_store));
    SHOW(offsetof(jd_abi_thread, last_store));
    SHOW(offsetof(jd_abi_thread, detour));
    SHOW(offsetof(jd_abi_store, word));
    SHOW(sizeof(jd_abi_store));
#endif
    SHOW(sizeof(jd_abi_run));
    return 0;
}
