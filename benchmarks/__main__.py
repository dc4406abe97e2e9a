"""Runs the named benchmarks, or all. Exits non-zero if a target is missed."""

from __future__ import annotations

import sys

from . import discovery, over_ssh, tables

BENCHMARKS = {"tables": tables.run, "discovery": discovery.run, "ssh": over_ssh.run}


def main() -> None:
    names = sys.argv[1:] or list(BENCHMARKS)
    if not BENCHMARKS.keys() >= set(names):
        sys.exit(f"The benchmarks are: {', '.join(BENCHMARKS)}.")
    missed = False
    for name in names:
        for result in BENCHMARKS[name]():
            print(result, flush=True)
            missed = missed or result.value > result.at_most
    sys.exit(missed)


if __name__ == "__main__":
    main()
