#!/usr/bin/env bash
# Written by npuops.ascend for the job mindie; edits are overwritten.
# Starts mindie on this server.

set -eo pipefail
npuops_directory=/etc/npuops/mindie
npuops_here=$(dirname -- "$(readlink -f -- "$0")")
# sbatch runs a copy, which may even be that of another server.
if [ ! -e "$npuops_here/env.sh" ] && [ ! "$0" -ef "$npuops_directory/run.sh" ]; then
    exec "$npuops_directory/run.sh" "$@"
fi
# shellcheck source=/dev/null
. "$npuops_here/env.sh"

# A sourced file sees the arguments and can change them, so they are put aside.
npuops_arguments=("$@")
set --
# Scripts such as set_env.sh and conda's activate are not written for these options.
set +e +o pipefail

# Sources the first set_env.sh that it finds in these subdirectories of an installation.
npuops_load() {
    local npuops_base npuops_part npuops_file npuops_name
    local -A npuops_before
    for npuops_base in "${npuops_bases[@]}"; do
        for npuops_part in "$@"; do
            npuops_file=$npuops_base/$npuops_part/set_env.sh
            [ -r "$npuops_file" ] || continue
            # It may add to search paths. Any other variable that has a value keeps it: ATB's resets its settings.
            for npuops_name in $(compgen -e -X '*PATH'); do
                npuops_before[$npuops_name]=${!npuops_name}
            done
            set --
            # shellcheck source=/dev/null
            . "$npuops_file"
            set +eu
            for npuops_name in "${!npuops_before[@]}"; do
                [ "${!npuops_name}" = "${npuops_before[$npuops_name]}" ] || export "$npuops_name=${npuops_before[$npuops_name]}"
            done
            return
        done
    done
}
npuops_bases=(
    /usr/local/Ascend
)
# Under ascend_root, the installation has the same prefix as this directory.
if [[ $npuops_here == ?*"$npuops_directory" ]]; then
    npuops_bases=("${npuops_bases[@]/#/"${npuops_here%"$npuops_directory"}"}" "${npuops_bases[@]}")
fi
npuops_bases+=(${HOME:+"$HOME/Ascend"})
[ -n "$ASCEND_HOME_PATH$ASCEND_TOOLKIT_HOME$ASCEND_OPP_PATH" ] || npuops_load cann ascend-toolkit nnae nnrt
[ -n "$ATB_HOME_PATH" ] || npuops_load nnal/atb

set -eo pipefail
set -- "${npuops_arguments[@]}"

IFS=, read -r -a visible <<<"$ASCEND_RT_VISIBLE_DEVICES"
if [ "${#visible[@]}" != "$NPUS_PER_NODE" ]; then
    echo "Only ${#visible[@]} of the job's $NPUS_PER_NODE NPUs are here. Start the container with docker.sh." >&2
    exit 1
fi

# shellcheck disable=SC1003,SC1110,SC1111,SC1112,SC2016,SC2088,SC2089,SC2090
keys='{"server": {}, "ports": {"port": 1025, "managementPort": 1026, "metricsPort": 1027}, "backend": {"npuDeviceIds": [[0, 1]], "multiNodesInferEnabled": false}, "deployment": {"maxSeqLen": 4096}, "caps": {"maxInputTokenLen": 4096, "maxIterTimes": 4096}, "model": {"worldSize": 2, "tp": 2, "dp": 1, "moe_tp": 2}, "world_size": 2}'

# Its logs go beside CANN's, where diagnose reads them.
[ -z "$ASCEND_PROCESS_LOG_PATH" ] || export MINDIE_LOG_PATH=${MINDIE_LOG_PATH:-$ASCEND_PROCESS_LOG_PATH}

# MindIE 2.x is a directory. 3.0 is a Python package, whose launcher needs no set_env.sh.
service=$MIES_INSTALL_PATH python=python3
if [ ! -x "$service/bin/mindieservice_daemon" ] && launcher=$(type -P mindie_llm_server); then
    service=''
    # The package is where the launcher's own Python finds it.
    read -r interpreter _ <"$launcher"
    if [[ $interpreter == '#!'/*/python* ]]; then
        python=${interpreter:2}
    fi
else
    for base in "${npuops_bases[@]}"; do
        if [ -z "$service" ] && [ -d "$base/mindie/latest/mindie-service" ]; then
            service=$base/mindie/latest/mindie-service
        fi
    done
    launcher=$service/bin/mindieservice_daemon
    if [ -z "$service" ] || [ ! -x "$launcher" ]; then
        echo "MindIE is not found. For 3.0, put mindie_llm_server on PATH in the job's setup. For 2.x, set MIES_INSTALL_PATH in its env." >&2
        exit 1
    fi
    npuops_bases=("$service/../../..")
    set +e +o pipefail
    [ -n "$ATB_SPEED_HOME_PATH" ] || npuops_load atb-models
    if [ -z "$MINDIE_LLM_HOME_PATH" ]; then
        # 3.0's set_env.sh empties /dev/shm, which other jobs use. The top one sources those of its parts.
        if grep -qs /dev/shm "$service"/../../set_env.sh "$service"/../*/set_env.sh; then
            echo "MindIE's set_env.sh is not sourced, because it may empty /dev/shm. Set its variables in the job's setup." >&2
        else
            npuops_load mindie
        fi
    fi
    set -eo pipefail
    export MIES_INSTALL_PATH=$service
fi

# MindIE prefers --config-file to the variable, so that file is the one to copy.
original=$MIES_CONFIG_JSON_PATH arguments=()
while [ "$#" != 0 ]; do
    if [ "$1" = --config-file ] && [ "$#" != 1 ]; then
        original=$2
        shift
    else
        arguments+=("$1")
    fi
    shift
done

MIES_CONFIG_JSON_PATH=$("$python" - "$original" "$service" "$keys" <<'PYTHON'
"""Writes this run's copy of MindIE's config.json, with the job's keys, and prints its path. It is a part of run.sh."""

from __future__ import annotations

import importlib.util
import json
import os
import sys
import tempfile
from typing import Any

STOCK_CAPS = {"maxInputTokenLen": 2048, "maxIterTimes": 512, "maxPrefillTokens": 8192}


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
        # A port stays unless it is MindIE's default, or one that an earlier release wrote for another job.
        if server.get(key) in range(1025 + (port - 1025) % 3, 1120, 3):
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
    model.update(keys["model"])
    fit_split(model, keys["world_size"], backend["multiNodesInferEnabled"])


def fit_caps(deployment: dict[str, Any], schedule: dict[str, Any], caps: dict[str, int]) -> None:
    """Lets a request use the whole context. A cap that the user has changed stays, as far as MindIE takes it."""
    for section, key in ((deployment, "maxInputTokenLen"), (schedule, "maxIterTimes")):
        is_stock = section.get(key, STOCK_CAPS[key]) == STOCK_CAPS[key]
        section[key] = caps[key] if is_stock else min(section[key], caps[key])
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
PYTHON
)
export MIES_CONFIG_JSON_PATH
cd -- "${service:-.}"

# Not exec: the daemon exits if it cannot make a process group, and the first process of a session or container cannot.
"$launcher" "${arguments[@]}" &
daemon=$!
trap 'interrupted=1; kill -TERM "$daemon" 2>/dev/null || :' TERM INT HUP
interrupted=1
while [ -n "$interrupted" ]; do
    interrupted='' status=0
    wait "$daemon" || status=$?
done
exit "$status"
