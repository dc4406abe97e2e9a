"""Fits a job's `model` to the job's NPUs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...module_utils.errors import AscendError
from ...module_utils.packing import unpack
from ..cluster import JobServer, Server
from ..findings import join_names
from ..jobs.job import Job
from ..models.frameworks import FRAMEWORKS, Settings
from ..models.planner import plan_for_job
from ..models.splits import Split

_READERS = {"torch": "mindspeed", "mindspore": "mindformers", "vllm": "vllm", "mindie": "mindie"}


@dataclass(frozen=True)
class Model:
    split: Split
    settings: Settings


def config_path(model: Any) -> str | None:
    """A job's `model` is a path, or a mapping that has it as `config`."""
    path = model.get("config") if isinstance(model, Mapping) else model
    return path.strip() if isinstance(path, str) and path.strip() else None


def fit_model(job: Job, job_servers: Sequence[JobServer], servers: Mapping[str, Server]) -> Model:
    path = config_path(job.model) or ""
    found = {
        job_server.name: servers[job_server.name].model_configs.get(path, {})
        for job_server in job_servers
        if servers[job_server.name].in_run
    }
    contents = {one["content"]: name for name, one in found.items() if "content" in one}
    for name in (name for name, one in found.items() if "content" not in one):
        reason = found[name].get(
            "error", "The job is not in that server's variables. Declare it for all of its servers."
        )
        raise AscendError(f"The model's config is neither on {name} nor on the controller. {reason}")
    if len(contents) != 1:
        raise AscendError(f"The model's config differs between {join_names(contents.values())}. Copy the same to all.")
    memories = [device.memory_total_mb or 0 for job_server in job_servers for device in job_server.devices.values()]
    if len({len(job_server.devices) for job_server in job_servers}) > 1 or not min(memories):
        raise AscendError("A model needs the same number of NPUs on every server, of known memory. Correct devices.")
    options = {key: value for key, value in job.model.items() if key != "config"} if isinstance(job.model, dict) else {}
    shape = (len(job_servers), len(job_servers[0].devices), job_servers[0].generation, min(memories))
    plan = plan_for_job(
        unpack(next(iter(contents))), options, *shape, [list(job_server.devices) for job_server in job_servers]
    )
    settings = FRAMEWORKS[_READERS[job.framework]](plan)
    if settings.problem:
        raise AscendError(settings.problem)
    return Model(plan.split, settings)
