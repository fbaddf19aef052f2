libjackdaw_internal_la_SOURCES += \
	gc/mutator/fibers.c \
	gc/mutator/log.c \
	gc/mutator/log.h \
	gc/mutator/preserving.c \
	gc/mutator/preserving.h \
	gc/mutator/roots.c \
	gc/mutator/roots.h \
	gc/mutator/stacks.c \
	gc/mutator/stacks.h \
	gc/mutator/thread.c \
	gc/mutator/thread.h \
	gc/mutator/world.c
