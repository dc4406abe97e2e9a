#!/usr/bin/env bash
# Written by npuops.ascend for the job unbound; edits are overwritten.
# Starts mindie on this server.

set -eo pipefail
# shellcheck source=/dev/null
. "$(dirname -- "$(readlink -f -- "$0")")/env.sh"

IFS=, read -r -a visible <<<"$ASCEND_RT_VISIBLE_DEVICES"
if [ "${#visible[@]}" != "$NPUS_PER_NODE" ]; then
    echo "Only ${#visible[@]} of the job's $NPUS_PER_NODE NPUs are here. Start the container with docker.sh." >&2
    exit 1
fi

# shellcheck disable=SC1003,SC1110,SC1111,SC1112,SC2016,SC2088,SC2089,SC2090
keys='{"server": {}, "ports": {"port": 1043, "managementPort": 1044, "metricsPort": 1045}, "backend": {"npuDeviceIds": [[0, 1]], "multiNodesInferEnabled": false}, "deployment": {}, "model": {"worldSize": 2}}'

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
