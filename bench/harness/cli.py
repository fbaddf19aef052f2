"""Measures Jackdaw against its peers, and reports the results."""

import argparse
import os
import random
import signal
from dataclasses import replace
from pathlib import Path

from . import allowance, alternate, cliffs, machine, results, suites, tables
from .peers import Builder, Failure, Missing
from .process import Runner
from .results import Results
from .suites import UsageError

RESULTS = Path("bench/results.json")  # in the build tree
DEMO_RUNS = 3


def measure(arguments: argparse.Namespace) -> int:
    chosen = suites.select(arguments.suite, arguments.workload, arguments.peer)
    if arguments.scale:
        chosen = {name: suites.scaled(suite, arguments.scale) for name, suite in chosen.items()}
    builder = Builder(arguments.build)
    runner = Runner(builder.launcher, arguments.options.strip(", "))
    path = arguments.json or arguments.build / RESULTS
    new = Results(format=results.FORMAT, machine=machine.hardware(),
                  software=machine.software(builder.cc), suites={})
    results.merge(path, new)  # refuses an unusable file before the long part
    work = [(name, case) for name, suite in chosen.items() for case in suite.cases]
    failures, status = [], 0
    for index, (name, case) in enumerate(work, 1):
        alternate.say(f"[{index}/{len(work)}] {name}: {case.name}")
        suite = replace(chosen[name], runs=arguments.runs or chosen[name].runs,
                        timeout_s=arguments.timeout or chosen[name].timeout_s)
        if result := alternate.measure(builder, runner, suite, case):
            new["suites"].setdefault(name, {})[case.name] = result
            results.merge(path, new)
            failures += [f"FAILED {case.name} on {variant}: {measurement['error']}"
                         for variant, measurement in result["variants"].items()
                         if measurement["error"]]
            status |= allowance.fails(suite, case.name, result)
    if not new["suites"]:
        raise Missing("nothing could be measured")
    report = tables.report(new, arguments.markdown, arguments.brief)
    print("", report, "", *failures, sep="\n", flush=True)
    alternate.say(f"wrote {path}")
    return status


def hunt_cliffs(arguments: argparse.Namespace) -> int:
    if not arguments.seconds and not arguments.count:
        raise UsageError("cliffs needs SECONDS or --count, such as: cliffs 300")
    builder = Builder(arguments.build)
    hunt = cliffs.Hunt(builder, Runner(builder.launcher, arguments.options.strip(", ")),
                       arguments.length)
    return hunt.run(arguments.seed or random.randrange(1, 10**9), arguments.count,
                    arguments.seconds)


def demo(arguments: argparse.Namespace) -> int:
    suite = replace(suites.DEMO, runs=DEMO_RUNS, timeout_s=60)
    builder, case = Builder(arguments.build), suite.cases[0]
    for variant in suite.variants:
        builder.command(variant.peer, case)  # here a missing peer is an error
    result = alternate.measure(builder, Runner(builder.launcher, ""), suite, case)
    assert result
    title = f"\n{suite.title}: medians of {suite.runs} runs, with libgc tuned for speed"
    print(tables.side_by_side(title, {case.name: result}))
    return 1 if any(measurement["error"] for measurement in result["variants"].values()) else 0


def print_tables(arguments: argparse.Namespace) -> int:
    loaded = results.load(arguments.json)
    suites.check_names("measured suite", arguments.suite, list(loaded["suites"]))
    loaded["suites"] = {name: loaded["suites"][name]
                        for name in arguments.suite or loaded["suites"]}
    print(tables.report(loaded, markdown=True, brief=arguments.brief))
    return 0


def draw_charts(arguments: argparse.Namespace) -> int:
    from . import charts  # only this command needs matplotlib

    print(*charts.draw(results.load(arguments.json), arguments.output, arguments.format), sep="\n")
    return 0


def draw_timeline(arguments: argparse.Namespace) -> int:
    from . import timeline  # it needs matplotlib too

    timeline.draw(arguments.trace, arguments.picture)
    return 0


