#!/usr/bin/env -S python3 -B
"""The allocation profile of profiled.c, as go tool pprof reads it."""

import os
import re
import shlex
import shutil

import tap

CC = shlex.split(os.environ.get("CC", "cc"))
LINK = (f"-L{tap.BUILD}/.libs", f"-Wl,-rpath,{tap.BUILD}/.libs")
OPTIONS = "profile=out,profile-every=8K"


def build(*flags: str) -> None:
    if not shutil.which("go"):
        raise tap.Skip("needs go")
    tap.run(*CC, "-O1", "-g", f"-I{tap.SOURCE}/include", tap.SOURCE / "tests/api/profiled.c",
            "-o", "program", *LINK, *flags)


def mebibytes(path: str, figure: str) -> dict[str, float]:
    """What each function allocated itself."""
    text = tap.run("go", "tool", "pprof", "-top", "-unit=B", f"-sample_index={figure}", path).stdout
    rows = re.findall(r"^ *(\d+)B? +\S+% +\S+% +\S+ +\S+% +(.+)$", text, re.MULTILINE)
    return {name: int(flat) / 2**20 for flat, name in rows}


def check(path: str, *others: str) -> None:
    """Each site has some 2,000 samples, so 15% is over six standard deviations."""
    allocated, live = mebibytes(path, "alloc_space"), mebibytes(path, "inuse_space")
    for site in ("kept", "dies_young", "dies_old", *others):
        assert abs(allocated.get(site, 0) / 16 - 1) < 0.15, (site, allocated)
    assert abs(live.pop("kept") / 16 - 1) < 0.15 and sum(live.values()) < 0.5, live


def test_sites_have_their_allocated_and_live_bytes() -> None:
    build("-ljackdaw")
    assert tap.run("./program", options=OPTIONS).stderr == ""
    check("out", "make-list")
    check("early", "make-list")
    tap.run("./program", status=1)  # jd_profile_write needs the option


def test_a_program_built_for_libgc_is_profiled() -> None:
    build("-DLIBGC", "-lgc")
    assert tap.run("./program", options=OPTIONS).stderr == ""
    check("out", "main")


tap.main(globals(), native_only=True)
