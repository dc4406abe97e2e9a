"""The user's own variables: those that HCCL would refuse, and a web proxy."""

import urllib.request

import pytest

from plugins.module_utils.errors import AscendError
from plugins.plugin_utils.launch.environment import read_env
from tests.support.launches import launch

PCIE, ROCE = "HCCL_INTRA_PCIE_ENABLE", "HCCL_INTRA_ROCE_ENABLE"
PROXY = "http://proxy.invalid:3128"


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({PCIE: 1, ROCE: "1"}, "both PCIe and RoCE"),
        ({PCIE: 0}, f"only {PCIE}"),
        ({ROCE: 0}, f"only {ROCE}"),
        ({ROCE: True}, "from 0 to 1"),
        ({"HCCL_CONNECT_TIMEOUT": 119}, "from 120 to 7200"),
        ({"HCCL_CONNECT_TIMEOUT": 7201}, "from 120 to 7200"),
        ({"HCCL_BUFFSIZE": "400M"}, "whole number"),
        ({"HCCL_BUFFSIZE": 0}, "whole number"),
        *(({"HCCL_NPU_SOCKET_PORT_RANGE": text}, "auto") for text in ("2-1", "0-5", "1-70000", "5-9,9", "5,", "AUTO")),
    ],
)
def test_what_hccl_would_refuse_is_refused(env, message):
    with pytest.raises(AscendError, match=message):
        read_env(env)


@pytest.mark.parametrize(
    "env",
    [
        {PCIE: "1"},
        {ROCE: "1"},
        {PCIE: "0", ROCE: "0"},
        {PCIE: "0", ROCE: "1", "HCCL_CONNECT_TIMEOUT": "7200", "HCCL_BUFFSIZE": "1"},
        {"HCCL_HOST_SOCKET_PORT_RANGE": "auto", "HCCL_NPU_SOCKET_PORT_RANGE": "61000 - 61050, 60000"},
    ],
)
def test_what_hccl_takes_is_kept(env):
    assert read_env(env) == env


@pytest.mark.parametrize(
    ("keys", "shell"),
    [
        ({"env": {"http_proxy": PROXY, "NO_PROXY": "mine.invalid"}}, {}),
        ({"setup": f"export HTTPS_PROXY={PROXY}", "env": {"no_proxy": "mine.invalid"}}, {}),
        ({}, {"ALL_PROXY": PROXY, "no_proxy": "a.invalid, mine.invalid"}),
    ],
)
def test_a_web_proxy_is_not_used_between_the_jobs_servers(cluster, keys, shell):
    made = cluster({"hardware": "a2", "count": 3}, ascend_jobs={"default": {"command": "train.py", **keys}})
    made.write()
    env = launch(made, name="node2", **shell)[1]
    hosts = ["10.0.0.11", "10.0.0.12", "10.0.0.13:8000", "localhost", "127.0.0.1", "mine.invalid", "10.0.0.14"]
    bypassed = [urllib.request.proxy_bypass_environment(host, {"no": env["no_proxy"]}) for host in hosts]
    assert (bypassed, env["NO_PROXY"]) == ([True] * 6 + [False], env["no_proxy"])


def test_no_proxy_is_left_alone_without_a_proxy_and_where_it_covers_everything(cluster):
    made = cluster({"hardware": "a2"}, ascend_command="train.py")
    made.write()
    assert "no_proxy" not in launch(made)[1]
    assert launch(made, http_proxy=PROXY, no_proxy="*")[1]["no_proxy"] == "*"
