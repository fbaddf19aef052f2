"""Turns results into tables of medians and ratios, as plain text or Markdown."""

import statistics
from dataclasses import dataclass

from . import allowance
from .process import Figures
from .results import Results, SuiteResult, spread
from .suites import PEERS, STOCK, SUITES, Suite

# Heading, figure, and the figure's units in one of the heading's.
COLUMNS = (("Time ms", "wall_ms", 1), ("CPU ms", "cpu_ms", 1), ("RSS MiB", "rss_mib", 1),
           ("p50 ms", "p50_us", 1000), ("p99 ms", "p99_us", 1000), ("Stall ms", "worst_us", 1000),
           ("Pause p99 ms", "pause_p99_us", 1000), ("Pause max ms", "pause_max_us", 1000),
           ("Promoted %", "promoted_percent", 1))
RATIOS = (("Time", "wall_ms"), ("CPU", "cpu_ms"), ("Memory", "rss_mib"), ("p99", "p99_us"),
          ("Stall", "worst_us"), ("Pause", "pause_max_us"))
GROWTH = (("Time", "wall_ms"), ("RSS", "rss_mib"), ("Stall", "worst_us"),
          ("Pause p99", "pause_p99_us"))
UNLISTED = ("elapsed_ms", "pause_p50_us", "pause_p90_us", "pause_p999_us", "promoted_percent")
LEGEND = ("Figures are medians. Time is the workload's timed part; CPU and RSS cover the whole "
          "process.\nSpread is the range of the runs over their median. A stall is the longest "
          "step that the program\nsaw; pauses are what the collector itself reports. "
          "p50 and p99 are percentiles of a\nservice's requests.")


@dataclass(frozen=True)
class Table:
    title: str
    headings: list[str]
    rows: list[list[str]]
    label_columns: int = 2


def number(value: float | None, unit: float = 1) -> str:
    """At least three significant digits, down to a thousandth."""
    if value is None:
        return ""
    value /= unit
    return f"{value:.{sum(0 < abs(value) < limit for limit in (100, 10, 1))}f}"


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def ratio(over: Figures, under: Figures, key: str, added: float = 0) -> float | None:
    return over[key] / (under[key] + added) if over.get(key) and under.get(key) else None


def median_of(cases: SuiteResult, case: str, variant: str) -> Figures:
    """Empty if that was not measured."""
    measurement = cases[case]["variants"].get(variant) if case in cases else None
    return measurement["median"] if measurement else {}


def reference_of(suite: Suite, name: str) -> str:
    return next((case.reference for case in suite.cases if case.name == name), "")


def medians_table(suite: Suite, cases: SuiteResult) -> Table:
    rows = []
    for name, case in cases.items():
        for variant, measurement in case["variants"].items():
            figures = [number(measurement["median"].get(key), unit) for _, key, unit in COLUMNS]
            rows.append([name, variant, str(len(measurement["runs"]) or "FAILED"),
                         percent(spread(measurement, "wall_ms")), *figures])
    headings = ["Workload", "Peer", "Runs", "Time spread", *(column[0] for column in COLUMNS)]
    return Table(suite.title, headings, rows)


def ratio_rows(suite: Suite, cases: SuiteResult, over: str, under: str) -> list[list[str]]:
    """A row for each case that both ran, and one for the geometric means."""
    added_mib = suite.allowance_mib if under == suite.baseline else 0
    ratios = {name: [ratio(median_of(cases, name, over), median_of(cases, name, under), key,
                           added_mib if key == "rss_mib" else 0) for _, key in RATIOS]
              for name in cases}
    ratios = {name: row for name, row in ratios.items() if any(row)}
    left_out = [case.name for case in suite.cases if not case.in_mean]
    averaged = {name: row for name, row in ratios.items() if name not in left_out}
    means = {}
    if len(averaged) > 1:
        columns = [[value for value in column if value] for column in zip(*averaged.values())]
        means[f"geometric mean of {len(averaged)}"] = [
            statistics.geometric_mean(column) if column else None for column in columns]
    return [[name, f"{over} / {under}", *map(number, row)]
            for name, row in (averaged | means | ratios).items()]


