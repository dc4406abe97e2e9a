"""MindSpore, started by msrun."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

from ...findings import Finding
from ...jobs.job import Job
from ...models.frameworks import Settings
from ..environment import Placement
from ..framework import Framework, check_same_npu_count, launched_script

_RUN_SCRIPT = r"""{% extends "run.sh.j2" %}
{% block start %}
{{ cpus | shellcheck_note -}}
cpus={{ cpus }}

{% include "script_arguments.sh.j2" %}
# msrun matches the entries by position, and wants each named by the NPU's logic id.
entries=''
for index in "${!cpus[@]}"; do
    entries+=$(printf '%s"device%s":%s' "${entries:+,}" "${visible[index]}" "${cpus[index]}")
done
# Without --join, msrun exits 0 once it has spawned the workers. Without --log_dir, it writes in the working directory.
exec msrun --worker_num="$WORLD_SIZE" --local_worker_num="$NPUS_PER_NODE" --node_rank="$NODE_RANK" \
    --master_addr="$MASTER_ADDR" --master_port="$MASTER_PORT"
{%- if reads_table %} --rank_table_file="$RANK_TABLE_FILE"{% endif %} \
    --join=True ${ASCEND_PROCESS_LOG_PATH:+"--log_dir=$ASCEND_PROCESS_LOG_PATH/msrun"} \
    ${entries:+"--bind_core={$entries}"} "$@"
{% endblock %}
"""


class MindSpore(Framework):
    run_script = _RUN_SCRIPT
    model_settings = "mindformers"
    launcher = "msrun"

    def script(self, job: Job, is_first: bool) -> str | None:
        script = launched_script(job.command)
        # msrun also takes a program, which may be on the PATH.
        return script if script and script.endswith(".py") else None

    def script_values(self, place: Placement) -> dict[str, Any]:
        return {
            "cpus": [_cpu_ranges(share.cpus) for share in place.shares.values()],
            "reads_table": place.has_table or "RANK_TABLE_FILE" in place.user_env,
        }

    def cpu_variables(self, place: Placement) -> dict[str, str]:
        # msrun takes the binding as --bind_core.
        return {}

    def model_variables(self, settings: Settings) -> dict[str, str]:
        return {"NPUOPS_MODEL_CONFIG": json.dumps(settings.config)}

    def check(self, places: Sequence[Placement]) -> Iterator[Finding]:
        # msrun numbers a worker as node rank x local count + index.
        yield from check_same_npu_count(places, "msrun")


def _cpu_ranges(cpus: str) -> str:
    """One NPU's CPUs as --bind_core takes them: 0-3,8 becomes ["0-3","8-8"]."""
    ranges = []
    for part in cpus.split(","):
        ranges.append(part if "-" in part else f"{part}-{part}")
    return json.dumps(ranges, separators=(",", ":"))


FRAMEWORK = MindSpore()
