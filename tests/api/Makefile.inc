# Tests of the public API, as a program sees it.
api_scripts = tests/api/builds.py tests/api/files.py tests/api/languages.py \
	tests/api/profiles.py tests/api/twins.py
EXTRA_DIST += $(api_scripts) tests/api/tap.py tests/api/heapsnapshot.py tests/api/devtools.js \
	tests/api/objects.cpp tests/api/poisoned.c tests/api/profiled.c tests/api/sanitized.c \
	tests/api/stepped.c
TESTS += $(api_scripts)

check_PROGRAMS += tests/api/subject
tests_api_subject_LDADD = libjackdaw-internal.la

if HAVE_CHECK
check_LTLIBRARIES += tests/api/libsupport.la
tests_api_libsupport_la_SOURCES = tests/api/support.c tests/api/support.h
api_ldadd = tests/api/libsupport.la $(LDADD)

api_tests = \
	tests/api/test_arrays \
	tests/api/test_bounds \
	tests/api/test_configure \
	tests/api/test_fibers \
	tests/api/test_finalizers \
	tests/api/test_hooks \
	tests/api/test_kinds \
	tests/api/test_leave \
	tests/api/test_on_request \
	tests/api/test_memory \
	tests/api/test_objects \
	tests/api/test_process \
	tests/api/test_roots \
	tests/api/test_steering \
	tests/api/test_threads \
	tests/api/test_verify \
	tests/api/test_weak \
	tests/api/test_weak_set

tests_api_test_arrays_LDADD = $(api_ldadd)
tests_api_test_bounds_LDADD = $(api_ldadd)
tests_api_test_configure_LDADD = $(api_ldadd)
tests_api_test_fibers_LDADD = $(api_ldadd)
tests_api_test_finalizers_LDADD = $(api_ldadd)
tests_api_test_hooks_LDADD = $(api_ldadd)
tests_api_test_kinds_LDADD = $(api_ldadd)
tests_api_test_leave_LDADD = $(api_ldadd)
tests_api_test_on_request_LDADD = $(api_ldadd)
tests_api_test_memory_LDADD = $(api_ldadd)
tests_api_test_objects_LDADD = $(api_ldadd)
tests_api_test_process_LDADD = $(api_ldadd)
tests_api_test_roots_LDADD = $(api_ldadd)
tests_api_test_steering_LDADD = $(api_ldadd)
tests_api_test_threads_LDADD = $(api_ldadd)
tests_api_test_verify_LDADD = $(api_ldadd)
tests_api_test_weak_LDADD = $(api_ldadd)
tests_api_test_weak_set_LDADD = $(api_ldadd)

check_PROGRAMS += $(api_tests)
TESTS += $(api_tests)
endif
