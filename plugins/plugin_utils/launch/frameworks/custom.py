"""Any command, started once on each server in the job's environment."""

from __future__ import annotations

from ...jobs.job import Job
from ..framework import Framework, interpreted_script

_RUN_SCRIPT = r"""{% extends "run.sh.j2" %}
{% block start %}
: "${1:?Set command in the job, or give the program and its arguments: run.sh PROGRAM [ARGUMENT...]}"
exec -- "$@"
{% endblock %}
"""


class Custom(Framework):
    run_script = _RUN_SCRIPT

    def script(self, job: Job, is_first: bool) -> str | None:
        return interpreted_script(job.command)


FRAMEWORK = Custom()
