"""Runs the named benchmarks, or all."""

from __future__ import annotations

import sys

from . import over_ssh, placement, scaling, slow_tools, tables

BENCHMARKS = {
    "tables": tables.run,
    "slow_tools": slow_tools.run,
    "scaling": scaling.run,
    "ssh": over_ssh.run,
    "placement": placement.run,
}


def main() -> None:
    names = sys.argv[1:] or list(BENCHMARKS)
    if not BENCHMARKS.keys() >= set(names):
        sys.exit(f"The benchmarks are: {', '.join(BENCHMARKS)}.")
    for name in names:
        for result in BENCHMARKS[name]():
            print(result, flush=True)


if __name__ == "__main__":
    main()
