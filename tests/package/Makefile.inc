# install.sh and debian.sh build the project several times over, so only .ci/run calls them.
TESTS += tests/package/interface.sh
check_PROGRAMS += man/describe-options
AM_TESTS_ENVIRONMENT += export NM='$(NM)';

EXTRA_DIST += \
	abi \
	tests/package/consumer \
	tests/package/debian.sh \
	tests/package/install.sh \
	tests/package/interface.sh \
	tests/package/tap.sh \
	tests/package/workload.sh
