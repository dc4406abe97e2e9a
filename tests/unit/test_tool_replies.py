"""The replies that the tests recall are those that the simulated tools would give."""

import re

import pytest

from plugins.module_utils import host
from plugins.module_utils.processes import run_command
from simulator.health import change_readings
from tests.support import tool_replies

HCCN_TOOL = "/usr/local/Ascend/driver/tools/hccn_tool"
POD = {"hardware": "a3", "super_pod": 0, "visible": [0, 1]}
QUERIES = [
    f"{HCCN_TOOL} -i 0 -ip -g",
    f"{HCCN_TOOL} -i 0 -optical -g",
    f"{HCCN_TOOL} -i 0 -ping -g address 10.20.2.1",
    f"{HCCN_TOOL} -i 0 -hccs_ping -g address 192.1.2.199",
    "/usr/local/bin/npu-smi info -t health -i 0 -c 0",
    "/usr/local/bin/npu-smi info -t ecc -i 0 -c 0",
]


def test_the_tools_read_no_file_that_the_cache_does_not_know():
    """Before you add one here, add it to `_inputs`."""
    scripts = "".join(
        (tool_replies.TOOLS / f"{name}.sh").read_text() for name in ("prelude", "hccn_tool", "npu-smi", "ip")
    )
    known = "addresses calls.log chips delay faults hung.pids lacks name npus one_call readings replies".split()
    assert sorted(set(re.findall(r'\$state"?/([\w.]+)', scripts))) == known
    assert set(re.findall(r"\$root/([\w./]+)", scripts)) == {"etc/hccn.conf", "usr/local/simulator"}


@pytest.mark.parametrize(
    ("own", "peer"),
    [({}, {}), ({}, {"links_down": [0]}), ({}, {"pod_fabric": "other"}), ({"health": {0: "Alarm"}}, {})],
    ids=str,
)
def test_a_recalled_reply_follows_the_state_and_is_logged(cluster, monkeypatch, own, peer):
    made = cluster({**POD, **own}, {**POD, **peer})

    def replies():
        return [made.host().run(query.split()) for query in QUERIES]

    def compare():
        recalled = [replies(), replies()]
        with monkeypatch.context() as patch:
            patch.setattr(host, "run_command", run_command)
            assert recalled == [replies()] * 2
        return recalled[0]

    before = compare()
    assert made.calls() == made.calls()[: len(QUERIES)] * 3
    assert ["3 received" in reply.text for reply in before[2:4]] == ["links_down" not in peer, "pod_fabric" not in peer]
    change_readings(made.root(), 0, temperature=80, ecc_double=2)
    made.host().run(f"{HCCN_TOOL} -i 0 -ip -s address 10.20.1.99 netmask 255.248.0.0".split())
    assert [old != new for old, new in zip(before, compare())] == [True, True, False, False, False, True]
