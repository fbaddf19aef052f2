# The Spin models. `make check-models MODEL_FLAGS=--large` runs the larger search.
EXTRA_DIST += tests/models/run tests/models/pool.pml tests/models/world.pml

.PHONY: check-models
check-models:
	$(srcdir)/tests/models/run $(MODEL_FLAGS)
