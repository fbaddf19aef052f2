# Each tests/test_NAME.c is one program with one Check suite, and reports in TAP.
LOG_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(top_srcdir)/build-aux/tap-driver.sh
AM_TESTS_ENVIRONMENT = export JACKDAW_RUN='$(abs_builddir)/jackdaw-run' CC='$(CC)';
EXTRA_DIST += tests/launcher.sh tests/fuzz_options.c

if HAVE_CHECK
check_LTLIBRARIES += tests/libharness.la
tests_libharness_la_SOURCES = tests/main.c tests/harness.h tests/concurrent.h
LDADD = tests/libharness.la libjackdaw-internal.la $(CHECK_LIBS)

unit_tests = \
	tests/test_barrier \
	tests/test_controller \
	tests/test_gray \
	tests/test_jobs \
	tests/test_limits \
	tests/test_observer \
	tests/test_options \
	tests/test_pool \
	tests/test_sgen_faults \
	tests/test_state \
	tests/test_team

check_PROGRAMS += $(unit_tests)
TESTS += $(unit_tests)
endif

TESTS += tests/launcher.sh
