# One make for the whole tree. Each folder lists its own files in its Makefile.inc.
ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -DJD_DEBUG=$(JD_DEBUG) -I$(srcdir)/include -I$(srcdir)/gc $(CHECK_CFLAGS)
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
EXTRA_DIST = LICENSE dev .clang-format .clang-tidy .flake8 docs README.md

include_HEADERS = include/jackdaw.h
pkginclude_HEADERS = include/jackdaw/inline.h include/jackdaw/workers.h
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = jackdaw.pc

include gc/Makefile.inc
include gc/libgc/Makefile.inc
include tools/Makefile.inc
include examples/Makefile.inc
include bench/Makefile.inc
include man/Makefile.inc
include tests/Makefile.inc
include tests/api/Makefile.inc
include tests/libgc/Makefile.inc
include tests/models/Makefile.inc
include tests/package/Makefile.inc
include tests/runtimes/Makefile.inc

# For a cross build: EMULATOR='qemu-aarch64 -L /usr/aarch64-linux-gnu' make check
LOG_COMPILER = $(srcdir)/tools/start-test
EXTRA_DIST += tools/start-test

.PHONY: require-check
check-local: require-check
require-check:
if !HAVE_CHECK
	@echo 'Most tests were not built: they need Check 0.15 and pkg-config (Debian: check pkgconf).' >&2
	@echo 'Install them and configure again, or run ./dev check.' >&2
	@false
endif

dist-hook:
	find '$(distdir)' -name __pycache__ -prune -exec rm -rf {} +
