"""Fuzzes the targets one after the other, and exits 1 if one fails."""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
from pathlib import Path

from .targets import TARGETS

_RUNS = Path(".build/fuzz-runs")


def fuzz(name: str, seconds: int) -> bool:
    directory = _RUNS / name
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / "log").open("wb") as log:
        argv = [sys.executable, "-m", "fuzz.engine", name, str(directory), str(seconds)]
        status = subprocess.run(argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log).returncode
    said = (directory / "log").read_text(encoding="utf-8", errors="replace")
    inputs = re.search(r"number_of_executed_units: *([0-9]+)", said)
    verdict = f"FAILED; {log.name} names the cause and the saved input" if status else "ok"
    print(f"{name}: {inputs[1] if inputs else 0} inputs, {verdict}", flush=True)
    return not status


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"by default all: {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=int, default=20, help="for each target (default: 20)")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run one saved input, without atheris")
    options = parser.parse_args()
    for name in set(options.targets) - set(TARGETS):
        parser.error(f"{name} is no target. Choose among: {', '.join(TARGETS)}")
    # To libFuzzer, 0 means no limit.
    if options.seconds < 1:
        parser.error("--seconds must be at least 1")
    if options.replay:
        for name in options.targets or TARGETS:
            TARGETS[name].run(options.replay.read_bytes())
        return 0
    return sum(not fuzz(name, options.seconds) for name in options.targets or TARGETS) and 1


if __name__ == "__main__":
    sys.exit(main())
