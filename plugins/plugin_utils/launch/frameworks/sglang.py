"""SGLang 1.0, started by `sglang serve`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ...findings import Finding
from ..environment import Placement
from ..framework import Framework, Service, check_same_npu_count, job_variables
from ..http_service import check_http_port, http_port, http_service

# Data-parallel attention takes more ports, at these distances from --dist-init-addr, or without it from --port.
# The steps keep those of two jobs apart.
_AFTER_RPC_PORT = (range(1, 7), range(13, 14))
_AFTER_SERVICE_PORT = (range(13, 14), range(233, 240))
_FIRST_RPC_PORT, _RPC_PORT_STEP = 28500, 16
_FIRST_SERVICE_PORT, _SERVICE_PORT_STEP = 30000, 30
_ALIASES = {"tensor-parallel-size": "tp-size", "tp": "tp-size", "nccl-init-addr": "dist-init-addr"}

_RUN_SCRIPT = r"""{% extends "run.sh.j2" %}
{% block start %}
{{ arguments | shellcheck_note -}}
arguments={{ arguments }}

{% include "config_option.sh.j2" %}
if [ "$NNODES" != 1 ]; then
    address=$MASTER_ADDR
    [[ $address != *:* ]] || address=[$address]
    arguments+=(--nnodes "$NNODES" --node-rank "$NODE_RANK" --dist-init-addr "$address:$NPUOPS_RPC_PORT")
fi

# Only one CPU binder may be active. SGLang's is off unless the caller turns it on.
case ${SGLANG_SET_CPU_AFFINITY,,} in
1 | true | yes | y | on) unset CPU_AFFINITY_CONF ;;
esac
drop_configured
# Of two values for an option the last counts, so the caller's win.
exec sglang serve "${model[@]}" "${arguments[@]}" "$@"
{% endblock %}
"""


class Sglang(Framework):
    run_script = _RUN_SCRIPT

    def script_values(self, place: Placement) -> dict[str, Any]:
        arguments = ["--device", "npu", "--attention-backend", "ascend", "--tp-size", str(place.world_size)]
        arguments += ["--host", place.job_server.address, "--port", str(self.service_ports(place).start)]
        return {"arguments": arguments, "program": "sglang", "aliases": _ALIASES}

    def variables(self, place: Placement) -> dict[str, str]:
        env = {"SGLANG_HOST_IP": place.job_server.address}
        if place.server_count > 1:
            env["NPUOPS_RPC_PORT"] = str(_FIRST_RPC_PORT + _RPC_PORT_STEP * place.master_first_npu)
        return env

    def table_variables(self, place: Placement) -> Sequence[str]:
        # SGLang reads no rank table.
        return ()

    def service_ports(self, place: Placement) -> range:
        port = http_port(place, _FIRST_SERVICE_PORT + _SERVICE_PORT_STEP * place.first_npu)
        return range(port, port + 1)

    def other_ports(self, place: Placement) -> Iterator[tuple[str, range]]:
        if place.node_rank != 0:
            yield "health server", self.service_ports(place)
            return
        if place.server_count > 1:
            first, distances = int(job_variables(place)["NPUOPS_RPC_PORT"]), _AFTER_RPC_PORT
        else:
            first, distances = self.service_ports(place).start, _AFTER_SERVICE_PORT
        for distance in distances:
            yield "data-parallel attention", range(first + distance.start, min(first + distance.stop, 65536))

    def service(self, place: Placement) -> Service | None:
        # The other servers answer /health too, whatever the state of the model.
        if place.node_rank != 0:
            return None
        return http_service(place, self.service_ports(place).start, "/health")

    def check(self, places: Sequence[Placement]) -> Iterator[Finding]:
        for place in places[:1]:
            yield from check_http_port(place)
        yield from check_same_npu_count(places, "SGLang")


FRAMEWORK = Sglang()
