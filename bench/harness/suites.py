"""What is measured: the suites, their cases, and the variants that run each case."""

from dataclasses import dataclass, replace


class UsageError(Exception):
    """The user asked for something that cannot be done."""


@dataclass(frozen=True)
class Variant:
    """A peer, perhaps with Jackdaw options. In options, {scratch} is a temporary folder."""

    peer: str
    options: str = ""

    @property
    def name(self) -> str:
        return self.options.replace("{scratch}/", "") or self.peer


@dataclass(frozen=True)
class Case:
    name: str  # the program and its arguments
    checksum: int | None = None  # where None, all runs must agree
    reference: str = ""  # a case of the same suite, to show growth against
    needs_mib: int = 0  # with libgc or Jackdaw; skipped where less memory is available
    in_mean: bool = True
    folder: str = ""  # of bench/, where the name alone does not find the program
    peers: tuple[str, ...] = ()  # if only some can run it
    native_limits: tuple[tuple[str, float], ...] = ()  # figure and most, in place of the allowance
    rested: bool = False  # runs on a quiet machine, for true stalls; else on warm memory, for time

    @property
    def program(self) -> str:
        return self.name.split()[0]

    @property
    def arguments(self) -> list[str]:
        return self.name.split()[1:]


@dataclass(frozen=True)
class Suite:
    title: str
    cases: tuple[Case, ...]
    variants: tuple[Variant, ...]
    baseline: str = ""  # the variant that ratios are over; without one, every figure is listed
    allowance_mib: int = 0  # added to the baseline's peak RSS in the memory ratio
    pinned: bool = False
    runs: int = 9
    timeout_s: int = 600  # for each run
    judged: bool = False  # whether a figure past its allowance over the baseline's is a failure


JACKDAW, LIBGC, GO = Variant("jackdaw"), Variant("libgc"), Variant("go")
EVERY_PEER = (JACKDAW, LIBGC, Variant("mimalloc"), GO, Variant("sgen"))
STOCK = Variant("stock")
DROP_IN = (Variant("jackdaw-run"), STOCK)
EVERY_WAY = (JACKDAW, Variant("jackdaw-run"), Variant("jackdaw-run", "dirty-pages=off"), STOCK)
NATIVE_API, LIBGC_API = ("jackdaw",), ("jackdaw-run", "stock")
PEERS = [variant.peer for variant in EVERY_PEER + DROP_IN]

TREES = Case("trees 18 1", 33799103)
WINDOW = Case("window", 5000723395488)
TABLE = Case("table", 8796892037120)
LIVEHEAP_100 = Case("liveheap 100", 263418026082)
LIVEHEAP_1000 = Case("liveheap 1000", 26188654415293, needs_mib=3000)
STANDARD = (TREES, Case("trees 18 2", 67598206), Case("trees 16 8", 67598200),
            WINDOW, TABLE, LIVEHEAP_100, LIVEHEAP_1000)
REALISTIC = (Case("cache", 638855485), Case("graph", 223623295727),
             Case("versions", 92034534), Case("pipeline", 19662075768),
             Case("queue", 722000019000000), Case("rehash", 223048))
FULLGC = (Case("fullgc 500", 65561240249), Case("fullgc 200 shuffled", 10490432436))
RUNTIMES = ("guile_ledger", "crystal_pipeline", "crystal_pipeline_mt", "ecl_polynomial",
            "neko_trees", "nix_overlays", "w3m_tables", "asy_curves", "poke_records")
COMPILERS = ("guile_compile", "crystal_compile", "ecl_compile")
APPLICATIONS = ("lilypond", "macaulay2")
CALLS = ("finalizer", "cancel", "replace", "finalized_malloc", "uncollectable", "lock")
SERVER = Case("server 32 10000", 223178560)
LIGHT_SERVERS = (Case("server 1 5000", 111625000), Case("server 32 5000", 111589280))
SERVERS = (SERVER, Case("server 4 10000"), Case("server 128 10000"), Case("server 8 5000"),
           Case("server 32 2000"))
