#!/bin/sh
# Valgrind has few addresses to give, and only low ones. Runs from the top of the build tree.
echo 1..1
name="a heap of the default size grows and collects under Valgrind"
if [ -n "${CK_EXCLUDE_TAGS:-}${EMULATOR:-}" ] || ! command -v valgrind >/dev/null; then
    echo "ok 1 - $name # SKIP it needs valgrind and a plain native build"
elif output=$(CK_RUN_CASE=anywhere valgrind --quiet --tool=none tests/cliffs/test_addresses 2>&1); then
    echo "ok 1 - $name"
else
    echo "not ok 1 - $name"
    echo "$output" | sed 's/^/# /'
fi
