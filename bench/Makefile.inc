# The benchmarks. bench/run compiles them itself, once for each peer that is installed.
#   make bench BENCH_ARGS="--workload table --peer jackdaw,libgc --runs 3"
EXTRA_DIST += bench/run bench/locks.c bench/measure.c bench/workers.c \
	bench/harness bench/native bench/workloads

BENCH = CC='$(CC)' $(srcdir)/bench/run

.PHONY: bench demo clean-bench
bench: all
	@$(BENCH) measure $(BENCH_ARGS)

demo: libjackdaw.la
	@$(BENCH) demo

clean-local: clean-bench
clean-bench:
	rm -rf bench/programs build-runtimes
