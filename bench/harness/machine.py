"""The machine that figures are measured on: its hardware, its software and its free memory."""

import contextlib
import mmap
import os
import platform
import re
import shutil
import subprocess
import time
from pathlib import Path

# Linux reports free memory to a virtual machine's host in passes, so far apart and each for so
# small a share of what is free.
REPORT_EVERY_S = 2
REPORT_SHARE = 16


def memory_mib(field: str) -> int:
    """A field of /proc/meminfo."""
    return int(re.findall(rf"{field}: +(\d+)", Path("/proc/meminfo").read_text())[0]) // 1024


def warm_memory(mib: int) -> None:
    """Touches and frees memory. A virtual machine's host may take back what lies free, and the
    next program to get those pages would be timed with the host's work of supplying them."""
    size = min(mib, memory_mib("MemAvailable") * 3 // 4) << 20
    with mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE) as memory:
        with contextlib.suppress(OSError):  # a kernel without huge pages
            memory.madvise(mmap.MADV_HUGEPAGE)
        memory[::mmap.PAGESIZE] = bytes(size // mmap.PAGESIZE)


def rest(freed_mib: float) -> None:
    """Waits until the host can have taken back what was just freed. It stops a CPU for tens of
    milliseconds at a time to do so, which the next program would see as its own stalls."""
    passes = 1 + int(freed_mib * REPORT_SHARE / memory_mib("MemFree"))
    time.sleep((passes + 1) * REPORT_EVERY_S)


def first_line(argv: list[str]) -> str:
    if not shutil.which(argv[0]):
        return ""
    return subprocess.run(argv, capture_output=True, text=True).stdout.partition("\n")[0]


def hardware() -> dict[str, str]:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    huge = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    return {
        "processor": models[0] if models else platform.machine(),
        "CPUs": str(len(os.sched_getaffinity(0))),
        "memory": f"{memory_mib('MemTotal') / 1024:.0f} GiB",
        "kernel": f"Linux {platform.release()}",
        "huge pages": re.findall(r"\[(\w+)\]", huge.read_text())[0] if huge.exists() else "none",
    }


def software(cc: list[str]) -> dict[str, str]:
    package = ["dpkg-query", "--show", "--showformat=${Version}\n"]
    versions = {
        "compiler": first_line([*cc, "--version"]),
        "libgc": first_line([*package, "libgc-dev"]),
        "mimalloc": first_line([*package, "libmimalloc-dev"]),
        "Go": first_line(["go", "env", "GOVERSION"]),
        "Mono": first_line(["mono-sgen", "--version=number"]),
    }
    return {name: version for name, version in versions.items() if version}
