"""MindIE, whose daemon takes its settings from its own config.json. run.sh merges ours into that file."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..environment import Placement
from ..framework import Framework

_FIRST_SERVICE_PORT = 1025
_SERVICE_PORT_KEYS = ("port", "managementPort", "metricsPort")
_FIRST_RPC_PORT = 1120
_MULTI_SERVER_VARIABLES = {
    "ATB_LLM_HCCL_ENABLE": "1",
    "ATB_LLM_COMM_BACKEND": "hccl",
    "HCCL_CONNECT_TIMEOUT": "7200",
    "HCCL_EXEC_TIMEOUT": "0",
}

_RUN_SCRIPT = r"""{% extends "run.sh.j2" %}
{% block start %}
{{ keys | shellcheck_note -}}
keys={{ keys }}

service=${MIES_INSTALL_PATH:-/usr/local/Ascend/mindie/latest/mindie-service}
python3 - "$service/conf/config.json" "$keys" <<'PYTHON'
import json, os, shutil, sys, time

path, keys = os.path.realpath(sys.argv[1]), json.loads(sys.argv[2])
try:
    with open(path, "rb") as file:
        data = file.read()
    old, config = json.loads(data), json.loads(data)
    server, backend = config["ServerConfig"], config["BackendConfig"]
    # A port stays unless it is MindIE's default, or one that another job's run.sh wrote.
    server.update({key: port for key, port in keys["ports"].items() if server.get(key) in range(1025 + (port - 1025) % 3, 1120, 3)})
    if backend.get("multiNodesInferEnabled") and not keys["server"]:
        server.update(ipAddress="127.0.0.1", managementIpAddress="127.0.0.2")
    server.update(keys["server"])
    backend.update(keys["backend"], multiNodesInferPort=int(os.environ["NPUOPS_RPC_PORT"]))
    backend["ModelDeployConfig"].update(keys["deployment"])
    backend["ModelDeployConfig"]["ModelConfig"][0].update(keys["model"])
    if config != old:
        shutil.copy2(path, "%s.%d.%s~" % (path, os.getpid(), time.strftime("%Y-%m-%d@%H:%M:%S")))
        new, found = path + ".npuops-tmp", os.stat(path)
        shutil.copy2(path, new)
        with open(new, "w", encoding="utf-8") as file:
            json.dump(config, file, indent=4, ensure_ascii=False)
        os.chown(new, found.st_uid, found.st_gid)
        os.replace(new, path)
except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
    sys.exit("%s cannot be updated (%r). Correct the file, or set MIES_INSTALL_PATH." % (path, error))
PYTHON
cd -- "$service"
exec ./bin/mindieservice_daemon "$@"
{% endblock %}
"""  # noqa: E501


class MindIE(Framework):
    run_script = _RUN_SCRIPT
    model_settings = "mindie"

    def script_values(self, place: Placement) -> dict[str, Any]:
        multi_server = place.server_count > 1
        addresses = {}
        if multi_server:
            addresses = {"ipAddress": place.master.address, "managementIpAddress": place.master.address}
        deployment = {}
        model = {"worldSize": place.npu_count}
        if place.model:
            deployment.update(place.model.settings.config["BackendConfig"]["ModelDeployConfig"])
            model.update(deployment.pop("ModelConfig")[0])
        keys = {
            "server": addresses,
            "ports": dict(zip(_SERVICE_PORT_KEYS, self.service_ports(place))),
            "backend": {"npuDeviceIds": [list(range(place.npu_count))], "multiNodesInferEnabled": multi_server},
            "deployment": deployment,
            "model": model,
        }
        return {"keys": keys}

    def variables(self, place: Placement) -> dict[str, str]:
        # In steps of two, because one of MindIE's own defaults takes the next port, 1121.
        env = {"NPUOPS_RPC_PORT": str(_FIRST_RPC_PORT + 2 * place.master_first_npu)}
        if place.server_count > 1:
            env.update(_MULTI_SERVER_VARIABLES)
            env["MIES_CONTAINER_IP"] = place.job_server.address
            env["HOST_IP"] = place.job_server.host_ip or ""
        return env

    def cpu_variables(self, place: Placement) -> dict[str, str]:
        # Only one CPU binder may be active, so MindIE's own is turned off.
        return {**super().cpu_variables(place), "BIND_CPU": "0"}

    def table_variables(self, place: Placement) -> Sequence[str]:
        # A rank table breaks MindIE on one server.
        if place.server_count == 1:
            return ()
        return ("RANK_TABLE_FILE", "RANKTABLEFILE")

    def service_ports(self, place: Placement) -> range:
        count = len(_SERVICE_PORT_KEYS)
        first = _FIRST_SERVICE_PORT + count * place.first_npu
        return range(first, first + count)


FRAMEWORK = MindIE()
