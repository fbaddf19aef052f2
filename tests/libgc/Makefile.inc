# Programs built against the system's <gc.h> and libgc, and run on the drop-in.
TESTS += tests/libgc/run tests/libgc/tracking
AM_TESTS_ENVIRONMENT += export LIBGC_LDFLAGS='$(CFLAGS) $(LDFLAGS)';
EXTRA_DIST += tests/libgc/run tests/libgc/client.h tests/libgc/memory.c tests/libgc/process.c \
	tests/libgc/roots.c tests/libgc/sandbox.c tests/libgc/weak.c \
	tests/libgc/extensions.c tests/libgc/footprint.c tests/libgc/promises.c
EXTRA_DIST += tests/libgc/in-vm tests/libgc/tracking tests/libgc/tracking.sh \
	tests/libgc/tracking-guest tests/libgc/tracking-client.c tests/libgc/tracking-record.c
