# Programs built against the system's <gc.h> and libgc, and run on the drop-in.
TESTS += tests/libgc/run
EXTRA_DIST += tests/libgc/run tests/libgc/client.h tests/libgc/memory.c tests/libgc/process.c \
	tests/libgc/roots.c tests/libgc/sandbox.c tests/libgc/weak.c