def list_suites(_: argparse.Namespace) -> int:
    for name, suite in suites.SUITES.items():
        workloads = ", ".join(case.name for case in suite.cases) or "any, by --workload"
        print(f"{name}: {suite.title}\n  workloads: {workloads}\n"
              f"  runs on: {', '.join(variant.name for variant in suite.variants)}")
    return 0


def names(text: str) -> list[str]:
    return [" ".join(name.split()) for name in text.lower().split(",") if name.strip()]


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def scale(text: str) -> float:
    if not 0 < float(text) <= 1000:
        raise ValueError(text)
    return float(text)


def add_list(parser: argparse.ArgumentParser, sort: str, explanation: str) -> None:
    parser.add_argument(f"-{sort[0]}", f"--{sort}", type=names, action="extend", default=[],
                        metavar="A,B", help=explanation)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    run, hunt, show, markdown, charts, timeline, listing = (
        commands.add_parser(name, help=text, description=text) for name, text in (
            ("measure", "run suites, print their tables and merge them into a JSON file"),
            ("cliffs", "compare random programs with stock libgc, in search of a cliff"),
            ("demo", "run one workload on Jackdaw and on libgc"),
            ("tables", "print the tables of a JSON file as Markdown"),
            ("charts", "draw the charts of a JSON file"),
            ("timeline", "draw the end of the last marking in a trace file"),
            ("list", "list the suites with their workloads")))
    for command, action in ((run, measure), (hunt, hunt_cliffs), (show, demo),
                            (markdown, print_tables), (charts, draw_charts),
                            (timeline, draw_timeline), (listing, list_suites)):
        command.set_defaults(action=action)
    for command in (run, hunt, show):
        command.add_argument("--build", type=Path, default=".", metavar="FOLDER",
                             help="the build tree; default: here")
    for command in (markdown, charts):
        command.add_argument("json", type=Path, nargs="?", default=RESULTS,
                             help="default: %(default)s")
    add_list(run, "suite", f"or all; default: {','.join(suites.USUAL_SUITES)}")
    add_list(run, "workload", "a program, perhaps with arguments: trees,'liveheap 250'")
    add_list(run, "peer", f"of {','.join(suites.PEERS)}")
    run.add_argument("-n", "--runs", type=positive, metavar="N",
                     help="default: 9; for server and jobs, 5; for shapes, 3; for noise, 1")
    run.add_argument("--scale", type=scale, metavar="FACTOR",
                     help="of the shapes' work, above 0 and up to 1000; default: 1")
    for command in (run, hunt):
        command.add_argument("--options", default=os.environ.get("JACKDAW_OPTIONS", ""),
                             metavar="LIST", help="for Jackdaw; default: $JACKDAW_OPTIONS")
    run.add_argument("--timeout", type=positive, metavar="SECONDS",
                     help="for each run; default: 600; for shapes, 30")
    run.add_argument("--markdown", action="store_true", help="print the tables as Markdown")
    for command in (run, markdown):
        command.add_argument("--brief", action="store_true",
                             help="one row for each workload, as in the manual")
    run.add_argument("--json", type=Path, metavar="FILE",
                     help=f"default: {RESULTS} in the build tree")
    hunt.add_argument("seconds", type=positive, nargs="?", metavar="SECONDS",
                      help="start no draw after this long")
    hunt.add_argument("--count", type=positive, metavar="N", help="stop after this many draws")
    hunt.add_argument("--seed", type=positive, metavar="N",
                      help="of the first draw; the next has N + 1; default: at random")
    hunt.add_argument("--length", type=positive, default=cliffs.USUAL_LENGTH_MS, metavar="MS",
                      help="of a draw on stock libgc; default: %(default)s")
    add_list(markdown, "suite", "default: all in the file")
    charts.add_argument("-o", "--output", type=Path, default="bench", metavar="FOLDER",
                        help="default: %(default)s")
    charts.add_argument("--format", type=str.lower, choices=("svg", "png"), default="svg")
    timeline.add_argument("trace", type=Path)
    timeline.add_argument("picture", type=Path, help="a .png or .svg to write")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the running peer is ended
    try:
        status: int = arguments.action(arguments)
        return status
    except (UsageError, Missing, Failure, OSError) as error:
        alternate.say(f"bench: {error}")
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
