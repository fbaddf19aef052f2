libjackdaw_internal_la_SOURCES += \
	gc/policy/allocation.c \
	gc/policy/cycles.c \
	gc/policy/idle.c \
	gc/policy/pauses.c \
	gc/policy/policy.h
