# The library. Tests and tools link the internal copy, in which the jdi_ names are reachable.
noinst_LTLIBRARIES = libjackdaw-internal.la
libjackdaw_internal_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden -fno-semantic-interposition
libjackdaw_internal_la_SOURCES =
include gc/api/Makefile.inc
include gc/collect/Makefile.inc
include gc/heap/Makefile.inc
include gc/mutator/Makefile.inc
include gc/observe/Makefile.inc
include gc/os/Makefile.inc
include gc/workers/Makefile.inc

# nodelete: thread-exit and fork handlers outlive a dlclose.
lib_LTLIBRARIES = libjackdaw.la
libjackdaw_la_SOURCES =
libjackdaw_la_LIBADD = libjackdaw-internal.la
libjackdaw_la_LDFLAGS = $(AM_LDFLAGS) -version-info 0:0:0 -Wl,-z,nodelete \
	-Wl,--version-script=$(srcdir)/gc/jackdaw.map
EXTRA_libjackdaw_la_DEPENDENCIES = gc/jackdaw.map
EXTRA_DIST += gc/jackdaw.map
