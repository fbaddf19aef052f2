# The library. Tests and tools link the internal copy, in which the jdi_ names are reachable.
noinst_LTLIBRARIES = libjackdaw-internal.la
libjackdaw_internal_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden
if !MACH_O
libjackdaw_internal_la_CFLAGS += -fno-semantic-interposition
endif
libjackdaw_internal_la_LIBADD = $(SYSTEM_LIBS)
libjackdaw_internal_la_SOURCES =
include gc/api/Makefile.inc
include gc/collect/Makefile.inc
include gc/heap/Makefile.inc
include gc/mutator/Makefile.inc
include gc/observe/Makefile.inc
include gc/os/Makefile.inc
include gc/policy/Makefile.inc
include gc/workers/Makefile.inc

lib_LTLIBRARIES = libjackdaw.la
libjackdaw_la_SOURCES =
libjackdaw_la_LIBADD = libjackdaw-internal.la
libjackdaw_la_LDFLAGS = $(AM_LDFLAGS) -version-info 1:0:1
if OS_WINDOWS
# The DLL holds its own copy of MinGW-w64's threads, so it needs nothing beside it.
libjackdaw_la_LDFLAGS += -no-undefined -export-symbols-regex '^jd_' -Wc,-static-libgcc \
	-Wl,-Bstatic,--whole-archive,-lwinpthread,--no-whole-archive,-Bdynamic
else
if !MACH_O
# nodelete: thread-exit and fork handlers outlive a dlclose. macOS never unloads a library that has
# thread-local variables.
libjackdaw_la_LDFLAGS += -Wl,-z,nodelete -Wl,--version-script=$(srcdir)/gc/jackdaw.map
endif
endif
EXTRA_libjackdaw_la_DEPENDENCIES = gc/jackdaw.map
EXTRA_DIST += gc/jackdaw.map
