"""Builds, runs and reports Jackdaw's benchmarks. The command is bench/run."""
