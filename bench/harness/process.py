"""Runs one command once, and gathers its figures."""

import contextlib
import json
import os
import re
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from .peers import Command, Failure
from .suites import Suite, Variant

Figures = dict[str, float]

# The caller's settings of these would make a peer something other than its name says.
TUNING_PREFIXES = ("GC_", "GOGC", "GOMEMLIMIT", "GOMAXPROCS", "GODEBUG", "MONO_", "MIMALLOC_",
                   "JACKDAW_", "LD_PRELOAD", "LD_LIBRARY_PATH")
PAUSE_POINTS = ("p50", "p90", "p99", "p999", "max")


@dataclass(frozen=True)
class Run:
    figures: Figures
    checksum: int | None
    stats: Figures  # Jackdaw's jd_stats


def numbers_in(text: str) -> Figures:
    return {key: float(value) for key, value in re.findall(r"(\w+)=(-?\d+\.?\d*)(?!\S)", text)}


def read_stats(path: Path) -> Figures:
    try:
        stats = dict(json.loads(path.read_text())) if path.exists() else {}
    except ValueError as error:
        raise Failure(f"Jackdaw's statistics are not JSON: {error}") from error
    return {key: value for key, value in stats.items() if isinstance(value, int | float)}


@dataclass(frozen=True)
class Runner:
    launcher: str
    options: str  # for Jackdaw, before those of a variant

    def execute(self, argv: list[str], variables: dict[str, str], scratch: Path,
                timeout_s: int) -> str:
        """Returns the output, and leaves the costs in scratch/costs."""
        kept = {key: value for key, value in os.environ.items()
                if not key.startswith(TUNING_PREFIXES)}
        with subprocess.Popen(
                [self.launcher, str(scratch / "costs"), *argv], cwd=scratch,
                env=kept | variables | {"HOME": str(scratch)}, start_new_session=True,
                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                text=True, errors="replace") as process:
            try:
                output, errors = process.communicate(timeout=timeout_s)
            except subprocess.TimeoutExpired:
                raise Failure(f"still running after {timeout_s} s") from None
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        if process.returncode != 0:
            raise Failure(f"status {process.returncode}: {errors.strip()[-1000:]}")
        return output

    def stock_pauses(self, command: Command, timeout_s: int) -> Figures:
        """Takes a run of its own, because logging slows libgc down."""
        with TemporaryDirectory() as folder:
            log = Path(folder, "log")
            logging = {"GC_PRINT_STATS": "1", "GC_LOG_FILE": str(log)}
            self.execute(command.argv, command.variables | logging, Path(folder), timeout_s)
            stops = re.findall(r"World-stopped marking took (\d+) ms (\d+) ns",
                               log.read_text() if log.exists() else "")
        if not stops:
            raise Failure("libgc logged no pause")
        return {"pause_max_us": max(int(ms) * 1e3 + int(ns) / 1e3 for ms, ns in stops)}

    def run(self, command: Command, variant: Variant, suite: Suite) -> Run:
        argv, variables = command.argv, dict(command.variables)
        if suite.pinned:
            argv = ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0))), *argv]
            variables["GC_MARKERS"] = "1"  # libgc would count the CPUs that it may not use
        with TemporaryDirectory() as folder:
            stats_file = Path(folder, "stats.json")
            options = self.options, variant.options.format(scratch=folder), f"stats={stats_file}"
            variables["JACKDAW_OPTIONS"] = ",".join(filter(None, options))
            output = self.execute(argv, variables, Path(folder), suite.timeout_s)
            figures = numbers_in(Path(folder, "costs").read_text())
            # In a pipeline the shell is the first process, so the program writes FILE.PID.
            stats = read_stats(min(Path(folder).glob("stats.json*"), default=stats_file))
        if variant.peer == "jackdaw-run" and not stats:
            raise Failure("Jackdaw wrote no statistics, so the program may not have run on it")

        figures |= {f"pause_{point}_us": stats[f"pause_{point}_ns"] / 1e3
                    for point in PAUSE_POINTS if f"pause_{point}_ns" in stats}
        if stats.get("allocated_bytes"):
            figures["promoted_percent"] = 100 * stats["promoted_bytes"] / stats["allocated_bytes"]
        if command.expected is not None:
            if output != command.expected:
                raise Failure(f"printed {output[:1000]!r}, not {command.expected!r}")
            output = ""
        elif not numbers_in(output):
            raise Failure(f"printed no figure: {output[:1000]!r}")
        figures |= numbers_in(output)
        figures.pop("checksum", None)  # too long for a float
        figures.setdefault("wall_ms", figures.pop("gc_ms", figures["elapsed_ms"]))
        checksum = re.search(r"\bchecksum=(-?\d+)", output)
        return Run(figures, int(checksum[1]) if checksum else None, stats)
