"""The programs that exercise real runtimes, and how each is installed, built and started."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

SOURCES = Path(__file__).resolve().parent / "programs"


class SetupError(Exception):
    """A program cannot be made ready to run."""


@dataclass(frozen=True)
class Program:
    """`build` and `command` are shell text. `build` turns the file $SOURCE into the file $BUILT;
    both run in an empty folder, which is also $HOME."""

    source: str
    packages: tuple[str, ...]
    command: str
    build: str = ""
    quick: bool = False


GUILE = ("guile-3.0",)
CRYSTAL = ("crystal", "libgmp-dev")
ECL = ("ecl", "gcc")
CRYSTAL_BUILD = 'crystal build --release --no-debug -o "$BUILT" "$SOURCE"'
ECL_COMPILE = """ecl --norc --eval '(let ((*compile-verbose* nil) (*load-verbose* nil))
    (ext:quit (if (%s (compile-file (ext:getenv "SOURCE") :output-file "out.fas")) 0 1)))'"""

PROGRAMS = {
    "guile_ledger": Program(
        "guile_ledger.scm", GUILE,
        """exec guile-3.0 --no-auto-compile -c '(load-compiled (getenv "BUILT"))'""",
        """guile-3.0 --no-auto-compile -c '(use-modules (system base compile))
            (compile-file (getenv "SOURCE") #:output-file (getenv "BUILT"))'""",
        quick=True),
    "crystal_pipeline": Program("crystal_pipeline.cr", CRYSTAL, 'exec "$BUILT"', CRYSTAL_BUILD),
    "crystal_pipeline_mt": Program(
        "crystal_pipeline.cr", CRYSTAL, 'CRYSTAL_WORKERS=3 exec "$BUILT"',
        CRYSTAL_BUILD + " -Dpreview_mt"),
    "ecl_polynomial": Program(
        "ecl_polynomial.lisp", ECL, 'ln -s "$BUILT" out.fas && exec ecl --norc --shell out.fas',
        ECL_COMPILE % "identity" + ' && mv out.fas "$BUILT"', quick=True),
    "neko_trees": Program(
        "neko_trees.neko", ("neko",), 'ln -s "$BUILT" out.n && exec neko out.n',
        'nekoc -o . "$SOURCE" && mv neko_trees.n "$BUILT"', quick=True),
    "nix_overlays": Program(
        "nix_overlays.nix", ("nix-bin",),
        'exec nix-instantiate --store dummy:// --eval --strict "$SOURCE"'),
    "w3m_tables": Program(
        "w3m_tables.awk", ("w3m",),
        'LC_ALL=C w3m -dump -cols 160 -T text/html <"$BUILT" >page && cksum <page',
        'awk -f "$SOURCE" >"$BUILT"', quick=True),
    "asy_curves": Program("asy_curves.asy", ("asymptote",), 'exec asy -noV "$SOURCE"'),
    "poke_records": Program("poke_records.pk", ("poke",), 'exec poke -q -L "$SOURCE"', quick=True),
    # Here the compilers themselves are under test, and what they make must work.
    "guile_compile": Program(
        "guile_compile.scm", GUILE, 'exec guile-3.0 --no-auto-compile "$SOURCE" "$HOME/http.go"'),
    "crystal_compile": Program(
        "crystal_compile.cr", CRYSTAL, 'crystal build --no-debug -o out "$SOURCE" && ./out'),
    "ecl_compile": Program("ecl_polynomial.lisp", ECL, "exec " + ECL_COMPILE % "load"),
}


def expected_output(name: str) -> str:
    return (SOURCES / f"{name}.expected").read_text()


def variables(name: str, cache: Path) -> dict[str, str]:
    return {"SOURCE": str(SOURCES / PROGRAMS[name].source), "BUILT": str(cache / name)}


def environment(name: str, cache: Path, home: Path) -> dict[str, str]:
    """Leaves out the caller's settings of the loader and of libgc, and the caller's caches."""
    kept = {key: value for key, value in os.environ.items()
            if not key.startswith(("GC_", "LD_", "XDG_", "CRYSTAL_", "GUILE_"))}
    return kept | variables(name, cache) | {"HOME": str(home)}


def missing_packages(names: list[str]) -> list[str]:
    """Without dpkg there is no telling, and a missing runtime fails when it is started."""
    if not shutil.which("dpkg-query"):
        return []
    wanted = sorted({package for name in names for package in PROGRAMS[name].packages})
    query = ["dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n", *wanted]
    known = subprocess.run(query, capture_output=True, text=True).stdout.splitlines()
    return [package for package in wanted if f"{package} installed" not in known]


def install(packages: list[str]) -> None:
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    try:
        for action in (["update"], ["install", "--no-install-recommends", *packages]):
            subprocess.run(apt + action, stdout=sys.stderr, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise SetupError(f"cannot install {' '.join(packages)}: {error}") from error


def build(name: str, cache: Path, scratch: Path) -> None:
    """Compiles on the system's collector, unless the cache holds a newer result."""
    program, built = PROGRAMS[name], cache / name
    changed = max((SOURCES / program.source).stat().st_mtime, Path(__file__).stat().st_mtime)
    if not program.build or (built.exists() and built.stat().st_mtime > changed):
        return
    print(f"building {name}", file=sys.stderr)
    done = subprocess.run(["sh", "-c", program.build], cwd=scratch, stdin=subprocess.DEVNULL,
                          stdout=sys.stderr, env=environment(name, scratch, scratch))
    if done.returncode != 0:
        raise SetupError(f"cannot build {name}: status {done.returncode}")
    cache.mkdir(parents=True, exist_ok=True)
    shutil.move(scratch / name, built)
