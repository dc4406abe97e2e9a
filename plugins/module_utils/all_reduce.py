"""Runs the vendor's all-reduce test through MPICH, and reads its table."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Sequence

from .errors import AscendError, UnreadableError
from .host import Host

_ROW = re.compile(r"^ *([0-9]+) *\| *([0-9]+\.?[0-9]*) *\| *([0-9]+\.?[0-9]*) *\| *(\w+)", re.MULTILINE)
# Each rank starts in its own server's environment. The arguments are the job's directory, then the command.
_START = (
    "for file in /usr/local/Ascend/ascend-toolkit/set_env.sh /usr/local/Ascend/cann/set_env.sh; do "
    'if [ -r "$file" ]; then . "$file"; break; fi; done; . "$1/env.sh" && shift && exec "$@"'
)


@dataclass(frozen=True)
class Row:
    """The test's result for one message size."""

    size_bytes: int
    time_us: float
    bandwidth_gb_s: float
    check: str


def parse_rows(text: str) -> list[Row]:
    """The rows of the test's table. Columns are found by position: the time is headed aveg_time or avg_time."""
    return [Row(int(size), float(time), float(rate), check) for size, time, rate, check in _ROW.findall(text)]


def hostfile(addresses: Sequence[str], npus: int) -> bytes:
    """MPICH's list of servers, with the number of ranks on each."""
    if any(":" in address for address in addresses):
        raise AscendError("MPICH's hostfile cannot hold an IPv6 address. Set ascend_host_ip to IPv4 addresses.")
    return "".join(f"{address}:{npus}\n" for address in addresses).encode()


def command(host: Host, mpirun: str | None, binary: str, directory: str, servers: int, npus: int) -> list[str]:
    """The mpirun command line for the job in `directory`."""
    launcher = mpirun or host.find_tool("mpirun", ["/usr/local/mpich/bin"])
    if not launcher:
        raise AscendError("mpirun is not in /usr/local/mpich/bin or on PATH. Install MPICH, or set ascend_mpirun.")
    binary_directory, _slash, binary_name = binary.rpartition("/")
    if binary_name not in host.names(binary_directory):
        raise AscendError(
            f"{binary} is missing. Build it with make in CANN's tools/hccl_test, or set ascend_test_binary."
        )
    test = [binary, "-b", "8K", "-e", "1G", "-f", "2", "-d", "fp32", "-o", "sum", "-p", str(npus)]
    ranks = ["-f", f"{directory}/hostfile", "-n", str(servers * npus)]
    return [launcher, *ranks, "bash", "-c", _START, "bash", directory, *test]


def run_test(host: Host, argv: Sequence[str]) -> list[Row]:
    """Run the command and return its rows, or raise with the end of its output."""
    try:
        reply = host.run(argv)
    except UnreadableError as error:
        if error.hung:
            raise AscendError(
                "The test did not end in time and was killed. Run the playbook check, or raise ascend_test_timeout."
            ) from None
        raise AscendError(f"{error.reason}. Check ascend_mpirun.") from None
    rows = parse_rows(reply.text)
    if reply.status or not rows:
        tail = "\n".join(reply.text.splitlines()[-15:])[-2000:]
        fix = "mpirun needs SSH keys from this server to the others, and the test built on each."
        raise AscendError(f"The test exited {reply.status} after {len(rows)} sizes. {fix} It ended with:\n{tail}")
    return rows


def judge(rows: Sequence[Row], floor: float | None) -> str:
    """Return a summary, or raise if a result is wrong or the best bandwidth is under `floor` GB/s."""
    for row in rows:
        if row.check != "success":
            raise AscendError(f"The all-reduce of {row.size_bytes} bytes gave a wrong result. Run the playbook check.")
    best = max(rows, key=lambda row: row.bandwidth_gb_s)
    found = f"{best.bandwidth_gb_s:g} GB/s at best, with {best.size_bytes} bytes"
    if floor and best.bandwidth_gb_s < floor:
        raise AscendError(f"The all-reduce reached {found}, under the floor of {floor:g}. Run the playbook check.")
    return f"All {len(rows)} sizes are correct; {found}."
