"""Judges Jackdaw's figures beside the baseline's. One that is past its limit is a cliff."""

from .process import Figures
from .results import CaseResult, SuiteResult
from .suites import JACKDAW, Suite

# A figure may be so many times the baseline's, plus so much.
ALLOWANCE = {"wall_ms": (1.5, 200), "worst_us": (1.25, 20000), "rss_mib": (1.25, 32)}
IN_WORDS = ("Allowed are 1.5 times stock libgc's time plus 200 ms, 1.25 times its stall plus "
            "20 ms, and 1.25\ntimes its memory plus 32 MiB, unless a program has a limit of its "
            "own.")


def passed_limits(suite: Suite, name: str, result: CaseResult, variant: str) -> Figures:
    """The limits that the variant's medians are past. A baseline that failed sets none."""
    baseline = result["variants"].get(suite.baseline)
    limits = {key: baseline["median"][key] * times + plus
              for key, (times, plus) in ALLOWANCE.items() if baseline and key in baseline["median"]}
    for case in suite.cases:
        if variant == JACKDAW.name and case.program == name.split()[0]:
            limits.update(case.native_limits)
    figures = result["variants"][variant]["median"]
    return {key: limit for key, limit in limits.items() if figures.get(key, 0) > limit}


def variants_with_cliffs(suite: Suite, name: str, result: CaseResult) -> list[str]:
    return [variant for variant, measurement in result["variants"].items()
            if variant != suite.baseline
            and (measurement["error"] or passed_limits(suite, name, result, variant))]


def cliffs(suite: Suite, cases: SuiteResult) -> list[str]:
    return [name for name, result in cases.items() if variants_with_cliffs(suite, name, result)]


def fails(suite: Suite, name: str, result: CaseResult) -> bool:
    """In a suite that is not judged, only a run that went wrong is a failure."""
    if suite.judged:
        return bool(variants_with_cliffs(suite, name, result))
    return any(measurement["error"] for measurement in result["variants"].values())
