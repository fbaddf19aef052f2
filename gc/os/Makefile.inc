libjackdaw_internal_la_SOURCES += \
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
	gc/os/table.h
