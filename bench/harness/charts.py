"""Draws the charts, with matplotlib."""

from collections.abc import Iterator
from pathlib import Path

import matplotlib  # type: ignore[import]
from matplotlib.figure import Figure  # type: ignore[import]
from matplotlib.ticker import FormatStrFormatter  # type: ignore[import]

from .process import PAUSE_POINTS
from .results import Results, SuiteResult
from .suites import LIVEHEAP_1000, SERVERS
from .tables import median_of

# Colours that stay apart for colour-blind readers, and a marker for each.
PEERS = {
    "jackdaw": {"label": "Jackdaw", "color": "#0072b2", "marker": "o"},
    "libgc": {"label": "libgc, tuned", "color": "#d55e00", "marker": "s"},
    "go": {"label": "Go", "color": "#009e73", "marker": "^"},
    "sgen": {"label": "Mono SGen", "color": "#cc79a7", "marker": "D"},
    "mimalloc": {"label": "mimalloc, freed by hand", "color": "#777777", "marker": "v"},
}
PANELS_ACROSS = 4
SERVER_PANELS_ACROSS = 3
REQUEST_POINTS = {"50%": "p50_us", "90%": "p90_us", "99%": "p99_us", "99.9%": "p999_us",
                  "slowest": "worst_us"}


def workloads(results: Results) -> SuiteResult:
    return results["suites"].get("standard", {}) | results["suites"].get("realistic", {})


def time_against_memory(results: Results) -> Figure | None:
    cases = workloads(results)
    if not cases:
        return None
    rows = -(-len(cases) // PANELS_ACROSS)
    figure = Figure(figsize=(11, 2.5 * rows + 0.8), layout="constrained")
    handles = {}
    for index, name in enumerate(cases, 1):
        axes = figure.add_subplot(rows, PANELS_ACROSS, index, title=name)
        axes.update_datalim([(0, 0)])
        for peer, style in PEERS.items():
            if median := median_of(cases, name, peer):
                handles[peer], = axes.plot(median["rss_mib"], median["wall_ms"] / 1e3,
                                           linestyle="", markersize=8, **style)
        axes.margins(0.12)
        axes.set(xlim=(0, None), ylim=(0, None), xlabel="peak RSS, MiB", ylabel="time, s")
    figure.suptitle("Time against memory: nearer the origin is better", x=0.01, ha="left")
    figure.legend(handles=list(handles.values()), loc="upper right", ncol=len(handles),
                  frameon=False, borderaxespad=0, columnspacing=1, handletextpad=0)
    return figure


def pause_distribution(results: Results) -> Figure | None:
    cases = workloads(results)
    if not cases:
        return None
    figure = Figure(figsize=(11, 4.5), layout="constrained")
    own, seen = figure.subplots(1, 2, sharey=True)
    for index, name in enumerate(cases):
        if "pause_max_us" in (median := median_of(cases, name, "jackdaw")):
            own.plot(["50%", "90%", "99%", "99.9%", "longest"],
                     [median[f"pause_{point}_us"] / 1e3 for point in PAUSE_POINTS],
                     label=name, marker=".", linestyle="-" if index < 10 else "--")
    for peer, style in PEERS.items():
        if median := median_of(cases, LIVEHEAP_1000.name, peer):
            seen.plot(["99.9%", "99.99%", "longest"],
                      [median[key] / 1e3 for key in ("p999_us", "p9999_us", "worst_us")], **style)
    own.set(title="Jackdaw's pauses", xlabel="percentile of pauses", ylabel="ms", yscale="log")
    seen.set(title=f"Steps of {LIVEHEAP_1000.name}, as the program sees them",
             xlabel="percentile of steps")
    own.yaxis.set_major_formatter(FormatStrFormatter("%g"))
    for axes in (own, seen):
        if axes.lines:
            axes.legend(ncol=2, fontsize="small")
    return figure


def pause_against_heap(results: Results) -> Figure | None:
    cases = results["suites"].get("liveheap")
    if not cases:
        return None
    sizes = sorted(int(name.split()[1]) for name in cases)
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    own = PEERS["jackdaw"] | {"marker": "."}
    lines = [(peer, "worst_us", style | {"label": f"{style['label']}: worst stall"})
             for peer, style in PEERS.items()]
    lines += [("jackdaw", "pause_max_us", own | {"label": "Jackdaw: longest pause", "ls": "--"}),
              ("jackdaw", "pause_p99_us", own | {"label": "Jackdaw: 99% of pauses", "ls": ":"})]
    for peer, key, style in lines:
        points = [(mib, median[key] / 1e3) for mib in sizes
                  if key in (median := median_of(cases, f"liveheap {mib}", peer))]
        if points:
            axes.plot(*zip(*points), **style)
    axes.set(title="Worst pause against live heap", xlabel="live heap, MiB", ylabel="ms",
             xscale="log", yscale="log")
    axes.set_xticks(sizes, map(str, sizes))
    axes.set_xticks([], minor=True)
    axes.yaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure


def latency_by_percentile(results: Results) -> Figure | None:
    cases = results["suites"].get("server", {})
    names = [case.name for case in SERVERS if case.name in cases]
    if not names:
        return None
    across = min(len(names), SERVER_PANELS_ACROSS)
    rows = -(-len(names) // across)
    figure = Figure(figsize=(11, 3 * rows + 0.8), layout="constrained")
    handles, first = {}, None
    for index, name in enumerate(names):
        threads, rate = map(int, name.split()[1:])
        axes = figure.add_subplot(rows, across, index + 1, sharey=first, yscale="log",
                                  title=f"{threads} threads, {rate:,} a second")
        first = first or axes
        for peer, style in PEERS.items():
            if median := median_of(cases, name, peer):
                latencies = [median[key] / 1e3 for key in REQUEST_POINTS.values()]
                handles[peer], = axes.plot(list(REQUEST_POINTS), latencies, **style)
        axes.set(xlabel="percentile of requests", ylabel="" if index % across else "latency, ms")
        axes.yaxis.set_major_formatter(FormatStrFormatter("%g"))
    figure.suptitle("Latency of requests: lower is better", x=0.01, ha="left")
    figure.legend(handles=list(handles.values()), loc="upper right", ncol=len(handles),
                  frameon=False, borderaxespad=0, columnspacing=1)
    return figure


def draw(results: Results, folder: Path, suffix: str) -> Iterator[str]:
    """Yields a line about each chart."""
    matplotlib.rcParams.update({"axes.grid": True, "grid.alpha": 0.3, "svg.hashsalt": "jackdaw"})
    folder.mkdir(parents=True, exist_ok=True)
    for name, chart, suite in (("time-memory", time_against_memory, "standard"),
                               ("pause-distribution", pause_distribution, "standard"),
                               ("pause-live-heap", pause_against_heap, "liveheap"),
                               ("server-latency", latency_by_percentile, "server")):
        path = folder / f"{name}.{suffix}"
        if figure := chart(results):
            figure.savefig(path, metadata={"Date": None})
            yield f"wrote {path}"
        else:
            yield f"skipping {path}: the suite {suite} was not measured"
