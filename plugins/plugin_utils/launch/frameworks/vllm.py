"""vLLM with vllm-ascend, started by `vllm serve`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ...findings import Finding
from ..environment import Placement
from ..framework import Framework, Service, check_same_npu_count, job_variables
from ..http_service import check_http_port, http_port, http_service, option_value
from ..scripts import variable_reference

_FIRST_SERVICE_PORT = 8000
_FIRST_RPC_PORT = 13389

_RUN_SCRIPT = r"""{% extends "run.sh.j2" %}
{% block start %}
{{ arguments | shellcheck_note -}}
arguments={{ arguments }}
replicas={{ replicas }}

{% include "config_option.sh.j2" %}
given=" ${configured//_/-} ${*//_/-} "
if [[ $given =~ .*\ (--data-parallel-size-local|-dpl)[\ =]([0-9]+) ]]; then
    replicas=${BASH_REMATCH[2]}
fi
if [ "$NODE_RANK" != 0 ] && [ "$replicas" != 0 ]; then
    arguments+=(--data-parallel-start-rank $((NODE_RANK * replicas)))
fi
if [ "$NNODES" != 1 ]; then
    arguments+=(--data-parallel-address "$MASTER_ADDR" --data-parallel-rpc-port "$NPUOPS_RPC_PORT")
fi

# Only one CPU binder may be active. vLLM's stays on if the caller's own configuration leaves it on, and if a server
# may hold several data-parallel ranks: each of those numbers its NPUs from 0, so all would take the same CPUs.
case $given in
*' --data-parallel-size'* | *' -dp'*) unset CPU_AFFINITY_CONF ;;
*enable-cpu-binding\":\ false* | *enable-cpu-binding\":false*) ;;
*' --additional-config'*) unset CPU_AFFINITY_CONF ;;
*) arguments+=(${CPU_AFFINITY_CONF:+--additional-config '{"enable_cpu_binding": false}'}) ;;
esac
# vllm-ascend puts its own operators before the installed ones, unless they are on the path already.
if [ -n "${ASCEND_CUSTOM_OPP_PATH:-}" ]; then
    find='import sys; sys.path = list(filter(None, sys.path))
import importlib.util; print(importlib.util.find_spec("vllm_ascend").origin)'
    if found=$("$python" -c "$find" 2>/dev/null) && [ -f "$found" ]; then
        bundled=${found%/*}/_cann_ops_custom/vendors/custom_transformer
        [ ! -d "$bundled" ] || ASCEND_CUSTOM_OPP_PATH+=:$bundled
    else
        echo "$python cannot find vllm_ascend, so its own operators may outrank the installed ones." >&2
    fi
fi
drop_configured
# All servers get the same options, but vLLM refuses this one where it is headless.
if [ "$NODE_RANK" != 0 ] && [[ $given =~ \ (--api-server-count|-asc)[\ =] ]]; then
    set -- "$@" --api-server-count 0
fi
# Of two values for an option the last counts, so the caller's win.
exec vllm serve "${model[@]}" "${arguments[@]}" "$@"
{% endblock %}
"""


class Vllm(Framework):
    run_script = _RUN_SCRIPT
    model_settings = "vllm"

    def script_values(self, place: Placement) -> dict[str, Any]:
        arguments = _split_arguments(place)
        if place.node_rank == 0:
            arguments += ["--port", str(self.service_ports(place).start)]
        else:
            arguments.append("--headless")
        replicas = _local_replicas(place)
        if replicas == 0:
            env = job_variables(place)
            arguments += ["--nnodes", str(place.server_count), "--node-rank", str(place.node_rank)]
            for option, name in (("--master-addr", "MASTER_ADDR"), ("--master-port", "MASTER_PORT")):
                # A value of `env` is written only to env.sh.
                arguments += [option, variable_reference(name) if name in place.user_env else env[name]]
        return {"arguments": arguments, "replicas": replicas, "program": "vllm", "aliases": {}}

    def variables(self, place: Placement) -> dict[str, str]:
        return {
            # Otherwise vLLM advertises the address of the default route, or 0.0.0.0.
            "VLLM_HOST_IP": place.job_server.address,
            "NPUOPS_RPC_PORT": str(_FIRST_RPC_PORT + place.master_first_npu),
        }

    def cpu_variables(self, place: Placement) -> dict[str, str]:
        # Each replica numbers its NPUs from 0, so several on one server are left to vLLM's own binder.
        if _local_replicas(place) > 1:
            return {}
        return super().cpu_variables(place)

    def table_variables(self, place: Placement) -> Sequence[str]:
        # vLLM reads no rank table.
        return ()

    def service_ports(self, place: Placement) -> range:
        port = http_port(place, _FIRST_SERVICE_PORT + place.first_npu)
        return range(port, port + 1)

    def service(self, place: Placement) -> Service | None:
        # The other servers are headless, and with --uds the first opens no port either.
        if place.node_rank != 0 or option_value(place.job.command, "--uds"):
            return None
        return http_service(place, self.service_ports(place).start, "/health")

    def check(self, places: Sequence[Placement]) -> Iterator[Finding]:
        for place in places[:1]:
            yield from check_http_port(place)
        yield from check_same_npu_count(places, "vLLM")


def _split_arguments(place: Placement) -> list[str]:
    """The model's split. Without a model, tensor parallel within a server and data parallel between servers."""
    if place.model:
        return list(place.model.settings.args)
    arguments = ["--tensor-parallel-size", str(place.npu_count)]
    if place.server_count > 1:
        arguments += ["--data-parallel-size", str(place.server_count), "--data-parallel-size-local", "1"]
    return arguments


def _local_replicas(place: Placement) -> int:
    """The number of data-parallel ranks on this server, or 0 if one rank spans several servers."""
    if place.model:
        return place.model.split.dp // place.server_count
    return 1


FRAMEWORK = Vllm()
