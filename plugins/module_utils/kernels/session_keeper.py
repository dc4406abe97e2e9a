"""Ends all that a command has started, also if this module is killed and cannot do so itself."""

from __future__ import annotations

import contextlib
import subprocess
from typing import IO, Iterator

# By session, since Ninja gives each compiler a process group of its own. Again and again, since a process may start
# another before it dies; but not for ever, since one that is stuck inside the driver outlives SIGKILL.
_KEEPER = """\
read -r session || exit
read -r _
for ((round = 0; round < 50; round++)); do
    found=()
    for file in /proc/[0-9]*/stat; do
        line=''
        read -r -d '' line <"$file"
        set -- ${line##*) }
        [[ $4 == "$session" && $1 != Z ]] && found+=("${line%% *}")
    done
    ((${#found[@]})) || exit
    kill -KILL "${found[@]}"
    sleep 0.1
done
"""


@contextlib.contextmanager
def kept_session() -> Iterator[IO[bytes] | None]:
    """Yields a pipe, to which the leader of a new session must write its id. The session ends when the pipe closes."""
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        ["bash", "-c", _KEEPER], stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ) as keeper:
        yield keeper.stdin
