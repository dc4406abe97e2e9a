"""The simulator against real captures."""

import re
import subprocess

import pytest

from simulator.cluster import build_embedded
from simulator.description import SimulatorError, read_cluster
from tests.support.data import REPOSITORY, capture

TOOLS = {"npu-smi": "usr/local/bin/npu-smi", "hccn_tool": "usr/local/Ascend/driver/tools/hccn_tool"}


def ask(made, command, name="node1"):
    tool, *arguments = command.split()
    done = subprocess.run([made.root(name) / TOOLS[tool], *arguments], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def shape(text):
    """Each line's words and bars, with every number made 0."""
    text = re.sub(r"npu-smi \S+ +Version: \S+|[0-9A-F]{4}:[0-9A-F:.]+|[0-9][0-9.]*", "0", text.partition("Legend")[0])
    return [line.replace("/", " / ").split() for line in text.splitlines() if line.strip()]


def process(memory_mb=7746):
    return {"pid": 1, "name": "python", "memory_mb": memory_mb}


@pytest.mark.parametrize(
    ("entry", "command", "name"),
    [
        ({"hardware": "a3", "visible": [0, 1, 2, 3], "processes": {3: [process()]}}, "info", "info__a3-2x2__1"),
        ({"hardware": "duo"}, "info", "info__300i-duo__1"),
        ({"hardware": "a2", "visible": [0]}, "info -m", "info-m__a2-910b3__1"),
        ({"hardware": "910a"}, "info -m", "info-m__910a__3"),
        ({"hardware": "310"}, "info -m", "info-m__310__2"),
        ({"hardware": "duo", "visible": [0, 1, 2, 3]}, "info -m", "info-m__300i-duo__1"),
        ({"hardware": "950", "visible": [0, 1]}, "info -m", "info-m__950pr__1"),
        ({"hardware": "a2"}, "info -t topo", "topo__a2-8card__1"),
        ({"hardware": "a2_16"}, "info -t topo", "topo__a2-box16__1"),
        ({"hardware": "a3", "visible": list(range(8))}, "info -t topo", "topo__a3-4x2__1"),
        ({"hardware": "950"}, "info -t topo", "topo__950-atlas350__3"),
        ({"hardware": "310"}, "info -t topo", "error-topo-unsupported__unknown__1"),
        ({"hardware": "a3"}, "info -t phyid-remap -p 6", "phyid-remap__a3__1"),
        ({"hardware": "950"}, "info -t phyid-remap -p 0", "phyid-remap__950-atlas350__1"),
        ({"hardware": "a3", "super_pod": 0}, "info -t spod-info -i 0 -c 0", "spod-info__a3__1"),
    ],
)
def test_npu_smi_prints_what_the_real_one_does(cluster, entry, command, name):
    status, text = ask(cluster(entry), f"npu-smi {command}")
    assert (status, shape(text)) == (0, shape(capture(f"npu-smi/{name}")))


def test_a_dead_card_shows_as_in_the_capture(cluster):
    text = ask(cluster({"hardware": "a3", "dead_cards": [7]}), "npu-smi info -m")[1]
    assert text.splitlines()[:7] == capture("npu-smi/info-m__a3-dead-card__1").splitlines()


def test_a_wrong_card_gets_the_real_error(cluster):
    answer = ask(cluster({"hardware": "a3"}), "npu-smi info -t spod-info -i 9 -c 0")
    assert answer == (215, capture("npu-smi/error-invalid-card__910a__1"))


@pytest.mark.parametrize(
    ("command", "status", "name"),
    [
        ("-i 0 -ip -g", 0, "ip-g__a2-8card__1"),
        ("-i 1 -ip -g", 13, "ip-g-not-configured__unknown__1"),
        ("-i 0 -vnic -g", 0, "vnic-g__a3__1"),
        ("-i 0 -link -g", 0, "link-g__a2-910b3__1"),
        ("-i 0 -ping -g address 10.20.1.3", 0, "ping-ok__a2-8card__1"),
    ],
)
def test_hccn_tool_prints_what_the_real_one_does(cluster, command, status, name):
    answer = ask(cluster({"hardware": "a3", "addresses": {1: None}}), f"hccn_tool {command}")
    assert (answer[0], shape(answer[1])) == (status, shape(capture(f"hccn_tool/{name}")))


def test_a_lost_ping_ends_as_in_the_capture(cluster):
    expected = capture("hccn_tool/ping-total-loss__a3__1")
    assert ask(cluster({"hardware": "a2"}), "hccn_tool -i 0 -ping -g address 10.20.9.1")[1].endswith(expected)


@pytest.mark.parametrize("lines", [1, 6, 7, 20])
def test_a_declared_reply_comes_back_whole(cluster, lines):
    text = "\n".join(f"\t line \\n {number} %s " for number in range(lines))
    made = cluster({"hardware": "310b", "replies": [{"call": "npu-smi", "text": text, "status": 3}]})
    assert ask(made, "npu-smi info") == (3, text + "\n")


def test_hccn_tool_keeps_state_and_pings_follow_the_fabric(cluster):
    made = cluster({"hardware": "a2", "links_down": [1]}, {"hardware": "a2", "npu_network": "none"})
    ping = "-ping -g address 10.20.9.1"
    assert ask(made, f"hccn_tool -i 0 {ping}")[1].endswith("3 packets transmitted, 0 received, 100.00% packet loss\n")
    assert ask(made, "hccn_tool -i 4 -ip -s address 10.20.9.1 netmask 255.0.0.0", "node2")[0] == 0
    assert (made.root("node2") / "etc/hccn.conf").read_text() == "address_4=10.20.9.1\nnetmask_4=255.0.0.0\n"
    assert [ask(made, f"hccn_tool -i {npu} {ping}")[0] for npu in (0, 1)] == [0, 1]


def test_the_simulator_and_the_plugins_do_not_know_each_other():
    assert not [path for path in (REPOSITORY / "simulator").rglob("*.py") if "plugins" in path.read_text()]
    assert not [path for path in (REPOSITORY / "plugins").rglob("*.py") if "simulator" in path.read_text().lower()]


def test_a_directory_with_other_files_is_not_replaced(tmp_path):
    (tmp_path / "thesis").touch()
    with pytest.raises(SimulatorError, match="holds other files"):
        build_embedded(read_cluster({"servers": []}), tmp_path)


def test_an_unknown_key_is_named():
    with pytest.raises(SimulatorError, match="'dead_card' is unknown"):
        read_cluster({"servers": [{"hardware": "a2", "dead_card": 1}]})
