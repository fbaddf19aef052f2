# One make for the whole tree. Each folder lists its own files in its Makefile.inc.
ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -DJD_DEBUG=$(JD_DEBUG) -I$(srcdir)/include -I$(srcdir)/gc \
	$(BORROWED_CPPFLAGS) $(CHECK_CFLAGS)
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
if OS_LINUX
include gc/libgc/Makefile.inc
include tools/Makefile.inc
endif
include examples/Makefile.inc
include bench/Makefile.inc
include man/Makefile.inc
include tests/Makefile.inc
include tests/api/Makefile.inc
include tests/cliffs/Makefile.inc
include tests/libgc/Makefile.inc
include tests/models/Makefile.inc
include tests/package/Makefile.inc
include tests/ports/Makefile.inc
include tests/runtimes/Makefile.inc

# For a cross build: EMULATOR='qemu-aarch64 -L /usr/aarch64-linux-gnu' make check
LOG_COMPILER = $(srcdir)/tools/start-test
EXTRA_DIST += tools/start-test

# One C file and the public headers, in amalgamation/, for projects that copy their dependencies in.
EXTRA_DIST += tools/amalgamate
.PHONY: amalgamation
amalgamation:
	$(AM_V_GEN)$(srcdir)/tools/amalgamate --source '$(srcdir)' --output amalgamation \
	  --version $(PACKAGE_VERSION) --all $(libjackdaw_internal_la_SOURCES) --unix $(os_unix) \
	  --linux $(os_linux) --posix $(os_posix) --windows $(os_windows)

distclean-local:
	rm -rf amalgamation borrowed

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
