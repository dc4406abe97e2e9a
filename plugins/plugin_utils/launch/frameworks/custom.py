"""Any command, started once on each server in the job's environment."""

from __future__ import annotations

from ..framework import Framework

_RUN_SCRIPT = r"""{% extends "run.sh.j2" %}
{% block start %}
: "${1:?Set command in the job, or give the program and its arguments: run.sh PROGRAM [ARGUMENT...]}"
exec -- "$@"
{% endblock %}
"""


class Custom(Framework):
    run_script = _RUN_SCRIPT


FRAMEWORK = Custom()
