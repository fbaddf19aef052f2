"""Measurements, their medians and spread, and the JSON file that collects them."""

import json
import statistics
from pathlib import Path
from typing import TypedDict

from .process import Figures, Run
from .suites import SUITES, UsageError

FORMAT = 1


class Measurement(TypedDict):
    """The runs of one case by one variant. After a failure there are none."""

    error: str
    runs: list[Figures]
    median: Figures
    stats: Figures  # medians of jd_stats


class CaseResult(TypedDict):
    date: str
    options: str
    checksum: int | None
    variants: dict[str, Measurement]


SuiteResult = dict[str, CaseResult]


class Results(TypedDict):
    format: int
    machine: dict[str, str]
    software: dict[str, str]
    suites: dict[str, SuiteResult]


def medians(runs: list[Figures]) -> Figures:
    keys = dict.fromkeys(key for run in runs for key in run)
    return {key: statistics.median(run[key] for run in runs if key in run) for key in keys}


def summarize(runs: list[Run]) -> Measurement:
    figures = [run.figures for run in runs]
    return Measurement(error="", runs=figures, median=medians(figures),
                       stats=medians([run.stats for run in runs]))


def failed(error: str) -> Measurement:
    return Measurement(error=error, runs=[], median={}, stats={})


def spread(measurement: Measurement, key: str) -> float | None:
    """From the least to the greatest run, as a share of the median."""
    values = [run[key] for run in measurement["runs"] if key in run]
    if len(values) < 2 or not measurement["median"][key]:
        return None
    return (max(values) - min(values)) / measurement["median"][key]


def load(path: Path) -> Results:
    try:
        results: Results = json.loads(path.read_text())
    except ValueError as error:
        raise UsageError(f"{path} is not JSON: {error}") from error
    if not isinstance(results, dict) or results.get("format") != FORMAT:
        raise UsageError(f"{path} does not hold benchmark results of format {FORMAT}")
    if unknown := results["suites"].keys() - SUITES.keys():
        raise UsageError(f"{path} has unknown suites: {', '.join(sorted(unknown))}")
    return results


def merge(path: Path, new: Results) -> None:
    """Replaces whole cases, so that a ratio never compares runs of different times."""
    suites: dict[str, SuiteResult] = {}
    software: dict[str, str] = {}
    if path.exists():
        old = load(path)
        if old["machine"] != new["machine"]:
            raise UsageError(f"{path} comes from another machine: remove it or name another file")
        suites, software = old["suites"], old["software"]
    for name, cases in new["suites"].items():
        suites.setdefault(name, {}).update(cases)
    merged = Results(format=FORMAT, machine=new["machine"], software=software | new["software"],
                     suites=suites)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(path.name + ".new")
    draft.write_text(json.dumps(merged, indent=1) + "\n")
    draft.replace(path)
