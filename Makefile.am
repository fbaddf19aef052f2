# One make for the whole tree. Each folder lists its own files in its Makefile.inc.
ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -DJD_DEBUG=$(JD_DEBUG) -I$(srcdir)/include -I$(srcdir)/gc
AM_CFLAGS = -std=c11 -pthread -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes
AM_LDFLAGS = -pthread

bin_PROGRAMS =
bin_SCRIPTS =
noinst_PROGRAMS =
check_PROGRAMS =
check_LTLIBRARIES =
EXTRA_PROGRAMS =
TESTS =
CLEANFILES =
EXTRA_DIST = LICENSE

include_HEADERS = include/jackdaw.h
pkginclude_HEADERS = include/jackdaw/inline.h include/jackdaw/workers.h
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = jackdaw.pc

include gc/Makefile.inc
include tools/Makefile.inc
include examples/Makefile.inc
include bench/Makefile.inc
include tests/Makefile.inc
include tests/api/Makefile.inc
include tests/models/Makefile.inc
include tests/runtimes/Makefile.inc
