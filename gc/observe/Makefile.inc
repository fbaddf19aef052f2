libjackdaw_internal_la_SOURCES += \
	gc/observe/histogram.c \
	gc/observe/histogram.h \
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
	gc/observe/trace.h