SHORT_STALL = (("worst_us", 20000),)
SHAPES = tuple(replace(case, folder="shapes") for case in (
    Case("buffers"),
    Case("connections"),
    Case("coroutines", peers=NATIVE_API, native_limits=(("wall_ms", 200),)),
    Case("ephemerons", peers=NATIVE_API, native_limits=SHORT_STALL, rested=True),
    Case("fibers_at_random", peers=NATIVE_API, native_limits=(("rss_mib", 110),)),
    Case("fibers_in_turn", peers=NATIVE_API, native_limits=SHORT_STALL, rested=True),
    Case("finalizable"),
    Case("finalizers", native_limits=SHORT_STALL, rested=True),
    Case("freed", peers=LIBGC_API),
    Case("kinds"),
    Case("phases"),
    Case("recursion"),
    Case("refused"),
    Case("roots"),
    Case("scratch"),
    Case("shuffle"),
    Case("tight"),
    Case("traced", peers=NATIVE_API, native_limits=SHORT_STALL, rested=True)))


def growing(first: Case, *others: Case) -> tuple[Case, ...]:
    return (first, *(replace(case, reference=first.name) for case in others))


def rested(*cases: Case) -> tuple[Case, ...]:
    return tuple(replace(case, rested=True) for case in cases)


def against_libgc(title: str, cases: tuple[Case, ...], variants: tuple[Variant, ...]) -> Suite:
    return Suite(title, cases, variants, baseline="libgc", allowance_mib=16)


SUITES = {
    "standard": against_libgc("Standard workloads", STANDARD, EVERY_PEER),
    "realistic": against_libgc("Workloads like real programs", REALISTIC, (JACKDAW, LIBGC)),
    "fullgc": against_libgc("One full collection", FULLGC, (JACKDAW, LIBGC, GO)),
    "server": replace(against_libgc("A service, by threads and requests a second",
                                    rested(*SERVERS), EVERY_PEER), runs=5),
    "pinned": replace(against_libgc("Pinned to one CPU", STANDARD, (JACKDAW, LIBGC)), pinned=True),
    "cold": against_libgc("Without warming memory first",
                          rested(WINDOW, LIVEHEAP_100, LIVEHEAP_1000), (JACKDAW, LIBGC)),
    "fullgc-workers": Suite(
        "One full collection, by number of workers", FULLGC[:1],
        tuple(Variant("jackdaw", f"workers={count}") for count in (0, 1, 8, 64)), "workers=1"),
    "liveheap": against_libgc(
        "The same churn over a growing live heap",
        growing(*rested(LIVEHEAP_100, Case("liveheap 300"), LIVEHEAP_1000,
                        Case("liveheap 3000", needs_mib=8000),
                        Case("liveheap 8192", needs_mib=18000))),
        (JACKDAW, LIBGC, GO)),
    "tenfold": against_libgc(
        "Ten times the work",
        growing(TREES, Case("trees 21 1")) + growing(WINDOW, Case("window 2000000", needs_mib=6000))
        + growing(TABLE, Case("table 41943040", needs_mib=5000))
        + growing(LIVEHEAP_100, LIVEHEAP_1000), (JACKDAW, LIBGC)),
    "trace": Suite("The cost of writing a trace", (TREES, TABLE, LIVEHEAP_100, REALISTIC[0]),
                   (Variant("jackdaw", "trace={scratch}/FILE"), JACKDAW), "jackdaw"),
    "ballast": Suite(
        "Pauses beside weak references, finalizable objects and idle fibers",
        growing(Case("ballast"), Case("ballast weak finalizers fibers")), (JACKDAW,)),
    "stalls": Suite("Stalls beside big operations",
                    (Case("hugearray"), Case("zeroing"), Case("alllive")), (JACKDAW,)),
    "scaling": Suite(
        "Growth with threads, roots, heap size and ephemerons",
        growing(*(Case(f"allocators {threads}") for threads in (1, 2, 8, 64)))
        + growing(Case("rootranges 10000"), Case("rootranges 100000"))
        + growing(Case("bigheap 1229"), Case("bigheap 12288", needs_mib=16000))
        + growing(Case("ephemerons 100000"), Case("ephemerons 1000000")), (JACKDAW,)),
    "workers": Suite("The worker pool alone", (Case("workers"),), (JACKDAW,)),
    "runtimes": Suite(
        "Programs built for stock libgc",
        (*map(Case, RUNTIMES),
         *(replace(case, in_mean=False)
           for case in (TABLE, LIVEHEAP_1000, *LIGHT_SERVERS, SERVER))),
        DROP_IN, "stock"),
    "cold-drop-in": Suite("Built for stock libgc, without warming memory first",
                          rested(LIVEHEAP_1000), DROP_IN, "stock"),
    "jobs": Suite("Real jobs, built for stock libgc", tuple(map(Case, COMPILERS + APPLICATIONS)),
                  DROP_IN, "stock", runs=5),
    "calls": Suite("Loops of single calls, built for stock libgc",
                   tuple(Case(f"calls {name}") for name in CALLS), DROP_IN, "stock", runs=5),
    "shapes": Suite("Programs that are hard on a collector", SHAPES, EVERY_WAY, "stock", runs=3,
                    timeout_s=30, judged=True),
    "noise": Suite("The machine's own noise: gaps seen by a loop that only reads the clock",
                   (Case("noise 0"), Case("noise 1")), (Variant("plain"),), runs=1),
    "custom": against_libgc("Other sizes", (), EVERY_PEER),
}
USUAL_SUITES = ["standard", "realistic", "fullgc", "noise"]
DEMO = against_libgc("Replacing the trees of a 500 MiB forest", (Case("liveheap 500"),),
                     (JACKDAW, LIBGC))