def ratios_table(suite: Suite, cases: SuiteResult) -> Table:
    pairs = [(v.name, suite.baseline) for v in suite.variants if v.name != suite.baseline]
    pairs += [("jackdaw", "go"), ("jackdaw", "sgen")]
    note = f" (memory over {suite.baseline}'s has {suite.allowance_mib} MiB added to the divisor)"
    return Table("Ratios" + (note if suite.allowance_mib else ""),
                 ["Workload", "Peers", *(heading for heading, _ in RATIOS)],
                 [row for pair in pairs for row in ratio_rows(suite, cases, *pair)])


def growth_table(suite: Suite, cases: SuiteResult) -> Table:
    rows = []
    for name, case in cases.items():
        reference = reference_of(suite, name)
        for variant, measurement in case["variants"].items():
            if before := median_of(cases, reference, variant):
                growth = [ratio(measurement["median"], before, key) for _, key in GROWTH]
                rows.append([f"{name} over {reference}", variant, *map(number, growth)])
    return Table("Growth", ["Workload", "Peer", *(heading for heading, _ in GROWTH)], rows)


def figures_table(suite: Suite, cases: SuiteResult) -> Table:
    """Everything that the programs print, for suites that compare no peers."""
    rows = []
    for name, case in cases.items():
        for variant, measurement in case["variants"].items():
            runs, figures = str(len(measurement["runs"])), measurement["median"]
            before = median_of(cases, reference_of(suite, name), variant)
            rows += [[name, key, runs, number(value), percent(spread(measurement, key)),
                      number(ratio(figures, before, key))]
                     for key, value in figures.items() if key not in UNLISTED]
            if measurement["error"]:
                rows.append([name, "", "FAILED", "", "", ""])
    return Table(suite.title, ["Workload", "Figure", "Runs", "Median", "Spread", "Growth"], rows)


def summary_table(suite: Suite, cases: SuiteResult) -> Table:
    """The first variant's figures, with its ratios to the baseline beside them."""
    subject = suite.variants[0].name
    ratios = {name: row for name, _, *row in ratio_rows(suite, cases, subject, suite.baseline)}
    rows = []
    for name in dict.fromkeys([*ratios, *cases]):
        median = median_of(cases, name, subject)
        figures = [number(median.get(key), unit) for _, key, unit in COLUMNS]
        if name in cases and not median:
            figures[0] = "FAILED" if subject in cases[name]["variants"] else "not run"
        rows.append([f"`{name}`" if name in cases else name.capitalize(), *figures,
                     *ratios.get(name, [""] * len(RATIOS))])
    headings = ["Workload", *(column[0] for column in COLUMNS),
                *(f"{heading} ratio" for heading, _ in RATIOS)]
    return Table(f"{suite.title}: {subject}, and over {suite.baseline}", headings, rows, 1)


def peers_table(suite: Suite, cases: SuiteResult) -> Table:
    """The other variants, with three figures in each cell."""
    keys = ("wall_ms", "rss_mib", "pause_max_us" if suite.baseline == STOCK.name else "worst_us")
    if all("p99_us" in median_of(cases, name, suite.baseline) for name in cases):
        keys = ("cpu_ms", "rss_mib", "p99_us")  # a service's time is set by its schedule
    columns = [column for column in COLUMNS if column[1] in keys]
    peers = [variant.name for variant in suite.variants[1:]]

    def cell(median: Figures) -> str:
        return " / ".join(number(median[key], unit) for _, key, unit in columns if key in median)

    rows = [[f"`{name}`", *(cell(median_of(cases, name, peer)) for peer in peers)]
            for name in cases]
    return Table(f"The peers, as {' / '.join(column[0] for column in columns)}",
                 ["Workload", *peers], rows, 1)


