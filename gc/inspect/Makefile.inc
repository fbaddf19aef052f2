libjackdaw_internal_la_SOURCES += \
	gc/inspect/describe.c \
	gc/inspect/describe.h \
	gc/inspect/graph.c \
	gc/inspect/graph.h \
	gc/inspect/intern.c \
	gc/inspect/intern.h \
	gc/inspect/leaving.c \
	gc/inspect/leaving.h \
	gc/inspect/profile.c \
	gc/inspect/profile.h \
	gc/inspect/profile_pprof.c \
	gc/inspect/snapshot.c \
	gc/inspect/snapshot.h \
	gc/inspect/verify.c \
	gc/inspect/verify.h \
	gc/inspect/walk.c \
	gc/inspect/walk.h
