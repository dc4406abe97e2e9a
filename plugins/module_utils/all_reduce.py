"""Runs the vendor's all-reduce test through MPICH, and reads its table."""

from __future__ import annotations

import os
import posixpath
import re
from dataclasses import dataclass
from typing import Any, Sequence

from .env_secrets import ENV_NAME, hide_in_output
from .errors import AscendError, UnreadableError
from .host import Host, Reply
from .managed_file import Delivery, DesiredFile, compare
from .packing import checksum, pack
from .safe_paths import check_links, open_file

# What `-b 8K -e 1G -f 2` asks for.
SIZES = tuple(2**power for power in range(13, 31))

_ROW = re.compile(r"^ *([0-9]+) *\| *([0-9]+\.?[0-9]*) *\| *([0-9]+\.?[0-9]*) *\| *(\w+)", re.MULTILINE)
# The table's verdict is only that of rank 0. Any rank that is wrong prints this.
_WRONG_RANK = re.compile(r"local rank_id ([0-9]{1,9}), check result failed")
# The test exits 0 after these too.
_FAILURE = re.compile(r"(acl|hccl) interface return err|execute failed")
_MOST_RANKS_NAMED = 16
_ENV_MAX_BYTES = 16 << 20
# Half of a SHA-256, here and in _START, so that those of 3,900 servers fit in one environment variable.
_CHECKSUM_LENGTH = 32

# Each rank starts in its own server's environment. The arguments are the job's directory, MPICH's libraries, and the
# command. The job's owner can edit env.sh, so it is read once, and that text is run only if it is what bringup wrote.
# `.` is turned off because env.sh would source operators.sh, which has no checksum here. The test does not need it.
_START = r"""
for file in /usr/local/Ascend/ascend-toolkit/set_env.sh /usr/local/Ascend/cann/set_env.sh; do
    if [ -r "$file" ]; then . "$file"; break; fi
done
npuops_text=$(dd iflag=nofollow,nonblock status=none bs=1M count=16 if="$1/env.sh"; echo .)
npuops_sum=$(printf %s "${npuops_text%.}" | sha256sum)
if [[ ,$NPUOPS_CHECKSUMS, != *,"${npuops_sum:0:32}",* || -z $npuops_sum ]]; then
    echo "$HOSTNAME: $1/env.sh is not the file that bringup wrote, so it was not run. Run bringup." >&2
    exit 1
fi
.() { :; }
eval "${npuops_text%.}"
[ -z "$2" ] || export LD_LIBRARY_PATH=$2${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
shift 2
exec "$@"
"""


@dataclass(frozen=True)
class RankServer:
    """One server of the test. `npus` are physical ids in rank order, and `env_checksum` is that of its env.sh."""

    name: str
    address: str
    npus: Sequence[int]
    env_checksum: str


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


def hostfile(servers: Sequence[RankServer]) -> bytes:
    """MPICH's list of servers, with the number of ranks on each."""
    if any(":" in server.address for server in servers):
        raise AscendError("MPICH's hostfile cannot hold an IPv6 address. Set ascend_host_ip to IPv4 addresses.")
    return "".join(f"{server.address}:{len(server.npus)}\n" for server in servers).encode()


def offer_hostfile(host: Host, directory: str, content: bytes, check_mode: bool, diff_mode: bool) -> dict[str, Any]:
    """Writes a hostfile for the user's own mpirun, if there is none. Nothing tells an older one of ours from theirs."""
    path = f"{directory}/hostfile"
    try:
        check_links(host, directory)
        existing = compare(os.path.join(host.outside(directory), "hostfile"), None).before
    except OSError as error:
        raise AscendError(f"{path} cannot be read: {error.strerror}. Run with become.") from None
    if existing is not None:
        return {"path": path, "changed": False, "differs": existing.checksum != checksum(content)}
    delivery = Delivery(host, {checksum(content): pack(content)}, os.geteuid, check_mode, diff_mode)
    result = delivery.deliver(DesiredFile(path, checksum(content), mode="0644", replaces=""))
    if "error" in result:
        raise AscendError(result["error"])
    return {**result, "differs": False}


