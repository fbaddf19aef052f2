libjackdaw_internal_la_SOURCES += \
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