def judged_table(suite: Suite, cases: SuiteResult) -> Table:
    """A star marks a figure that is past its limit, which follows it."""
    columns = [column for column in COLUMNS if column[1] in allowance.ALLOWANCE]
    rows = []
    for name, case in cases.items():
        for variant, measurement in case["variants"].items():
            passed = allowance.passed_limits(suite, name, case, variant)
            cells = [number(measurement["median"].get(key), unit)
                     + (f" * > {passed[key] / unit:.0f}" if key in passed else "")
                     for _, key, unit in columns]
            if measurement["error"]:
                cells[0] = "FAILED" if variant == suite.baseline else "FAILED *"
            rows.append([name, variant, *cells])
    return Table(suite.title, ["Workload", "Peer", *(column[0] for column in columns)], rows)


def verdict(suite: Suite, cases: SuiteResult) -> str:
    cliffs = allowance.cliffs(suite, cases)
    return (f"{allowance.IN_WORDS}\nA star marks a cliff: a failure, or a figure past the limit "
            f"that follows it.\n{len(cases) - len(cliffs)} of {len(cases)} hold; "
            f"cliffs: {', '.join(cliffs) or 'none'}.")


def tables_of(suite: Suite, cases: SuiteResult, brief: bool) -> list[Table]:
    if suite.judged:
        return [judged_table(suite, cases)]
    if not suite.baseline:
        return [figures_table(suite, cases)]
    if brief and suite.variants[0].name in PEERS:
        return [table(suite, cases) for table in (summary_table, peers_table, growth_table)]
    return [table(suite, cases) for table in (medians_table, ratios_table, growth_table)]


def render(table: Table, markdown: bool) -> str:
    """Leaves out the columns that have no values."""
    columns = [column for column in zip(table.headings, *table.rows) if any(column[1:])]
    padded = []
    for index, column in enumerate(columns):
        width, is_label = max(map(len, column)), index < table.label_columns
        rule = "-" * width if is_label or not markdown else "-" * (width - 1) + ":"
        padded.append([cell.ljust(width) if is_label else cell.rjust(width)
                       for cell in (column[0], rule, *column[1:])])
    lines = [f"| {' | '.join(row)} |" if markdown else "  ".join(row).rstrip()
             for row in zip(*padded)]
    return "\n".join([f"### {table.title}\n" if markdown else table.title, *lines])


def report(results: Results, markdown: bool, brief: bool) -> str:
    facts = results["machine"] | results["software"]
    parts = ["\n".join(f"{'- ' if markdown else ''}{key}: {facts[key]}" for key in facts), LEGEND]
    for name in (name for name in SUITES if name in results["suites"]):
        suite, found = SUITES[name], results["suites"][name]
        order = dict.fromkeys([*(case.name for case in suite.cases), *found])
        cases = {case: found[case] for case in order if case in found}
        parts += [render(table, markdown) for table in tables_of(suite, cases, brief)
                  if any(any(row[1:]) for row in table.rows)]
        parts += [verdict(suite, cases)] if suite.judged else []
        parts += [f"Jackdaw ran {case} with the options {result['options']}."
                  for case, result in cases.items() if result["options"]]
    return "\n\n".join(parts)


def side_by_side(title: str, cases: SuiteResult) -> str:
    """The three figures that matter most, with a column for each peer."""
    (name, case), = cases.items()
    figures = (("Time", "ms", "wall_ms", 1), ("Worst stall", "ms", "worst_us", 1000),
               ("Peak memory", "MiB", "rss_mib", 1))
    rows = [[label, units, *(number(m["median"].get(key), unit) or "FAILED"
                             for m in case["variants"].values())]
            for label, units, key, unit in figures]
    return render(Table(title, [name, "", *case["variants"]], rows), markdown=False)