def check_names(sort: str, names: list[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            raise UsageError(f"no {sort} '{name}': choose from {', '.join(known)}")


def is_wanted(case: Case, workload: str) -> bool:
    """A workload is named by the first words of its cases: "trees", or "trees 18 1"."""
    return f"{case.name} ".startswith(f"{workload} ")


def cases_of_workload(workload: str, suites: list[str]) -> list[tuple[str, Case]]:
    """Searches `suites`; given none, takes the first suite that has it, or makes a new case."""
    found = [(name, case) for name in suites or SUITES for case in SUITES[name].cases
             if is_wanted(case, workload)]
    if found:
        return [(name, case) for name, case in found if suites or name == found[0][0]]
    case = Case(workload)
    for shape in SHAPES if "shapes" in suites else ():
        if shape.program == case.program:
            return [("shapes", replace(shape, name=workload))]
    if suites:
        raise UsageError(f"no workload '{workload}' in {', '.join(suites)}")
    owners = {case.program: name for name, suite in reversed(SUITES.items())
              for case in suite.cases}
    check_names("workload", [case.program], list(owners))
    owner = owners[case.program]
    if owner == "shapes":
        return cases_of_workload(workload, [owner])
    return [("custom" if SUITES[owner].baseline else owner, case)]


def scaled(suite: Suite, scale: float) -> Suite:
    """Gives the scale to each shape that has none."""
    return replace(suite, cases=tuple(
        replace(case, name=f"{case.name} {scale:g}") if case in SHAPES else case
        for case in suite.cases))


def select(suites: list[str], workloads: list[str], peers: list[str]) -> dict[str, Suite]:
    """The suites, cut down to what was asked for. An empty list asks for the usual."""
    check_names("suite", suites, [*SUITES, "all"])
    check_names("peer", peers, PEERS)
    if "all" in suites:
        suites = list(SUITES)
    wanted = [pair for workload in workloads for pair in cases_of_workload(workload, suites)]
    if not workloads:
        wanted = [(name, case) for name in suites or USUAL_SUITES for case in SUITES[name].cases]
    chosen = {}
    for name in dict.fromkeys(name for name, _ in wanted):
        cases = tuple(dict.fromkeys(case for owner, case in wanted if owner == name))
        variants = tuple(variant for variant in SUITES[name].variants
                         if not peers or variant.peer in peers or variant.peer not in PEERS)
        if variants:
            chosen[name] = replace(SUITES[name], cases=cases, variants=variants)
    if not chosen:
        raise UsageError("none of those peers runs those workloads")
    return chosen
