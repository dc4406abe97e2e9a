"""Plans how the versions inside each job's own environment or image are read, for ascend_job_versions."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...module_utils import software_probe
from ...module_utils.env_secrets import Secrets
from ...module_utils.errors import AscendError
from ...module_utils.single_text import single_text
from ..cluster import Member, Server
from ..jobs.job import Job
from ..launch.environment import read_env
from ..launch.framework import job_variables
from ..launch.scripts import versions_script
from ..plan.plan import Plan
from .version_rules import Software

_LAUNCHERS = {"torch": "torchrun", "vllm": "vllm", "mindspore": "msrun", "ray": "ray"}
# The options that decide what a container sees. Others, such as a name or a device, would disturb a job that runs.
_KEPT_OPTIONS = frozenset(
    "-e --env --env-file -v --volume --volumes-from --mount --tmpfs -u --user --userns --group-add "
    "-w --workdir --platform --security-opt".split()
)


@dataclass(frozen=True)
class Probe:
    """One job on one server. `request` is what the server is asked, and `unread` is its software before that."""

    unread: Software
    request: Mapping[str, Any]
    script: bytes = field(repr=False)
    secrets: Secrets = field(repr=False)

    def software(self, answer: Mapping[str, Any]) -> Software:
        """From the module's answer. The job's own Python has printed it, so its shape is not trusted."""
        versions = answer.get("versions")
        if isinstance(versions, dict):
            found = {name: text[:80] for name, text in versions.items() if isinstance(text, str)}
            return replace(self.unread, versions={**found, **self.unread.versions})
        output = self.secrets.hide_in_part(answer.get("output", ""))
        said = " ".join(output.split())[-300:].rstrip(".")
        cause = answer.get("error", "the answer is invalid")
        return replace(self.unread, problem=f"{cause}: {said}" if said else cause)


def plan_probes(plan: Plan, servers: Mapping[str, Server]) -> dict[str, list[Probe]]:
    """By server, for the selected jobs. A job that bringup would refuse is read too, unless its keys have an error."""
    source = single_text(software_probe.__name__)
    probes: dict[str, list[Probe]] = {}
    for job_plan in plan.jobs:
        if not job_plan.job_files:
            continue
        job = job_plan.job_files.job
        places = {place.job_server.name: place for place in job_plan.job_files.places}
        for member in job.members:
            server = servers[member.host]
            if not server.in_run or server.facts is None or server.in_maintenance:
                continue
            # The planner reports an invalid env.
            with contextlib.suppress(AscendError):
                variables = job_variables(places[server.name]) if server.name in places else {}
                probes.setdefault(server.name, []).append(_probe(job, member, server, variables, source))
    return probes


def _probe(job: Job, member: Member, server: Server, variables: Mapping[str, str], source: str) -> Probe:
    user_env = read_env(dict(member.env or ()))
    directory = server.directory_path(job.name)
    variables = {**variables, **user_env, "NPUOPS_JOB_DIR": directory}
    launcher = _LAUNCHERS.get(job.framework, "")
    request = {
        "owner": member.owner,
        "group": member.group,
        "image": job.image,
        "mounts": [*server.container.get("mounts", ()), directory],
        "options": _kept_options([*(f"--volume={volume}" for volume in job.volumes), *job.container_options]),
    }
    return Probe(
        Software.of_job(server, job),
        request,
        versions_script(job, variables, user_env, server.container, launcher, source),
        Secrets([*user_env.items(), *job.secrets_outside_env]),
    )


def _kept_options(options: Sequence[str]) -> list[tuple[str, str]]:
    """Each option's name and value."""
    kept = []
    words = iter(options)
    for word in words:
        name = word.partition("=")[0] if word.startswith("--") else word[:2]
        if name in _KEPT_OPTIONS:
            kept.append((name, next(words, "") if word == name else word[len(name) :].removeprefix("=")))
        elif name == "--entrypoint":
            # The job's own is one that runs a file, such as bash, and we give a command.
            kept.append((name, ""))
    return kept
