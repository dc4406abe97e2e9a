"""PyTorch with torch_npu, started by torchrun."""

from __future__ import annotations

from ...jobs.job import Job
from ...models.frameworks import Settings
from ..framework import Framework, launched_script

_RUN_SCRIPT = r"""{% extends "run.sh.j2" %}
{% block start %}
{% include "script_arguments.sh.j2" %}
exec torchrun --nnodes="$NNODES" --node_rank="$NODE_RANK" --nproc_per_node="$NPUS_PER_NODE" \
    --master_addr="$MASTER_ADDR" --master_port="$MASTER_PORT" "$@"
{% endblock %}
"""


class Torch(Framework):
    run_script = _RUN_SCRIPT
    model_settings = "mindspeed"
    launcher = "torchrun"

    def script(self, job: Job, is_first: bool) -> str | None:
        return launched_script(job.command)

    def model_variables(self, settings: Settings) -> dict[str, str]:
        return {"NPUOPS_MODEL_ARGS": " ".join(settings.args)}


FRAMEWORK = Torch()
