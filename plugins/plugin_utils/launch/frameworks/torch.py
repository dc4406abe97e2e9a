"""PyTorch with torch_npu, started by torchrun."""

from __future__ import annotations

from ...models.frameworks import Settings
from ..framework import Framework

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

    def model_variables(self, settings: Settings) -> dict[str, str]:
        return {"NPUOPS_MODEL_ARGS": " ".join(settings.args)}


FRAMEWORK = Torch()
