"""Draws the end of one major cycle from a `trace=FILE`, for the manual."""

import json
from pathlib import Path

from matplotlib.figure import Figure  # type: ignore[import]
from matplotlib.patches import Patch  # type: ignore[import]

from .peers import Failure

# Later ones are drawn over earlier ones.
ACTIVITIES = {
    "mark": ("marking", "#0072b2"),
    "sweep": ("sweeping", "#009e73"),
    "assist": ("assisting", "#e69f00"),
    "trace young": ("pause", "#d55e00"),
    "pause": ("pause", "#d55e00"),
}
RUNNING = "#dddddd"
BEFORE_US, AFTER_US = 14000, 6000  # around the end of the marking


def draw(trace: Path, output: Path) -> None:
    try:
        events = json.loads(trace.read_text())["traceEvents"]
    except (OSError, ValueError, KeyError) as error:
        raise Failure(f"{trace} is not a trace: {error}") from error
    spans = [event for event in events if event["ph"] == "X"]
    markings = [span for span in spans if span["name"] == "marking"]
    if not markings:
        raise Failure(f"{trace} has no major cycle")
    start = markings[-1]["ts"] + markings[-1]["dur"] - BEFORE_US
    shown = [span for span in spans if span["name"] in ACTIVITIES
             and start - span["dur"] < span["ts"] < start + BEFORE_US + AFTER_US]
    names = {event["tid"]: event["args"]["name"] for event in events
             if event["name"] == "thread_name"}
    threads = sorted({span["tid"] for span in shown}, reverse=True)

    figure = Figure(figsize=(10, 1.4 + 0.5 * len(threads)), layout="constrained")
    axes = figure.subplots()
    for row, thread in enumerate(threads):
        if not names[thread].startswith("jd-"):
            axes.broken_barh([(0, (BEFORE_US + AFTER_US) / 1e3)], (row - 0.35, 0.7), color=RUNNING)
        for name, (_, colour) in ACTIVITIES.items():
            bars = [((span["ts"] - start) / 1e3, span["dur"] / 1e3) for span in shown
                    if span["tid"] == thread and span["name"] == name]
            axes.broken_barh(bars, (row - 0.35, 0.7), facecolor=colour)
    axes.set_yticks(range(len(threads)), [names[thread] for thread in threads], parse_math=False)
    axes.set(xlim=(0, (BEFORE_US + AFTER_US) / 1e3), xlabel="milliseconds")
    legend = {"program": RUNNING} | dict(ACTIVITIES.values())
    axes.legend(handles=[Patch(label=label, color=colour) for label, colour in legend.items()],
                ncol=len(legend), loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
    figure.savefig(output, dpi=110)
