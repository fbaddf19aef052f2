# The examples, which use the public headers alone, and their tests.
bin_PROGRAMS += jackdaw-scheme
jackdaw_scheme_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/include
jackdaw_scheme_LDADD = libjackdaw.la
# Linked statically, so that it runs from any prefix and straight from the build tree.
jackdaw_scheme_LDFLAGS = $(AM_LDFLAGS) -static
jackdaw_scheme_SOURCES = \
	examples/scheme/code.h \
	examples/scheme/compile.c \
	examples/scheme/data.c \
	examples/scheme/error.c \
	examples/scheme/expand.c \
	examples/scheme/heap.c \
	examples/scheme/machine.c \
	examples/scheme/main.c \
	examples/scheme/names.c \
	examples/scheme/numbers.c \
	examples/scheme/ports.c \
	examples/scheme/print.c \
	examples/scheme/read.c \
	examples/scheme/scheme.h \
	examples/scheme/symbols.c \
	examples/scheme/system.h \
	examples/scheme/tables.c \
	examples/scheme/threads.c \
	examples/scheme/value.h
nodist_jackdaw_scheme_SOURCES = examples/scheme/prelude.c
CLEANFILES += examples/scheme/prelude.c

examples/scheme/prelude.c: examples/scheme/prelude.scm
	$(AM_V_GEN)$(MKDIR_P) examples/scheme && { echo 'const char prelude[] ='; \
	  sed 's/[\\"?]/\\&/g; s/.*/"&\\n"/' $(srcdir)/examples/scheme/prelude.scm; echo ';'; } >$@

# The same interpreter, from which a test can take any one write barrier.
check_PROGRAMS += tests/examples/lapse
tests_examples_lapse_CPPFLAGS = $(jackdaw_scheme_CPPFLAGS) -include $(srcdir)/tests/examples/lapse.h
tests_examples_lapse_LDADD = $(jackdaw_scheme_LDADD)
tests_examples_lapse_LDFLAGS = $(jackdaw_scheme_LDFLAGS)
tests_examples_lapse_SOURCES = $(jackdaw_scheme_SOURCES) tests/examples/lapse.h
nodist_tests_examples_lapse_SOURCES = $(nodist_jackdaw_scheme_SOURCES)

check_PROGRAMS += examples/host/host
examples_host_host_CPPFLAGS = -I$(srcdir)/include
examples_host_host_LDADD = libjackdaw.la
examples_host_host_LDFLAGS = $(AM_LDFLAGS) -static
examples_host_host_SOURCES = examples/host/host.c examples/host/vm.c examples/host/vm.h

check_PROGRAMS += examples/workers/mark
examples_workers_mark_CPPFLAGS = -I$(srcdir)/include
examples_workers_mark_LDADD = libjackdaw.la
examples_workers_mark_LDFLAGS = $(AM_LDFLAGS) -static

# The guide's code is compiled as the library was, so that sanitizer and cross builds work.
check_SCRIPTS = tests/examples/compile
CLEANFILES += tests/examples/compile
tests/examples/compile: Makefile
	$(AM_V_GEN)$(MKDIR_P) tests/examples && printf '%s\n' '#!/bin/sh' \
	  'exec "$(abs_builddir)/libtool" --quiet --tag=CC --mode=link $(CC) -pthread -static \' \
	  '  -I"$(abs_srcdir)/include" $(CFLAGS) $(LDFLAGS) "$$@" "$(abs_builddir)/libjackdaw.la"' \
	  >$@ && chmod +x $@

example_tests = \
	tests/examples/guide.sh \
	tests/examples/host.sh \
	tests/examples/scheme_barriers.sh \
	tests/examples/scheme_errors.sh \
	tests/examples/scheme_names.sh \
	tests/examples/scheme_programs.sh \
	tests/examples/workers.sh
TESTS += $(example_tests)
EXTRA_DIST += $(example_tests) tests/examples/tap.sh tests/examples/programs \
	examples/scheme/README.md examples/scheme/prelude.scm
