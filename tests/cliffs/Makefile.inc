# One test, by counts, for each kind of program on which a collector may fall off a cliff.
EXTRA_DIST += tests/cliffs/valgrind.sh

if HAVE_CHECK
if OS_LINUX
cliff_tests = \
	tests/cliffs/test_addresses \
	tests/cliffs/test_footprint \
	tests/cliffs/test_pacing \
	tests/cliffs/test_stalls

tests_cliffs_test_addresses_LDADD = $(api_ldadd)
tests_cliffs_test_footprint_LDADD = $(api_ldadd)
tests_cliffs_test_pacing_LDADD = $(api_ldadd)
tests_cliffs_test_stalls_LDADD = $(api_ldadd)

check_PROGRAMS += $(cliff_tests)
TESTS += $(cliff_tests) tests/cliffs/valgrind.sh
endif
endif
