# The library. Tests and tools link the internal copy, in which the jdi_ names are reachable.
noinst_LTLIBRARIES = libjackdaw-internal.la
libjackdaw_internal_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden -fno-semantic-interposition
libjackdaw_internal_la_SOURCES = \
	gc/api/api.h \
	gc/api/control.c \
	gc/api/heaps.c \
	gc/api/objects.c \
	gc/api/options.c \
	gc/api/options.h \
	gc/api/roots.c \
	gc/api/snapshot.c \
	gc/api/threads.c \
	gc/api/twins.c \
	gc/api/weak.c \
	gc/collect/alloc.c \
	gc/collect/assist.c \
	gc/collect/cycle.c \
	gc/collect/finalize.c \
	gc/collect/finalize.h \
	gc/collect/graph.c \
	gc/collect/graph.h \
	gc/collect/heap.c \
	gc/collect/heap.h \
	gc/collect/idle.c \
	gc/collect/mark.c \
	gc/collect/mark.h \
	gc/collect/minor.c \
	gc/collect/options.h \
	gc/collect/pacer.c \
	gc/collect/pacer.h \
	gc/collect/pause.c \
	gc/collect/scan.c \
	gc/collect/verify.c \
	gc/collect/weak.c \
	gc/collect/weak.h \
	gc/heap/allocator.c \
	gc/heap/allocator.h \
	gc/heap/blocks.c \
	gc/heap/kind.c \
	gc/heap/kind.h \
	gc/heap/space.c \
	gc/heap/space.h \
	gc/heap/span.c \
	gc/heap/span.h \
	gc/mutator/fibers.c \
	gc/mutator/log.c \
	gc/mutator/roots.c \
	gc/mutator/roots.h \
	gc/mutator/stacks.c \
	gc/mutator/stacks.h \
	gc/mutator/thread.c \
	gc/mutator/thread.h \
	gc/mutator/world.c \
	gc/observe/observer.c \
	gc/observe/observer.h \
	gc/observe/output.c \
	gc/observe/output.h \
	gc/observe/pauses.c \
	gc/observe/pauses.h \
	gc/observe/stats.c \
	gc/observe/stats.h \
	gc/observe/summary.c \
	gc/observe/summary.h \
	gc/observe/trace.c \
	gc/observe/trace.h \
	gc/os/check.c \
	gc/os/check.h \
	gc/os/dirty.c \
	gc/os/dirty.h \
	gc/os/limits.c \
	gc/os/limits.h \
	gc/os/memory.c \
	gc/os/memory.h \
	gc/os/sync.c \
	gc/os/sync.h \
	gc/os/table.c \
	gc/os/table.h \
	gc/workers/barrier.c \
	gc/workers/controller.c \
	gc/workers/controller.h \
	gc/workers/gray.c \
	gc/workers/gray.h \
	gc/workers/jobs.c \
	gc/workers/jobs.h \
	gc/workers/pool.c \
	gc/workers/pool.h \
	gc/workers/stack.c \
	gc/workers/stack.h \
	gc/workers/state.h \
	gc/workers/team.c \
	gc/workers/team.h \
	gc/workers/threads.c

# nodelete: thread-exit and fork handlers outlive a dlclose.
lib_LTLIBRARIES = libjackdaw.la
libjackdaw_la_SOURCES =
libjackdaw_la_LIBADD = libjackdaw-internal.la
libjackdaw_la_LDFLAGS = $(AM_LDFLAGS) -version-info 0:0:0 -Wl,-z,nodelete \
	-Wl,--version-script=$(srcdir)/gc/jackdaw.map
EXTRA_libjackdaw_la_DEPENDENCIES = gc/jackdaw.map
EXTRA_DIST += gc/jackdaw.map
