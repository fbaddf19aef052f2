"""Builds a case for a peer, and says how to start it."""

import json
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from .suites import APPLICATIONS, COMPILERS, RUNTIMES, Case

BENCH = Path(__file__).resolve().parent.parent
WORKLOADS = BENCH / "workloads"
OLDEST_GO = (1, 23)  # for slices.Repeat

# What the Go and C# programs implement, with the argument that the C program takes by default.
SGEN_PROGRAMS = {"trees": "18", "window": "200000", "liveheap": "100", "server": "32"}
GO_PROGRAMS = SGEN_PROGRAMS | {"fullgc": "500"}
FREED_BY_HAND = ("trees", "window", "table", "liveheap", "server")

# For each application: its program, its input in jobs/, and shell text that prints a checksum.
JOBS = {
    "lilypond": ("lilypond", "quartet.ly", """lilypond --loglevel=error --ps -o out "$SOURCE" &&
        echo "checksum=$(grep -c glyphshow out.ps)" """),
    "macaulay2": ("M2", "algebra.m2", 'exec M2 --script "$SOURCE"'),
}


class Missing(Exception):
    """Something is not installed, so its runs are skipped."""


class Failure(Exception):
    """A build or a run went wrong."""


@dataclass(frozen=True)
class Command:
    argv: list[str]
    variables: dict[str, str] = field(default_factory=dict)
    expected: str | None = None  # the whole output; None for a program that prints key=value


def source_of(case: Case) -> Path:
    for folder in (BENCH / case.folder, WORKLOADS, BENCH / "native"):
        if (source := folder / f"{case.program}.c").exists():
            return source
    raise Missing(f"there is no {case.program}.c")


def can_run(peer: str, case: Case) -> bool:
    if case.folder:
        return not case.peers or peer in case.peers
    if case.program in (*RUNTIMES, *COMPILERS, *APPLICATIONS, "calls"):
        return peer in ("stock", "jackdaw-run")
    if peer in ("go", "sgen"):
        threaded = case.program == "trees" and case.arguments[1:] not in ([], ["1"])
        return case.program in (GO_PROGRAMS if peer == "go" else SGEN_PROGRAMS) and not threaded
    if peer == "mimalloc":
        return case.program in FREED_BY_HAND
    return peer == "jackdaw" or (WORKLOADS / f"{case.program}.c").exists()


def require_tool(name: str) -> None:
    if not shutil.which(name):
        raise Missing(f"{name} is not on PATH")


def output_of(argv: list[str]) -> str:
    done = subprocess.run(argv, capture_output=True, text=True)
    if done.returncode != 0:
        raise Failure(f"{shlex.join(argv)}\n{done.stdout}{done.stderr}".strip())
    return done.stdout.strip()


def application(case: Case) -> Command:
    program, source, command = JOBS[case.program]
    require_tool(program)
    return Command(["sh", "-c", command], {"SOURCE": str(BENCH / "jobs" / source)})


class Builder:
    """Builds each program once in a process, so that none is older than a header."""

    def __init__(self, tree: Path) -> None:
        self.tree = tree.resolve()
        self.folder = self.tree / "bench" / "programs"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.cc = shlex.split(os.environ.get("CC", "cc"))
        self.built: set[str] = set()
        require_tool(self.cc[0])
        self.launcher = self.compile_c(Case("measure"), "plain", [])

    def once(self, target: Path, argv: list[str]) -> str:
        if target.name not in self.built:
            output_of(argv)
            self.built.add(target.name)
        return str(target)

    def compile_c(self, case: Case, peer: str, flags: list[str]) -> str:
        target = self.folder / "-".join(filter(None, (case.folder, case.program, peer)))
        return self.once(target, [*self.cc, "-std=c11", "-D_GNU_SOURCE", "-O2", "-g", "-pthread",
                                  "-o", str(target), str(source_of(case)), *flags])

    def library(self, name: str, package: str) -> str:
        if not os.path.isabs(output_of([*self.cc, f"-print-file-name=lib{name}.so"])):
            raise Missing(f"{package} is not installed")
        return f"-l{name}"

    def in_tree(self, name: str) -> Path:
        if not (path := self.tree / name).exists():
            raise Missing(f"{path} is not built")
        return path

    def c_flags(self, peer: str) -> list[str]:
        if peer == "jackdaw":
            library = self.in_tree(".libs/libjackdaw.so")
            return ["-DJACKDAW", f"-I{BENCH.parent / 'include'}", str(library),
                    f"-Wl,-rpath,{library.parent}"]
        if peer == "mimalloc":
            return ["-DMANUAL", self.library("mimalloc", "libmimalloc-dev")]
        if peer == "plain":
            return []
        return [*(["-DNO_INTERIOR"] if peer == "libgc" else []), self.library("gc", "libgc-dev")]

    def go(self, case: Case) -> Command:
        require_tool("go")
        version = output_of(["go", "env", "GOVERSION"])
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GO:
            raise Missing(f"{version} is older than go{OLDEST_GO[0]}.{OLDEST_GO[1]}")
        target = self.folder / "workloads-go"
        program = self.once(target, ["env", "CGO_ENABLED=0", "go", "build", "-o", str(target),
                                     *map(str, sorted(WORKLOADS.glob("*.go")))])
        return Command([program, case.program, *(case.arguments or [GO_PROGRAMS[case.program]])])

    def sgen(self, case: Case) -> Command:
        require_tool("mcs")
        require_tool("mono-sgen")
        target = self.folder / "Workloads.exe"
        program = self.once(target, ["mcs", "-optimize+", f"-out:{target}",
                                     *map(str, sorted(WORKLOADS.glob("*.cs")))])
        return Command(["mono-sgen", program, case.program,
                        *(case.arguments or [SGEN_PROGRAMS[case.program]])])

    def runtime(self, case: Case) -> Command:
        script = BENCH.parent / "tests" / "runtimes" / "run"
        done = subprocess.run([script, "--describe", "--cache", self.tree / "build-runtimes",
                               case.program], stdout=subprocess.PIPE, text=True)
        if done.stdout.startswith("not installed"):
            raise Missing(done.stdout.strip())
        if done.returncode != 0:
            raise Failure(done.stdout.strip())
        return Command(**json.loads(done.stdout))

    def command(self, peer: str, case: Case) -> Command:
        if peer == "jackdaw-run":
            launcher, stock = self.in_tree("jackdaw-run"), self.command("stock", case)
            return Command([str(launcher), *stock.argv], stock.variables, stock.expected)
        if case.program in RUNTIMES + COMPILERS:
            return self.runtime(case)
        if case.program in APPLICATIONS:
            return application(case)
        if peer == "go":
            return self.go(case)
        if peer == "sgen":
            return self.sgen(case)
        return Command([self.compile_c(case, peer, self.c_flags(peer)), *case.arguments])
