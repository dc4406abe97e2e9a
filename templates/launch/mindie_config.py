"""Writes this run's copy of MindIE's config.json, with the job's keys, and prints its path. It is a part of run.sh."""

from __future__ import annotations

import importlib.util
import json
import os
import re
import sys
import tempfile
from typing import Any

STOCK_CAPS = {"maxInputTokenLen": 2048, "maxIterTimes": 512, "maxPrefillTokens": 8192, "maxBatchSize": 200}
STOCK_PORTS = {"port": 1025, "managementPort": 1026, "metricsPort": 1027}
STOCK_MODEL = {"modelName": "llama_65b", "modelWeightPath": "/data/atb_testdata/weights/llama1-65b-safetensors"}


def find_original(service: str) -> str:
    """The config.json of 2.x in `service`, or else that of 3.0."""
    if service:
        return os.path.join(service, "conf/config.json")
    home = os.environ.get("MINDIE_LLM_HOME_PATH")
    if home and os.path.isfile(os.path.join(home, "conf/config.json")):
        return os.path.join(home, "conf/config.json")
    package = importlib.util.find_spec("mindie_llm")
    if not package or not package.origin:
        sys.exit(f"{sys.executable} has no package mindie_llm. Set MIES_CONFIG_JSON_PATH to MindIE's config.json.")
    return os.path.join(os.path.dirname(package.origin), "conf/config.json")


def merge(config: dict[str, Any], keys: dict[str, Any]) -> None:
    server, backend = config["ServerConfig"], config["BackendConfig"]
    deployment = backend["ModelDeployConfig"]
    model = deployment["ModelConfig"][0]
    for key, port in keys["ports"].items():
        if server.get(key) == STOCK_PORTS[key]:
            server[key] = port
    if backend.get("multiNodesInferEnabled") and not keys["server"]:
        server.update(ipAddress="127.0.0.1", managementIpAddress="127.0.0.2")
    server.update(keys["server"])
    backend.update(keys["backend"])
    deployment.update(keys["deployment"])
    if keys["caps"]:
        fit_caps(deployment, backend.setdefault("ScheduleConfig", {}), keys["caps"])
    if "tp" in keys["model"]:
        # The planned split replaces the whole of the file's.
        for key in ("pp", "cp", "moe_ep"):
            model.pop(key, None)
        if model.get("sp") != keys["model"]["tp"]:
            model.pop("sp", None)
    if "modelWeightPath" in keys["model"]:
        name_model(model, keys["model"]["modelWeightPath"])
    model.update(keys["model"])
    fit_split(model, keys["world_size"], backend["multiNodesInferEnabled"])


def name_model(model: dict[str, Any], directory: str) -> None:
    """Gives the job's model its directory's name, unless the user has named it. Says so if it replaces another."""
    if model.get("modelName", STOCK_MODEL["modelName"]) == STOCK_MODEL["modelName"]:
        # MindIE takes only these characters, and only a letter or a digit at each end.
        model["modelName"] = re.sub("[^A-Za-z0-9._-]+", "-", os.path.basename(directory)).strip("._-") or "model"
    path = model.get("modelWeightPath")
    if path and os.path.normpath(path) not in (directory, STOCK_MODEL["modelWeightPath"]):
        print(f"modelWeightPath is {directory}, the job's model, instead of {path}.", file=sys.stderr)


def fit_caps(deployment: dict[str, Any], schedule: dict[str, Any], caps: dict[str, int]) -> None:
    """Lets a request use the whole context. A cap that the user has changed stays, as far as MindIE takes it."""
    for section, key in ((deployment, "maxInputTokenLen"), (schedule, "maxIterTimes"), (schedule, "maxBatchSize")):
        if key not in caps:
            continue
        is_stock = section.get(key, STOCK_CAPS[key]) == STOCK_CAPS[key]
        section[key] = caps[key] if is_stock else min(section[key], caps[key])
        if section[key] < caps[key]:
            print(f"{key} stays at your {section[key]}. The job's plan allows {caps[key]}.", file=sys.stderr)
    # MindIE does not start if one of these is above maxBatchSize.
    for key in ("maxPrefillBatchSize", "maxPreemptCount"):
        if key in schedule and "maxBatchSize" in caps:
            schedule[key] = min(schedule[key], schedule["maxBatchSize"])
    prefill = schedule.get("maxPrefillTokens", STOCK_CAPS["maxPrefillTokens"])
    # Only the template Mix splits an input.
    if schedule.get("templateType") != "Mix":
        schedule["maxPrefillTokens"] = max(prefill, deployment["maxInputTokenLen"])


