"""Our tables, loaded by other people's readers. They live in their own environment: run `make test-peers`."""

import json
import os
import subprocess

import pytest

MSPRECHECKER = """
import json, sys
from msprechecker.utils.ascend import Framework, parse_rank_table
hosts = parse_rank_table(sys.argv[1], Framework.MINDIE).host_to_devices
print(json.dumps([[str(h), d.device_id, str(d.device_ip), d.rank_id] for h, devices in hosts.items() for d in devices]))
"""
MOTOR = """
import json, sys
from motor.common.resources.http_msg_spec import Ranktable
servers = Ranktable.model_validate_json(open(sys.argv[1]).read()).server_list
print(json.dumps([[s.container_ip, int(d.device_id), d.device_ip, int(d.rank_id)] for s in servers for d in s.device]))
"""


@pytest.mark.parametrize("reader", [MSPRECHECKER, MOTOR], ids=["msprechecker", "mindie-motor"])
@pytest.mark.parametrize(
    ("server", "framework", "last"),
    [
        ({"hardware": "a2"}, "mindie", ["10.0.0.12", 7, "10.20.2.8", 15]),
        ({"hardware": "a2", "npu_network": "ipv6"}, "torch", ["10.0.0.12", 7, "fd20::2:8", 15]),
        ({"hardware": "a3", "super_pod": 0}, "mindie", ["10.0.0.12", 15, "10.20.2.16", 31]),
        ({"hardware": "a3", "super_pod": 0, "npu_network": "none"}, "torch", ["10.0.0.12", 15, "192.1.3.184", 31]),
    ],
)
def test_an_outside_reader_sees_every_rank(cluster, reader, server, framework, last):
    made = cluster(server, server, ascend_framework=framework)
    assert made.bringup(playbook="rank_table").status == 0
    python = os.path.abspath(os.environ["NPUOPS_PEER_PYTHON"])
    done = subprocess.run([python, "-c", reader, made.file()], cwd=made.directory, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    ranks = json.loads(done.stdout.splitlines()[-1])
    assert ([rank[3] for rank in ranks], ranks[-1]) == (list(range(last[3] + 1)), last)
