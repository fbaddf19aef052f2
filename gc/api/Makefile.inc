libjackdaw_internal_la_SOURCES += \
	gc/api/api.h \
	gc/api/control.c \
	gc/api/grow.c \
	gc/api/heaps.c \
	gc/api/objects.c \
	gc/api/options.c \
	gc/api/options.h \
	gc/api/profile.c \
	gc/api/roots.c \
	gc/api/snapshot.c \
	gc/api/threads.c \
	gc/api/twins.c \
	gc/api/watch.c \
	gc/api/watch.h \
	gc/api/weak.c \
	gc/api/weak_set.c
include_HEADERS += include/jackdaw.hpp
include gc/inspect/Makefile.inc
