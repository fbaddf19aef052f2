bin_PROGRAMS += jackdaw-run
jackdaw_run_SOURCES = tools/jackdaw-run.c
jackdaw_run_CPPFLAGS = $(AM_CPPFLAGS) -DJD_BINDIR='"$(bindir)"' -DJD_LIBDIR='"$(libdir)"'
jackdaw_run_LDADD = libjackdaw-internal.la
