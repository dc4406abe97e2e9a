"""The request with which a server enters a job's environment without starting the job: for exec, and for the look.

A visit needs no discovery. module_utils/job_environment.py carries it out.
"""

from __future__ import annotations

import posixpath
import random
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from ...module_utils.packing import pack
from ...module_utils.tuning import HCCL_PORTS
from ..cluster import Member
from ..jobs.job import Job
from .environment import Placement, read_env
from .framework import file_variables, job_variables
from .scripts import container_options, visit_docker_script, visit_script

EXEC, LOOK = "exec", "look"

# No job gets these by default, and they are below the ephemeral ones.
_SPARE_PORTS = range(19000, 21900, 2 * HCCL_PORTS)
# A second container must not have the job's name, ports or shared memory, and must end with its command.
_LEFT_OUT = (
    "--name -p --publish --expose --ip --mac-address --ipc --restart --cidfile --pidfile --pull -a --attach".split()
)
_LEFT_OUT_FLAGS = "--rm --rmi --replace --detach --tty --interactive --publish-all".split()
_FOR_NPUS = "--device --device-cgroup-rule --gpus --runtime".split()
# Of these, we need the value.
_READ = "-v --volume -e --env --entrypoint".split()

_packed = lru_cache(maxsize=64)(pack)


def spare_port(jobs: Sequence[Job]) -> int:
    """The first of a visit's own ports. All servers get the same, so that the command's ranks find each other."""
    # The jobs' own env, setup or command may name some of them.
    named = [int(number) for number in re.findall(r"\b(?:19|20|21)[0-9]{3}\b", repr(jobs))] or [0]
    taken = range(min(named) - _SPARE_PORTS.step, max(named) + HCCL_PORTS)
    return random.choice([port for port in _SPARE_PORTS if port not in taken] or [_SPARE_PORTS[0] - 1000])


def visit_request(
    job: Job,
    member: Member,
    config_dir: str,
    purpose: str,
    port: int,
    place: Placement | None = None,
    is_unplanned: bool = False,
    **values: Any,
) -> dict[str, Any]:
    """With `place`, the variables are the planned ones, and else those of the server's env.sh. Raises AscendError.

    A job that `is_unplanned` gets only its own env. `values` go to the template of the `purpose`.
    """
    user_env = read_env(dict(member.env or ()))
    directory = posixpath.join(config_dir, job.name)
    variables = None
    if place:
        logic_ids = ",".join(str(device.logic_id) for device in place.job_server.devices.values())
        variables = {"ASCEND_RT_VISIBLE_DEVICES": logic_ids, **job_variables(place)}
    elif is_unplanned:
        variables = user_env
    files = file_variables(place) if place else {}
    script = visit_script(
        job, directory, purpose, list(user_env), variables=variables, files=files, ports=_ports(port), **values
    )
    return {
        "job": job.name,
        "directory": directory,
        "owner": member.owner,
        "group": member.group,
        "script": _packed(script),
        "runs_users_code": purpose == EXEC or bool(job.setup),
        "sources_env": variables is None,
        "secrets": [*user_env.items(), *job.secrets_outside_env],
        "image": job.image,
        "engine": job.container_engine,
        "docker_script": _packed(visit_docker_script(job, directory, purpose)) if job.image else None,
        "options": visit_options(container_options(job), purpose == EXEC) if job.image else [],
        "with_npus": purpose == EXEC,
        "devices": member.devices,
    }


def visit_options(options: Sequence[str], with_npus: bool) -> list[list[str]]:
    """The job's options of `docker run` that a visit keeps. One that mounts a path is together with its value."""
    left_out = [*_LEFT_OUT, *(() if with_npus else _FOR_NPUS)]
    left_out_flags = [*_LEFT_OUT_FLAGS, *(() if with_npus else ["--privileged"])]
    kept = []
    rest = iter(options)
    for given in rest:
        # As in -itd, or -itv /a:/a.
        word = re.sub("^-[ditP]+(=.*)?", "-", given)
        name = word.partition("=")[0] if word.startswith("--") else word[:2]
        if word == "-" or name in left_out_flags:
            continue
        words = [word, next(rest, "")] if word in (*left_out, *_READ) else [word]
        if name == "--entrypoint":
            # The job's own is one that runs a file, such as bash, and we give a command.
            kept.append(["--entrypoint="])
        elif name not in left_out:
            kept.append(words)
    return kept


def _ports(first: int) -> Mapping[str, str]:
    hccl = first + HCCL_PORTS
    hccl_range = f"{hccl}-{hccl + HCCL_PORTS - 1}"
    return {
        "MASTER_PORT": str(first),
        "NPUOPS_RPC_PORT": str(first + 1),
        "HCCL_IF_BASE_PORT": str(hccl),
        "HCCL_HOST_SOCKET_PORT_RANGE": hccl_range,
        "HCCL_NPU_SOCKET_PORT_RANGE": hccl_range,
    }
