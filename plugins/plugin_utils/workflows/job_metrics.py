"""What a run may tell monitoring about the jobs: only what it has seen whole."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence
from pathlib import Path

from ...module_utils.errors import AscendError
from ..check.prometheus import STATUS_METRICS_NAME, jobs_in, status_metrics
from ..jobs.declarations import named_jobs
from ..options import evaluated
from ..runs import FAILED, RUNNING, JobStatus
from .play import Play

_DEFAULT_START_TIMEOUT_S = 3600


def job_metrics(play: Play, jobs: Sequence[JobStatus]) -> dict[str, bytes]:
    """status.prom, by its name. A job that this run has not judged keeps its last samples, and their time."""
    last = b""
    path = Path(play.output.path(STATUS_METRICS_NAME))
    with contextlib.suppress(OSError):
        last = path.read_bytes() if path.is_file() else b""
    # A job that is declared absent keeps the record of its last run.
    absent = play.job_choice().absent if any(job.state == FAILED for job in jobs) else set()
    jobs = [job for job in jobs if job.state != FAILED or job.name not in absent]
    judged = [job for job in jobs if is_seen_whole(play, job) and not _lacks_health(job)]
    kept = jobs_in(last).difference(job.name for job in judged)
    if play.role == "status" and not _leaves_out_servers(play) and not named_jobs(play.variables):
        # The others have left the inventory.
        kept.intersection_update(job.name for job in jobs)
    return {STATUS_METRICS_NAME: status_metrics(judged, time.time(), loading_seconds(play), last, kept)}


def is_seen_whole(play: Play, job: JobStatus) -> bool:
    """A job that is also on servers outside the run would seem degraded."""
    if not _leaves_out_servers(play):
        return True
    has_all_runs = all(len(job.runs) >= run.server_count for run in job.runs.values())
    return bool(job.hosts) and has_all_runs and set(play.in_run).issuperset(job.hosts)


def loading_seconds(play: Play) -> float:
    """A service may load for as long as `start` would wait for it. That playbook reports a value that is wrong."""
    with contextlib.suppress(AscendError, TypeError, ValueError, OverflowError):
        return float(evaluated(play.setting("start_timeout"), ""))
    return _DEFAULT_START_TIMEOUT_S


def _leaves_out_servers(play: Play) -> bool:
    return bool(play.outside) or len(play.in_run) < len(play.variables)


def _lacks_health(job: JobStatus) -> bool:
    """A start that leaves a running service alone has not asked its health endpoint."""
    return job.state == RUNNING and bool(job.url) and all(run.is_ready is None for run in job.runs.values())
