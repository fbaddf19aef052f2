# Each tests/test_NAME.c is one program with one Check suite, and reports in TAP.
LOG_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(top_srcdir)/build-aux/tap-driver.sh
AM_TESTS_ENVIRONMENT = export JACKDAW_RUN='$(abs_builddir)/jackdaw-run' CC='$(CC)';
EXTRA_DIST += tests/launcher.sh tests/fuzz_options.c

if HAVE_CHECK
check_LTLIBRARIES += tests/libharness.la
tests_libharness_la_SOURCES = tests/harness.h tests/concurrent.h tests/heaps.h tests/observed.h
if THIN_CHECK
tests_libharness_la_SOURCES += tests/thin/check.h tests/thin/main.c
else
tests_libharness_la_SOURCES += tests/main.c
endif
LDADD = tests/libharness.la $(thin_ldadd) libjackdaw-internal.la $(CHECK_LIBS)

unit_tests = \
	tests/test_barrier \
	tests/test_clearing \
	tests/test_controller \
	tests/test_decisions \
	tests/test_faults \
	tests/test_gray \
	tests/test_gray_overflow \
	tests/test_jobs \
	tests/test_latch \
	tests/test_limits \
	tests/test_listed \
	tests/test_marking \
	tests/test_measuring \
	tests/test_moving \
	tests/test_observer \
	tests/test_options \
	tests/test_outputs \
	tests/test_paging \
	tests/test_policy \
	tests/test_pool \
	tests/test_sgen_faults \
	tests/test_space \
	tests/test_state \
	tests/test_stores \
	tests/test_table \
	tests/test_team \
	tests/test_window \
	tests/test_world
if !THIN_CHECK
unit_tests += tests/test_usage tests/test_written
tests_test_usage_SOURCES = tests/test_usage.c gc/libgc/core/usage.c
tests_test_written_SOURCES = tests/test_written.c gc/libgc/pages.c
endif

tests_test_policy_SOURCES = tests/test_policy.c tests/simulation.c tests/simulation.h
tests_test_listed_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=jdi_log_stores
tests_test_marking_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=jd_trace_range
tests_test_paging_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=jdi_fault_huge,--wrap=jdi_has_huge_pages \
	-Wl,--wrap=jdi_discard
tests_test_faults_SOURCES = tests/test_faults.c tests/refuse_mremap.c
tests_test_faults_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=mmap,--wrap=munmap \
	-Wl,--wrap=mremap \
	-Wl,--wrap=malloc,--wrap=strdup,--wrap=free,--wrap=pthread_create,--wrap=pthread_join

check_PROGRAMS += $(unit_tests)
TESTS += $(unit_tests)
endif

TESTS += tests/launcher.sh

# The random mutator. Example: make soak SOAK_SECONDS=1800 SOAK_SEED=1
check_PROGRAMS += tests/mutator/on-jackdaw
tests_mutator_on_jackdaw_LDADD = $(thin_ldadd) libjackdaw-internal.la
tests_mutator_on_jackdaw_SOURCES = \
	tests/mutator/backend.h \
	tests/mutator/backend_jackdaw.c \
	tests/mutator/board.c \
	tests/mutator/coroutine.c \
	tests/mutator/coroutine.h \
	tests/mutator/events.c \
	tests/mutator/guarantees.c \
	tests/mutator/guarantees.h \
	tests/mutator/main.c \
	tests/mutator/shadow.c \
	tests/mutator/shadow.h \
	tests/mutator/steps.c \
	tests/mutator/surge.c
TESTS += tests/mutator/run
EXTRA_DIST += tests/mutator/run tests/mutator/backend_libgc.c
CLEANFILES += tests/mutator/on-libgc

SOAK_SECONDS = 60
.PHONY: soak
soak: all tests/mutator/on-jackdaw
	CC='$(CC)' $(srcdir)/tests/mutator/run $(SOAK_SECONDS) $(SOAK_SEED)