def fit_split(model: dict[str, Any], world_size: int, multi_server: bool) -> None:
    """Derives dp and moe_tp from the job's size. Each has only one value that MindIE takes."""
    sizes = {key: model[key] for key in ("tp", "dp", "cp", "pp", "moe_tp", "moe_ep") if model.get(key, -1) > 0}
    if sizes.get("pp", 1) > 1 or not (sizes or multi_server):
        return

    def rest(*names: str) -> int:
        product = 1
        for name in names:
            product *= sizes.get(name, 1)
        if world_size % product:
            given = " x ".join(f"{name} {sizes[name]}" for name in names if name in sizes)
            raise ValueError(f"{given} does not divide the job's {world_size} NPUs")
        return world_size // product

    derived = {"dp": rest("tp", "cp")} if "tp" in sizes else {"tp": rest("dp", "cp"), "dp": sizes.get("dp", 1)}
    derived["moe_tp"] = rest("moe_ep")
    for key, size in derived.items():
        if sizes.get(key, size) != size:
            print(f"{key} is {size} instead of {sizes[key]}, to suit the job's {world_size} NPUs.", file=sys.stderr)
    model.update(derived)


def endpoint(server: dict[str, Any]) -> dict[str, str]:
    """Where MindIE will listen. Only its management address answers /health."""
    address = os.environ.get("MIES_CONTAINER_IP") or server["ipAddress"]
    management = os.environ.get("MIES_CONTAINER_MANAGEMENT_IP") or server.get("managementIpAddress", address)
    scheme = "https" if server.get("httpsEnabled") else "http"

    def url(host: str, port: int) -> str:
        return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"

    health_port = server.get("managementPort", server["port"])
    return {"url": url(address, server["port"]), "health_url": url(management, health_port) + "/health"}


def save(config: dict[str, Any], is_master: bool) -> str:
    """Writes the copy among this run's logs, or else in the temporary directory."""
    logs = os.environ.get("ASCEND_PROCESS_LOG_PATH", "")
    directory = logs if os.path.isdir(logs) and os.access(logs, os.W_OK) else None
    # MindIE reads only a file of its own uid, with no mode bit beyond 0640. This one has 0600.
    descriptor, path = tempfile.mkstemp(prefix="mindie-config-", suffix=".json", dir=directory)
    with open(descriptor, "w", encoding="utf-8") as file:
        json.dump(config, file, indent=4, ensure_ascii=False)
    if directory and is_master:
        # The controller plans without the user's file, so it cannot know these.
        with open(os.path.join(directory, "service.json"), "w", encoding="utf-8") as file:
            json.dump(endpoint(config["ServerConfig"]), file)
    return os.path.realpath(path)


def main(original: str, service: str, keys_text: str) -> None:
    original = original or find_original(service)
    keys = json.loads(keys_text)
    keys["backend"]["multiNodesInferPort"] = int(os.environ["NPUOPS_RPC_PORT"])
    try:
        with open(original, "rb") as file:
            config = json.loads(file.read())
        merge(config, keys)
        path = save(config, os.environ["NODE_RANK"] == "0")
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        reason = error if isinstance(error, (OSError, ValueError)) else f"it is not like MindIE's own: {error!r}"
        sys.exit(f"{original} cannot be used ({reason}). Correct it, or set MIES_CONFIG_JSON_PATH to another file.")
    print(f"MindIE reads {path}, a copy of {original} with the job's settings.", file=sys.stderr)
    print(path)


if __name__ == "__main__":
    main(*sys.argv[1:])
