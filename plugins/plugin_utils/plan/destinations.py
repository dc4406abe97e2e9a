"""Checks the place, owner and mode that a job's table will have."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping

from ...module_utils.job_directories import TABLE_NAME
from ...module_utils.table_limits import path_problem
from ..findings import Finding, error, shown, warning
from ..jobs.job import Job
from ..rank_table.file_rules import MINDIE_MODE, check_mindie_path
from .server import Server


def table_path(server: Server, job_name: str) -> str:
    return posixpath.join(str(server.variables.get("ascend_config_dir")), job_name, TABLE_NAME)


def check_destinations(job: Job, servers: Mapping[str, Server]) -> Iterator[Finding]:
    paths = {table_path(servers[member.host], job.name): member.host for member in reversed(job.members)}
    for path, host in paths.items():
        problem = path_problem(path) if path.startswith("/") else "it is not absolute"
        if problem:
            message = f"The table cannot be {shown(path)}: {problem}."
            yield error("file-name", message, "Correct ascend_config_dir.", host=host)
        elif job.framework == "mindie":
            yield from check_mindie_path(path)
    for member in job.members:
        for key, missing in servers[member.host].missing_accounts.items():
            if getattr(member, key) in missing:
                yield error("file-owner", missing[getattr(member, key)], "", host=member.host)
    yield from check_mode(int(job.mode, 8), job.framework)
    if job.framework == "mindie" and len(job.members) > 1 and any(member.owner is None for member in job.members):
        message = "MindIE reads only a table that belongs to the uid that runs it, and this one is the login user's."
        yield warning("file-owner", message, "Set the job's owner; in a container, to the container's numeric uid.")


def check_mode(mode: int, framework: str | None) -> Iterator[Finding]:
    if not mode & 0o400:
        yield error("file-mode", f"With mode {mode:04o} the owner cannot read the table.", "Set mode: '0640'.")
    elif framework == "mindie" and mode & ~MINDIE_MODE:
        yield error("file-mode", f"MindIE refuses a table of mode {mode:04o}.", "Set mode: '0640'.")
