libjackdaw_internal_la_SOURCES += \
	gc/heap/allocator.c \
	gc/heap/allocator.h \
	gc/heap/blocks.c \
	gc/heap/blocks.h \
	gc/heap/kind.c \
	gc/heap/kind.h \
	gc/heap/poison.c \
	gc/heap/poison.h \
	gc/heap/space.c \
	gc/heap/space.h \
	gc/heap/span.c \
	gc/heap/span.h
