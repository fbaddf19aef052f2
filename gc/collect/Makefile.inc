libjackdaw_internal_la_SOURCES += \
	gc/collect/all_roots.c \
	gc/collect/alloc.c \
	gc/collect/assist.c \
	gc/collect/cycle.c \
	gc/collect/finalize.c \
	gc/collect/finalize.h \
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
	gc/collect/weak.c \
	gc/collect/weak.h
