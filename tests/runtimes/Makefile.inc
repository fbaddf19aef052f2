# Real runtimes on the drop-in libgc.so.1. Example: make check-runtimes RUNTIMES_ARGS=--quick
EXTRA_DIST += tests/runtimes/run tests/runtimes/catalog.py tests/runtimes/programs

.PHONY: check-runtimes
check-runtimes: all
	$(srcdir)/tests/runtimes/run --jackdaw-run ./jackdaw-run --cache build-runtimes $(RUNTIMES_ARGS)
