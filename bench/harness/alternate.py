"""Measures one case: its variants take turns, so that the machine's moods fall on all alike."""

import sys
from collections.abc import Callable
from datetime import datetime, timezone

from . import machine, results
from .peers import Builder, Command, Failure, Missing, can_run
from .process import Run, Runner
from .results import CaseResult, Measurement
from .suites import STOCK, Case, Suite, Variant

HUNGRY_FACTOR = 1.5  # the peak RSS of Go and SGen over libgc's, on big heaps
USUAL_MIB = 768  # what a run is taken to use, unless the case needs more
LOGGED_EVERY = 3  # turns: so often stock libgc has one more run, to log its pauses


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def require_memory(peer: str, case: Case) -> None:
    needed = case.needs_mib * (HUNGRY_FACTOR if peer in ("go", "sgen") else 1)
    if needed > machine.memory_mib("MemAvailable"):
        raise Missing(f"it needs {needed:.0f} MiB of free memory")


def prepare(builder: Builder, suite: Suite,
            case: Case) -> tuple[dict[Variant, Command], dict[str, Measurement]]:
    """The commands of the variants that can run, and the failures to build."""
    commands, failures = {}, {}
    for variant in suite.variants:
        try:
            if can_run(variant.peer, case):
                require_memory(variant.peer, case)
                commands[variant] = builder.command(variant.peer, case)
        except Missing as reason:
            say(f"  skipping {variant.name}: {reason}")
        except Failure as error:
            say(f"  FAILED to build {variant.name}: {error}")
            failures[variant.name] = results.failed(str(error))
    return commands, failures


def brief(run: Run) -> str:
    stall = f", stall {run.figures['worst_us'] / 1e3:.2f} ms" if "worst_us" in run.figures else ""
    p99 = f", p99 {run.figures['p99_us'] / 1e3:.2f} ms" if "p99_us" in run.figures else ""
    return f"{run.figures['wall_ms']:.0f} ms{p99}{stall}, {run.figures['rss_mib']:.0f} MiB"


def measure(builder: Builder, runner: Runner, suite: Suite, case: Case,
            progress: Callable[[str], None] = say) -> CaseResult | None:
    """None if nothing can run it here. A variant that fails once is not run again."""
    commands, outcomes = prepare(builder, suite, case)
    runs: dict[Variant, list[Run]] = {variant: [] for variant in commands}
    checksum = case.checksum
    for turn in range(suite.runs):
        order = list(runs)
        for variant in order if turn % 2 == 0 else reversed(order):
            ready_memory = machine.rest if case.rested else machine.warm_memory
            ready_memory(max(case.needs_mib, USUAL_MIB))
            try:
                run = runner.run(commands[variant], variant, suite)
                checksum = run.checksum if checksum is None else checksum
                if run.checksum != checksum:
                    raise Failure(f"checksum {run.checksum}, not {checksum}")
                if variant == STOCK and not suite.judged and turn % LOGGED_EVERY == 0:
                    run.figures.update(runner.stock_pauses(commands[variant], suite.timeout_s))
            except Failure as error:
                progress(f"  FAILED {variant.name}: {error}")
                outcomes[variant.name] = results.failed(str(error))
                del runs[variant]
            else:
                progress(f"  {turn + 1}/{suite.runs} {variant.name}: {brief(run)}")
                runs[variant].append(run)
    outcomes |= {variant.name: results.summarize(done) for variant, done in runs.items()}
    if not outcomes:
        return None
    return CaseResult(date=datetime.now(timezone.utc).isoformat(timespec="seconds"),
                      options=runner.options, checksum=checksum, variants=outcomes)
