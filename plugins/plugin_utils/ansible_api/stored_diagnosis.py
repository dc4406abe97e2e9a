"""What the tasks of diagnose hand each other, and what a failed start hands them."""

from __future__ import annotations

from ..diagnosis.evidence import ServerEvidence
from ..diagnosis.selection import Selection
from ..diagnosis.support_bundle import Share
from ..rules import rule
from .store import Key, Store
from .stored_runs import Progress

SELECTION = Key[Selection]("selection")
# By server.
EVIDENCE = Key[ServerEvidence]("evidence")

# roles/start/tasks/main.yml looks for this file.
_FAILED_JOBS = "failed-jobs"


def share_key(job: str) -> Key[Share]:
    """By server. A job's bundle is apart from the evidence, so that only one share is in memory at a time."""
    return Key[Share](f"share {job}")


def note_failed_jobs(store: Store, progress: Progress) -> None:
    failed = {finding.job for finding in progress.findings if rule(finding.rule).is_diagnosed}
    names = [job.name for job in progress.plan.jobs if job.name in failed]
    if names:
        (store.directory / _FAILED_JOBS).write_text(" ".join(names), encoding="utf-8")


def failed_jobs(store: Store) -> list[str]:
    return (store.directory / _FAILED_JOBS).read_text(encoding="utf-8").split()
