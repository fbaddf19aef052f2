"""Hunts for cliffs: runs random programs on stock libgc and on Jackdaw, and judges them.

Stock libgc runs a draw for a set time, and each way of running Jackdaw then does as many batches
of work. A way that is past the allowance is a suspect, and is measured again in turns with stock.
"""

import itertools
import shlex
import textwrap
import time
from dataclasses import dataclass, replace

from . import allowance, alternate, draws, results, tables
from .draws import Draw
from .peers import Builder, Failure, can_run
from .process import Run, Runner
from .results import CaseResult, Measurement
from .suites import STOCK, SUITES, Case, Suite, Variant

USUAL_LENGTH_MS = 250
TIMEOUT_LENGTHS = 20  # a run that takes so many times the length is given up
OUT_OF_MEMORY = "status 3:"  # as shapes/drawn.c ends when a request is refused
LIMIT_RAISES = 4


@dataclass(frozen=True)
class Hunt:
    builder: Builder
    runner: Runner
    length_ms: int

    @property
    def suite(self) -> Suite:
        timeout_s = max(5, TIMEOUT_LENGTHS * self.length_ms // 1000)
        return replace(SUITES["shapes"], title="Medians", cases=(), timeout_s=timeout_s)

    def run_on_stock(self, draw: Draw) -> tuple[Draw, Run]:
        """A limit is fair only if libgc can live with it, so it rises until libgc can."""
        for raises in itertools.count():
            command = self.builder.command(STOCK.peer, draw.case(ms=self.length_ms))
            try:
                run = self.runner.run(command, STOCK, self.suite)
                break
            except Failure as error:
                if not str(error).startswith(OUT_OF_MEMORY) or raises == LIMIT_RAISES:
                    raise
                draw = replace(draw, limit_mib=draw.limit_mib * 3 // 2)
        return draw, run

    def run_once(self, variant: Variant, case: Case) -> Measurement:
        command = self.builder.command(variant.peer, case)
        try:
            return results.summarize([self.runner.run(command, variant, self.suite)])
        except Failure as error:
            return results.failed(str(error))

    def judge(self, case: Case, stock: Run) -> CaseResult:
        """A run that failed counts even if the next ones do not: it may have lost an object."""
        first = {variant.name: self.run_once(variant, case) for variant in self.suite.variants
                 if variant != STOCK and can_run(variant.peer, case)}
        first[STOCK.name] = results.summarize([stock])
        result = CaseResult(date="", options=self.runner.options, checksum=None, variants=first)
        suspects = allowance.variants_with_cliffs(self.suite, case.name, result)
        if not suspects:
            return result
        ways = tuple(way for way in self.suite.variants if way.name in suspects or way == STOCK)
        again = alternate.measure(self.builder, self.runner, replace(self.suite, variants=ways),
                                  case, progress=lambda _: None)
        assert again
        for name, measurement in again["variants"].items():
            if measurement["error"] or not first[name]["error"]:
                first[name] = measurement
            else:
                first[name]["error"] += " (it then passed when repeated)"
        if first[STOCK.name]["error"]:
            first[STOCK.name] = results.summarize([stock])
        return result

    def rerun_command(self, seed: int) -> str:
        length = ["--length", str(self.length_ms)] if self.length_ms != USUAL_LENGTH_MS else []
        options = ["--options", self.runner.options] if self.runner.options else []
        return shlex.join(["./dev", "cliffs", "--seed", str(seed), "--count", "1",
                           *length, *options])

    def describe(self, draw: Draw, case: Case, result: CaseResult) -> str:
        table = tables.judged_table(self.suite, {f"seed {draw.seed}": result})
        lines = [textwrap.fill(draws.in_words(draw), 96), tables.render(table, markdown=False)]
        lines += [f"{name}: {measurement['error']}"
                  for name, measurement in result["variants"].items() if measurement["error"]]
        way = next(way for way in self.suite.variants if way.name in result["variants"])
        lines += [f"Again: {self.rerun_command(draw.seed)}",
                  f"Alone: {shlex.join(self.builder.command(way.peer, case).argv)}"]
        return textwrap.indent("\n".join(lines), "    ")

    def holds(self, seed: int, always_describe: bool) -> bool | None:
        """None if stock libgc cannot run the draw."""
        try:
            draw, stock = self.run_on_stock(draws.draw(seed))
        except Failure as error:
            print(f"seed {seed}: not judged, as it fails on stock libgc: {error}", flush=True)
            return None
        case = draw.case(batches=int(stock.figures["batches"]))
        result = self.judge(case, stock)
        cliffs = allowance.variants_with_cliffs(self.suite, case.name, result)
        print(f"seed {seed}:", f"CLIFF on {', '.join(cliffs)}" if cliffs else "holds", flush=True)
        if cliffs or always_describe:
            print(self.describe(draw, case, result), flush=True)
        return not cliffs

    def run(self, first_seed: int, count: int | None, seconds: int | None) -> int:
        """Returns the exit status."""
        start = time.monotonic()
        verdicts: dict[int, bool | None] = {}
        for seed in itertools.islice(itertools.count(first_seed), count):
            verdicts[seed] = self.holds(seed, always_describe=count == 1)
            if seconds and time.monotonic() - start > seconds:
                break
        judged = [seed for seed, verdict in verdicts.items() if verdict is not None]
        cliffs = [str(seed) for seed in judged if not verdicts[seed]]
        print(f"{len(judged) - len(cliffs)} of {len(judged)} draws hold, from seed {first_seed}, "
              f"in {time.monotonic() - start:.0f} s; not judged: {len(verdicts) - len(judged)}; "
              f"cliffs: {' '.join(cliffs) or 'none'}")
        return 1 if cliffs or not judged else 0
