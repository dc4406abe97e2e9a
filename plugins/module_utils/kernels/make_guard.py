"""A `make` that stands before the real one during a build.

Project scripts ask for -j$(nproc) or -j16 whatever the environment says, so it lowers their -j. And CANN ignores
the status of the makefile that compiles an operator's tiling keys, so it notes when one of those fails.
"""

from __future__ import annotations

import os
import shlex

_FAILURES = "failed-makefiles"
_SCRIPT = """\
asked=0 previous='' makefile=''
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
[ "$asked" -le "$limit" ] || set -- "$@" "-j$limit"
"$make" "$@" && exit
status=$?
case $makefile in *.mk) printf '%s\\n' "${makefile##*/}" >>"$failures" ;; esac
exit "$status"
"""


def write_guard(folder: str, make: str, jobs: int) -> None:
    failures = os.path.join(folder, _FAILURES)
    text = f"#!/bin/sh\nmake={shlex.quote(make)} limit={jobs} failures={shlex.quote(failures)}\n{_SCRIPT}"
    os.makedirs(folder)
    # CMake looks for gmake first.
    for path in (os.path.join(folder, name) for name in ("make", "gmake")):
        with open(path, "wb") as file:
            file.write(os.fsencode(text))
        os.chmod(path, 0o755)


def failed_makefiles(folder: str) -> list[str]:
    try:
        with open(os.path.join(folder, _FAILURES), encoding="utf-8", errors="replace") as file:
            return sorted(set(file.read().splitlines()))
    except FileNotFoundError:
        return []