def command(
    host: Host, mpirun: str | None, binary: str, directory: str, servers: Sequence[RankServer], hostfile_path: str
) -> list[str]:
    """The mpirun command line for the job in `directory`."""
    launcher = mpirun or host.find_tool("mpirun", ["/usr/local/mpich/bin"])
    if not launcher:
        raise AscendError("mpirun is not in /usr/local/mpich/bin or on PATH. Install MPICH, or set ascend_mpirun.")
    binary_directory, _slash, binary_name = binary.rpartition("/")
    if binary_name not in host.names(binary_directory):
        raise AscendError(
            f"{binary} is missing. Build it with make in CANN's tools/hccl_test, or set ascend_test_binary."
        )
    npus = len(servers[0].npus)
    test = [binary, "-b", "8K", "-e", "1G", "-f", "2", "-d", "fp32", "-o", "sum", "-p", str(npus)]
    ranks = ["-f", hostfile_path, "-n", str(len(servers) * npus)]
    return [launcher, *ranks, "bash", "-c", _START, "bash", directory, _libraries_of(host, launcher), *test]


def run_test(host: Host, argv: Sequence[str], servers: Sequence[RankServer]) -> Reply:
    # MPICH gives its own environment to every rank.
    host.environ["NPUOPS_CHECKSUMS"] = ",".join(server.env_checksum[:_CHECKSUM_LENGTH] for server in servers)
    try:
        return host.run(argv)
    except UnreadableError as error:
        if error.hung:
            raise AscendError(
                "The test did not end in time and was killed. Run the playbook check, or raise ascend_test_timeout."
            ) from None
        # The reason may quote the whole command.
        raise AscendError(f"{error.reason.replace(_START, '...')}. Check ascend_mpirun.") from None


def read_env_script(host: Host, directory: str) -> str:
    try:
        with open_file(host, f"{directory}/{ENV_NAME}") as file:
            return file.read(_ENV_MAX_BYTES).decode("utf-8", "replace")
    except OSError as error:
        raise AscendError(f"{directory}/{ENV_NAME} cannot be read: {error.strerror}. Run with become.") from None


def judge(reply: Reply, servers: Sequence[RankServer], floor: float | None, env_script: str = "") -> str:
    """Returns a summary. Raises unless every rank is right at every size, and the best reaches `floor` GB/s.

    The values of `env` in `env_script` are hidden in what is quoted of the output.
    """
    wrong_ranks = sorted(set(map(int, _WRONG_RANK.findall(reply.text))))
    if wrong_ranks:
        raise AscendError(
            f"The all-reduce gave a wrong result on {_name_ranks(wrong_ranks, servers)}. Run the playbook check."
        )
    rows = parse_rows(reply.text)
    for row in rows:
        if row.check != "success":
            outcome = "was not checked" if row.check == "NULL" else "gave a wrong result"
            raise AscendError(f"The all-reduce of {row.size_bytes} bytes {outcome}. Run the playbook check.")

    finished = len({row.size_bytes for row in rows}.intersection(SIZES))
    reports_failure = _FAILURE.search(reply.text)
    if reply.status or finished < len(SIZES) or reports_failure:
        fix = "mpirun must be MPICH's, and needs SSH keys from this server to the others, and the test built on each."
        if rows or reports_failure:
            fix = "Run the playbook check, and read CANN's logs in ~/ascend/log on the job's servers."
        tail = "\n".join(hide_in_output(reply.text, env_script).splitlines()[-15:])[-2000:]
        raise AscendError(
            f"The test failed after {finished} of {len(SIZES)} sizes, with exit status {reply.status}. {fix} "
            f"It ended with:\n{tail}"
        )

    best = max(rows, key=lambda row: row.bandwidth_gb_s)
    found = f"{best.bandwidth_gb_s:g} GB/s at best, with {best.size_bytes} bytes"
    if floor and best.bandwidth_gb_s < floor:
        raise AscendError(f"The all-reduce reached {found}, under the floor of {floor:g}. Run the playbook check.")
    return f"All {len(SIZES)} sizes are correct; {found}."


def _libraries_of(host: Host, launcher: str) -> str:
    """The directory of MPICH's libraries, or "" if it has none of its own. The test is linked without a run path."""
    directory = posixpath.join(posixpath.dirname(posixpath.dirname(host.resolve(launcher))), "lib")
    return directory if any(name.startswith("libmpi") for name in host.names(directory)) else ""


def _name_ranks(ranks: Sequence[int], servers: Sequence[RankServer]) -> str:
    places: list[str] = []
    for server in servers:
        places.extend(f"{server.name}, NPU {npu}" for npu in server.npus)
    names = []
    for rank in ranks[:_MOST_RANKS_NAMED]:
        names.append(f"rank {rank} ({places[rank]})" if rank < len(places) else f"rank {rank}")
    more = len(ranks) - len(names)
    return ", ".join(names) + (f" and {more} more" if more else "")
