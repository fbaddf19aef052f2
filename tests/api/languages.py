#!/usr/bin/env -S python3 -B
"""Programs in C++ and LLVM's language, among them the examples of those pages, built and run."""

import os
import re
import shlex
import shutil
from pathlib import Path

import tap

CC = shlex.split(os.environ.get("CC", "cc"))
CXX = shlex.split(os.environ.get("CXX", "c++"))
LINK = (f"-L{tap.BUILD}/.libs", f"-Wl,-rpath,{tap.BUILD}/.libs", "-ljackdaw", "-pthread")
STRICT = ("-pedantic-errors", "-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-Werror")


def example(page: str, language: str) -> str:
    text = (tap.SOURCE / "docs" / page).read_text(encoding="utf-8")
    return text.split(f"```{language}\n")[1].split("```")[0]


def need(program: str) -> None:
    if not shutil.which(program):
        raise tap.Skip(f"needs {program}")


def build_cpp(source: str) -> None:
    need(CXX[0])
    tap.run(*CXX, "-std=c++17", "-O2", *STRICT, f"-I{tap.SOURCE}/include", source,
            "-o", "program", *LINK)


def test_the_cpp_example_keeps_its_objects() -> None:
    Path("program.cpp").write_text(example("cpp.md", "cpp"))
    build_cpp("program.cpp")
    result = tap.run("./program", options="stress,verify")
    assert (result.stdout, result.stderr) == ("49995000 9990\n", "")


def test_cpp_objects_start_zeroed_and_vectors_move() -> None:
    build_cpp(f"{tap.SOURCE}/tests/api/objects.cpp")
    assert tap.run("./program").stdout.split() == ["zeroed", "moves"]


def build_ir(text: str) -> None:
    need("llc")
    Path("program.ll").write_text(text)
    old = re.search(r"version 14\.", tap.run("llc", "--version").stdout)
    tap.run("llc", *(["-opaque-pointers"] if old else []), "-relocation-model=pic",
            "-filetype=obj", "program.ll", "-o", "program.o")
    tap.run(*CC, "program.o", "-o", "program", *LINK)


def test_the_llvm_example_runs() -> None:
    build_ir(example("compilers.md", "llvm"))
    for options in ("", "stress,verify"):
        assert tap.run("./program", options=options).stderr == ""


def test_the_llvm_example_needs_its_barrier() -> None:
    build_ir(example("compilers.md", "llvm").replace("call void @jd_abi_barrier", "; "))
    assert "verify: " in tap.run("./program", options="stress,verify", status=-6).stderr


tap.main(globals(), native_only=True)
