"""Runs a script's test_ functions, each in an empty folder, and reports in TAP."""

import os
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path.cwd()
NATIVE = "native" not in os.environ.get("CK_EXCLUDE_TAGS", "").split()


class Skip(Exception):
    pass


def run(*command, options="", status=0):
    environment = {key: value for key, value in os.environ.items()
                   if not key.startswith("JACKDAW_")}
    result = subprocess.run([str(word) for word in command], capture_output=True, timeout=120,
                            env=environment | {"JACKDAW_OPTIONS": options},
                            encoding="utf-8", errors="replace")
    assert result.returncode == status, (command, options, result.returncode, result.stderr)
    return result


def main(names, native_only=False):
    if native_only and not NATIVE:
        print("1..0 # SKIP needs the ordinary library on its own processor")
        return
    tests = [(name, test) for name, test in names.items() if name.startswith("test_")]
    failed = False
    print(f"1..{len(tests)}")
    for number, (name, test) in enumerate(tests, 1):
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            try:
                test()
                print(f"ok {number} - {name}", flush=True)
            except Skip as reason:
                print(f"ok {number} - {name} # SKIP {reason}")
            except Exception:
                failed = True
                print(f"not ok {number} - {name}")
                print("# " + traceback.format_exc().replace("\n", "\n# "), flush=True)
            os.chdir(BUILD)
    sys.exit(failed)
