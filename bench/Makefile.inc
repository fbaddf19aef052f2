# The benchmarks. bench/run compiles them itself, once for each peer that is installed.
#   make bench BENCH_ARGS="--workload table --peer jackdaw,libgc --runs 3"
EXTRA_DIST += bench/run bench/measure.c bench/musl bench/workers.c \
	bench/harness bench/jobs bench/native bench/shapes bench/workloads

BENCH = CC='$(CC)' $(srcdir)/bench/run

.PHONY: bench cliffs demo clean-bench
bench: all
	@$(BENCH) measure $(BENCH_ARGS)

cliffs: all
	@$(BENCH) cliffs $(CLIFFS_ARGS)

demo: libjackdaw.la
	@$(BENCH) demo

clean-local: clean-bench
clean-bench:
	rm -rf bench/programs build-runtimes
