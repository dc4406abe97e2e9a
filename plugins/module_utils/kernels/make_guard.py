"""A `make` and a `ninja` that stand before the real ones during a build.

Project scripts ask for -j$(nproc) or -j16 whatever the environment says, so these lower their -j. And CANN ignores
the status of the makefile that compiles an operator's tiling keys, so they note when one of those fails.
"""

from __future__ import annotations

import os
import shlex

_FAILURES = "failed-makefiles"
_SCRIPT = """\
asked=1 previous='' makefile=''
for word; do
    case $previous in
        -j | --jobs) case $word in '' | *[!0-9]*) ;; *) asked=$word ;; esac ;;
        -f) makefile=$word ;;
    esac
    case $word in
        -j | --jobs) asked=$((limit + 1)) ;;
        -j[0-9]*) asked=${word#-j} ;;
        --jobs=*) asked=${word#--jobs=} ;;
    esac
    previous=$word
done
if [ "$asked" -eq 0 ] || [ "$asked" -gt "$limit" ]; then set -- "$@" "-j$limit"; fi
# Without -j, or with -j0, Ninja starts more jobs than there are CPUs. The last -j counts.
case ${0##*/} in ninja) set -- "-j$limit" "$@" ;; esac
"$program" "$@" && exit
status=$?
case $makefile in *.mk) printf '%s\\n' "${makefile##*/}" >>"$failures" ;; esac
exit "$status"
"""


def write_guard(folder: str, make: str, ninja: str | None, jobs: int) -> None:
    failures = shlex.quote(os.path.join(folder, _FAILURES))
    os.makedirs(folder)
    # CMake looks for gmake first.
    for name, program in {"make": make, "gmake": make, **({"ninja": ninja} if ninja else {})}.items():
        with open(os.path.join(folder, name), "wb") as file:
            settings = f"program={shlex.quote(program)} limit={jobs} failures={failures}"
            file.write(os.fsencode(f"#!/bin/sh\n{settings}\n{_SCRIPT}"))
            os.fchmod(file.fileno(), 0o755)


def failed_makefiles(folder: str) -> list[str]:
    try:
        with open(os.path.join(folder, _FAILURES), encoding="utf-8", errors="replace") as file:
            return sorted(set(file.read().splitlines()))
    except FileNotFoundError:
        return []
