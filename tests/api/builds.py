#!/usr/bin/env -S python3 -B
"""Programs built against the headers and the shared library, as their authors would."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import heapsnapshot
import tap

CC = shlex.split(os.environ.get("CC", "cc"))
INCLUDE = f"-I{tap.SOURCE}/include"
LINK = (f"-L{tap.BUILD}/.libs", f"-Wl,-rpath,{tap.BUILD}/.libs", "-ljackdaw", "-pthread")
STRICT = ("-pedantic-errors", "-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-Wundef", "-Werror")

# What each prints when it is built for libgc, with -DNO_INTERIOR.
CHECKSUMS = {
    "trees 16 2": 16899550,
    "window 15000": 28059362920,
    "table 200000": 20038100000,
    "liveheap 8": 1688788288,
    "fullgc 8 shuffled": 16898624,
    "cache 15000": 48695021,
    "graph 20000": 3973785485,
    "versions 50000": 11462390,
    "pipeline 6000": 92208656,
    "queue 100000": 1804757758128,
    "rehash 50000": 177896,
}

PROGRAM = """
#include <jackdaw.h>
int main(void)
{
    jd_thread *thread = jd_thread_attach(jd_heap_create(NULL));
    void **pair = (void **)jd_alloc(thread, JD_REFS, 16);
    jd_store(thread, pair, pair);
    jd_store_word(thread, pair + 1, 1);
    jd_safepoint(thread);
    jd_collect(thread);
    void (*volatile twin)(jd_thread *) = jd_safepoint;
    twin(thread);
    return *pair != pair;
}
"""

LIBGC_PROGRAM = """
#include <stddef.h>
void *GC_malloc(size_t bytes);
void GC_disable(void);
void *list;
int main(int count, char **arguments)
{
    for (int i = 0; i < 1000; i++) {
        void **cell = GC_malloc(200);
        *cell = list;
        list = cell;
    }
    if (count > 1)
        GC_disable();
}
"""


def check_headers(*compiler):
    for header in ("jackdaw.h", "jackdaw/workers.h"):
        Path("alone.c").write_text(f"#include <{header}>\n#include <{header}>\n")
        used = tap.run(*compiler, INCLUDE, "-M", "alone.c").stdout
        assert not re.search(r"atomic_ops|/config\.h", used), used
        tap.run(*compiler, *STRICT, INCLUDE, "-fsyntax-only", "alone.c")
    Path("program.c").write_text(PROGRAM)
    for level in ("-O0", "-O2"):
        tap.run(*compiler, *STRICT, level, INCLUDE, "program.c", "-o", "program", *LINK)
        tap.run("./program")


def test_the_headers_are_c11():
    check_headers(*CC, "-std=c11")


def test_the_headers_are_cpp17():
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    if not shutil.which(compiler[0]):
        raise tap.Skip("needs a C++ compiler")
    check_headers(*compiler, "-std=c++17", "-x", "c++")


def need_x86_64():
    machine = tap.run(*CC, "-dumpmachine").stdout
    if not re.match(r"x86_64-.*linux", machine):
        raise tap.Skip("needs Linux on x86-64")
    return machine


def test_a_profiler_can_walk_the_stack_from_every_instruction_of_a_store():
    if "musl" in need_x86_64():
        raise tap.Skip("needs backtrace(), which musl lacks")
    for frames in ("-fomit-frame-pointer", "-fno-omit-frame-pointer"):
        tap.run(*CC, "-O2", frames, INCLUDE, tap.SOURCE / "tests/api/stepped.c", "-o", "program",
                *LINK)
        walks, failures = map(int, tap.run("./program").stdout.split())
        assert walks > 4000 and failures == 0, (walks, failures)


def test_a_store_is_no_call_on_x86_64_in_either_syntax():
    need_x86_64()
    for syntax in ("att", "intel"):
        tap.run(*CC, "-O2", f"-masm={syntax}", "-D_GNU_SOURCE", "-DJACKDAW", INCLUDE,
                tap.SOURCE / "bench/workloads/table.c", "-o", "table", *LINK)
        assert b"jd_abi_barrier" not in Path("table").read_bytes()
        assert b"JACKDAW_1.1" in Path("table").read_bytes()  # so 1.0's library refuses it
        result = tap.run("./table", "200000", options="verify")
        assert f"checksum={CHECKSUMS['table 200000']} " in result.stdout


def check_sanitizer(name):
    tap.run(*CC, f"-fsanitize={name}", "-O1", "-g", INCLUDE, tap.SOURCE / "tests/api/sanitized.c",
            "-o", "program", *LINK)
    result = tap.run("env", "ASAN_OPTIONS=detect_stack_use_after_return=1", "./program")
    assert result.stderr == "", result.stderr


def test_address_sanitizers_fake_frames_are_roots():
    check_sanitizer("address")


def test_thread_sanitizer_sees_no_race_in_a_client():
    check_sanitizer("thread")


def check_poison(flags: list[str], runner: list[str], report: str) -> None:
    tap.run(*CC, *flags, "-O1", "-g", "-w", INCLUDE, tap.SOURCE / "tests/api/poisoned.c",
            "-o", "program", *LINK)
    for options in ("", "verify=off"):
        result = tap.run(*runner, "./program", options=options)
        assert result.stderr == "", result.stderr
    for size in ("32", "100000"):
        result = subprocess.run([*runner, "./program", size], capture_output=True, text=True)
        assert report in result.stderr and "poisoned.c" in result.stderr, result.stderr


def test_address_sanitizer_reports_a_freed_object_and_nothing_else() -> None:
    check_poison(["-fsanitize=address"], [], "use-after-poison")


def test_valgrind_reports_a_freed_object_and_nothing_else() -> None:
    if not shutil.which("valgrind"):
        raise tap.Skip("needs valgrind")
    check_poison(["-gdwarf-4"], ["valgrind", "-q"], "Invalid read of size 1")


def test_a_program_built_for_libgc_leaves_a_snapshot():
    Path("program.c").write_text(LIBGC_PROGRAM)
    tap.run(*CC, "program.c", "-o", "program", *LINK[:2], "-lgc")
    for options in ("snapshot=out", "snapshot=out,stress"):
        assert tap.run("./program", options=options).stderr == ""
        assert sum(node.self_size == 208 for node in heapsnapshot.read("out")) == 1000
    assert "disabled collection" in tap.run("./program", "off", options="snapshot=out").stderr


def test_the_workloads_give_libgcs_checksums():
    for case, checksum in CHECKSUMS.items():
        name, *arguments = case.split()
        tap.run(*CC, "-O2", "-D_GNU_SOURCE", "-DJACKDAW", INCLUDE,
                tap.SOURCE / f"bench/workloads/{name}.c", "-o", name, *LINK)
        for options in ("workers=0", "workers=1", "workers=3", "workers=8", "verify=1"):
            # The small heap makes even these short runs go through major cycles.
            result = tap.run(f"./{name}", *arguments, options=f"{options},max-heap=32M,log")
            assert re.search(rf"\bchecksum={checksum}\b", result.stdout), (case, options, result)
            assert "cycle 1" in result.stderr, (case, options)


tap.main(globals(), native_only=True)
