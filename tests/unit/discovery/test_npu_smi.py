"""The parsers of npu-smi, on output that we wrote in each layout. test_captures.py has the real output."""

from dataclasses import astuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils import npu_smi
from plugins.module_utils.chips import generation_of
from plugins.module_utils.errors import UnreadableError
from plugins.module_utils.facts import Process
from plugins.module_utils.host import Reply
from simulator.description import read_cluster
from simulator.npu_smi import replies

INFO_310 = """\
+------------------------------------------------------------------------------+
| npu-smi 20.2.0                       Version: 20.2.0                         |
+-------------------+-----------------+----------------------------------------+
| NPU     Name      | Health          | Power(W)          Temp(C)              |
| Chip    Device    | Bus-Id          | AICore(%)         Memory-Usage(MB)     |
+===================+=================+========================================+
| 94      310       | OK              | 12.8              41                   |
| 0       4         | 0000:6A:00.0    | 0                 1200 / 8192          |
+-------------------+-----------------+----------------------------------------+
| 94      310       | Warning         | 12.8              43                   |
| 1       5         | 0000:6B:00.0    | 7                 1300 / 8192          |
+===================+=================+========================================+
"""
INFO_310B = """\
+--------------------------------------------------------------------------------------------------------+
| npu-smi 23.0.0                                   Version: 23.0.0                                       |
+-------------------------------+-----------------+------------------------------------------------------+
| NPU     Name                  | Health          | Power(W)     Temp(C)           Hugepages-Usage(page) |
| Chip    Device                | Bus-Id          | AICore(%)    Memory-Usage(MB)                        |
+===============================+=================+======================================================+
| 0       310B4                 | Alarm           | 0.0          39                15    / 15            |
| 0       0                     | NA              | 0            900  / 7545                             |
+===============================+=================+======================================================+
"""
INFO_DUO = """\
+--------------------------------------------------------------------------------------------------------+
| npu-smi 24.1.0.1                                 Version: 24.1.0.1                                     |
+-------------------------------+-----------------+------------------------------------------------------+
| NPU     Name                  | Health          | Power(W)     Temp(C)           Hugepages-Usage(page) |
| Chip    Device                | Bus-Id          | AICore(%)    Memory-Usage(MB)                        |
+===============================+=================+======================================================+
| 2816    310P3                 | OK              | NA           44                0     / 0             |
| 0       0                     | 0000:0B:00.0    | 0            1500 / 44280                            |
+-------------------------------+-----------------+------------------------------------------------------+
| 2816    310P3                 | OK              | NA           45                0     / 0             |
| 1       1                     | 0000:0B:00.0    | 0            1100 / 43693                            |
+===============================+=================+======================================================+
+-------------------------------+-----------------+------------------------------------------------------+
| NPU     Chip                  | Process id      | Process name             | Process memory(MB)        |
+===============================+=================+======================================================+
| No running processes found in NPU 2816                                                                 |
+===============================+=================+======================================================+
"""
INFO_A2 = """\
DrvMngGetConsoleLogLevel failed. (g_conLogLevel=3)
+------------------------------------------------------------------------------------------------+
| npu-smi 24.1.rc3                 Version: 24.1.rc3                                             |
+---------------------------+---------------+----------------------------------------------------+
| NPU   Name                | Health        | Power(W)    Temp(C)           Hugepages-Usage(page)|
| Chip                      | Bus-Id        | AICore(%)   Memory-Usage(MB)  HBM-Usage(MB)        |
+===========================+===============+====================================================+
| 2     910B3               | OK            | 90.0        35                0    / 0             |
| 0                         | 0000:C2:00.0  | 0           0    / 0          3000 / 65536         |
+===========================+===============+====================================================+
| 5     910B3               | Critical      | 300.0       70                0    / 0             |
| 0                         | 0000:41:00.0  | 99          0    / 0          61000/ 65536         |
+===========================+===============+====================================================+
+---------------------------+---------------+----------------------------------------------------+
| NPU     Chip              | Process id    | Process name             | Process memory(MB)      |
+===========================+===============+====================================================+
| No running processes found in NPU 2                                                            |
+===========================+===============+====================================================+
| 5       0                 | 5001          | train                    | 57900                   |
| 5       0                 | 5002          |                          | 100                     |
+===========================+===============+====================================================+
"""
INFO_A3 = """\
+------------------------------------------------------------------------------------------------+
| npu-smi 25.2.0                   Version: 25.2.0                                               |
+---------------------------+---------------+----------------------------------------------------+
| NPU   Name                | Health        | Power(W)    Temp(C)           Hugepages-Usage(page)|
| Chip  Phy-ID              | Bus-Id        | AICore(%)   Memory-Usage(MB)  HBM-Usage(MB)        |
+===========================+===============+====================================================+
| 4     Ascend910           | OK            | 170.0       36                0    / 0             |
| 0     8                   | 0000:8D:00.0  | 0           0    / 0          3100 / 65536         |
+------------------------------------------------------------------------------------------------+
| 4     Ascend910           | OK            | -           37                0    / 0             |
| 1     9                   | 0000:8F:00.0  | 0           0    / 0          5000 / 65536         |
+===========================+===============+====================================================+
+---------------------------+---------------+----------------------------------------------------+
| NPU     Chip              | Process id    | Process name             | Process memory(MB)      |
+===========================+===============+====================================================+
| 4       1                 | 6001          | serve                    | 2000                    |
+===========================+===============+====================================================+
"""
INFO_950 = """\
+-------------------------------------------------------------------------------------------------+
| npu-smi 25.7.rc1.6                               Version: 25.7.rc1.6                            |
+--------+------------------+---------------+-----------------------------------------------------+
| NPU ID | Name             | Health        | Power(W)    Temp(C)           Hugepages-Usage(page) |
|        |                  | Bus-Id        | NPU Util(%) Memory-Usage(MB)  HBM-Usage(MB)         |
+========+==================+===============+=====================================================+
| 3      | Ascend950PR      | OK            | 200.0       50                0     / 0             |
|        |                  | NA            | 0           0    / 0          100000/ 131072        |
+========+==================+===============+=====================================================+
+---------------------------+---------------+-----------------------------------------------------+
| NPU ID                    | Process id    | Process name             | Process memory(MB)       |
+===========================+===============+=====================================================+
| 3                         | 7001          | serve                    | 96000                   |
+===========================+===============+=====================================================+
"""
CLASSIC_MAP = ("NPU ID", "Chip ID", "Chip Logic ID", "Chip Name")
A3_MAP = ("NPU ID", "Chip ID", "Chip Logic ID", "Chip Phy-ID", "Chip Name")
MAP_950 = ("NPU ID", "Slot ID", "Chip ID", "Chip Phy-ID", "Chip Name")
PARSERS = {
    "info": npu_smi.parse_overview,
    "info -m": npu_smi.parse_map,
    "info -t topo": npu_smi.parse_topology,
    "info -t phyid-remap -p 0": npu_smi.parse_remap,
    "info -t spod-info -i 0 -c 0": npu_smi.parse_pod_place,
}


def simulated(**entry):
    return replies(read_cluster({"servers": [entry]}).servers[0])


BUSY = {"processes": {0: [{"pid": 7, "name": "python", "memory_mb": 9}]}}
OUTPUTS = []
for hardware in ("310b", "a2", "a3", "950"):
    answers = simulated(hardware=hardware, visible=[0, 1], **BUSY)
    OUTPUTS += [(answers[call][1], parse) for call, parse in PARSERS.items()]


def chip_map(*rows):
    return "\n".join("\t" + "".join(f"{cell:<31}" for cell in row) for row in rows)


def key_values(values, separator=" : "):
    return "\n".join(f"\t{key:<30}{separator}{value}" for key, value in values.items())


# Each chip is its card, chip, Device or Phy-ID column, name, health, bus, and used and total memory.
@pytest.mark.parametrize(
    ("text", "chips"),
    [
        (
            INFO_310,
            [
                (94, 0, 4, "310", "OK", "0000:6a:00.0", 1200, 8192),
                (94, 1, 5, "310", "Warning", "0000:6b:00.0", 1300, 8192),
            ],
        ),
        (INFO_310B, [(0, 0, 0, "310B4", "Alarm", None, 900, 7545)]),
        (
            INFO_DUO,
            [
                (2816, 0, 0, "310P3", "OK", "0000:0b:00.0", 1500, 44280),
                (2816, 1, 1, "310P3", "OK", "0000:0b:00.0", 1100, 43693),
            ],
        ),
        (
            INFO_A2,
            [
                (2, 0, None, "910B3", "OK", "0000:c2:00.0", 3000, 65536),
                (5, 0, None, "910B3", "Critical", "0000:41:00.0", 61000, 65536),
            ],
        ),
        (
            INFO_A3,
            [
                (4, 0, 8, "Ascend910", "OK", "0000:8d:00.0", 3100, 65536),
                (4, 1, 9, "Ascend910", "OK", "0000:8f:00.0", 5000, 65536),
            ],
        ),
        (INFO_950, [(3, 0, None, "Ascend950PR", "OK", None, 100000, 131072)]),
    ],
    ids=["310", "310b", "duo", "a2", "a3", "950"],
)
def test_each_layout_of_info_gives_its_chips(text, chips):
    assert [astuple(chip) for chip in npu_smi.parse_overview(text).chips] == chips


@pytest.mark.parametrize(
    ("text", "processes"),
    [
        (INFO_310B, None),
        (INFO_DUO, {}),
        (INFO_A2, {(5, 0): (Process(5001, "train", 57900), Process(5002, None, 100))}),
        (INFO_A3, {(4, 1): (Process(6001, "serve", 2000),)}),
        (INFO_950, {(3, 0): (Process(7001, "serve", 96000),)}),
    ],
    ids=["no table", "idle", "a2", "a3", "950"],
)
def test_each_layout_of_info_gives_its_processes(text, processes):
    assert npu_smi.parse_overview(text).processes == processes


# Each chip is its card, chip, logic and physical id.
@pytest.mark.parametrize(
    ("rows", "generation", "dead_cards", "chips"),
    [
        ([CLASSIC_MAP, (94, 0, 0, "MiniD"), (94, 1, "-", "Mcu")], "310", 0, [(94, 0, 0, None)]),
        ([CLASSIC_MAP, (0, 0, 0, "Ascend 310B4")], "310b", 0, [(0, 0, 0, None)]),
        (
            [CLASSIC_MAP, (2816, 0, 0, "Ascend 310P3"), (2816, 1, 1, "Ascend 310P3"), (2816, 2, "-", "Mcu")],
            "310p",
            0,
            [(2816, 0, 0, None), (2816, 1, 1, None)],
        ),
        ([CLASSIC_MAP, (0, 0, 0, "Ascend 910ProB")], "910a", 0, [(0, 0, 0, None)]),
        ([CLASSIC_MAP, (0, 0, 0, "Ascend 910B")], "910a", 0, [(0, 0, 0, None)]),
        ([CLASSIC_MAP, (5, 0, 0, "Ascend 910B2C"), (5, 1, "-", "Mcu")], "a2", 0, [(5, 0, 0, None)]),
        (
            [A3_MAP, (-1, 0, "-", "-", "Mcu"), (4, 0, 0, 8, "Ascend910"), (4, 1, 1, 9, "Ascend910")],
            "a3",
            1,
            [(4, 0, 0, 8), (4, 1, 1, 9)],
        ),
        ([MAP_950, (3, 4, 0, 7, "Ascend950PR")], "950", 0, [(3, 0, 3, 7)]),
    ],
)
def test_each_layout_of_the_map_keeps_the_four_ids_apart(rows, generation, dead_cards, chips):
    parsed = npu_smi.parse_map(chip_map(*rows))
    assert [astuple(chip)[:4] for chip in parsed.chips] == chips
    assert (generation_of(parsed.chips[0]), parsed.dead_cards) == (generation, dead_cards)


def test_a_matrix_of_cards_leaves_out_the_cpu_column():
    text = (
        "\t   NPU2       NPU10      CPU Affinity\n"
        "NPU2       X          PIX        0-23\n"
        "NPU10      PIX        X          48-71\n"
        "\nLegend:\n\n  X    = Self\n"
    )
    links = {(2, 2): "X", (2, 10): "PIX", (10, 2): "PIX", (10, 10): "X"}
    assert npu_smi.parse_topology(text) == npu_smi.Topology(False, links)


def test_an_a3_matrix_is_by_physical_id():
    text = "\t   Phy-ID8    Phy-ID9\nPhy-ID8    X          SIO\nPhy-ID9    SIO        X\n"
    links = {(8, 8): "X", (8, 9): "SIO", (9, 8): "SIO", (9, 9): "X"}
    assert npu_smi.parse_topology(text) == npu_smi.Topology(True, links)


def test_nics_in_the_matrix_are_left_out():
    text = "\t   NPU0       NIC0       CPU Affinity\nNPU0       X          SYS        0-63\nNIC0       SYS        X\n"
    assert npu_smi.parse_topology(text).links == {(0, 0): "X"}


def test_remap_gives_card_and_chip():
    text = key_values({"Chip Physical ID": 9, "Chip Logic ID": 3, "NPU ID": 4, "Chip ID": 1}, ":")
    assert npu_smi.parse_remap(text) == (4, 1)


@pytest.mark.parametrize(("server_index", "place"), [(47, npu_smi.PodPlace(6, 197132288)), (48, None)])
def test_the_server_index_tells_whether_a_server_is_in_a_super_pod(server_index, place):
    text = key_values({"SDID": 197132288, "Super Pod Size": 384, "Super Pod ID": 6, "Server Index": server_index})
    assert npu_smi.parse_pod_place(text) == place


@pytest.mark.parametrize(
    ("text", "status", "cause", "fix"),
    [
        ("dcmi model initialized failed, because the device is used. ret is -8020", 172, "failed", "container"),
        ("dcmi module initialize failed. ret is -8005", 187, "failed", "become"),
        ("Invalid card id.\nError parameter of -i", 215, "failed", "Run that command"),
        ("This device does not support querying topo.", 0, "unsupported", ""),
        ("This command cannot be executed on a VM.", 214, "unsupported", ""),
        ("There is no NPU card on this server.", 0, "not_set", "driver"),
    ],
)
def test_an_error_gives_its_cause_and_fix(text, status, cause, fix):
    with pytest.raises(UnreadableError) as raised:
        npu_smi.interpret(Reply("npu-smi", status, text), npu_smi.parse_map)
    assert (type(raised.value), raised.value.cause) == (UnreadableError, cause)
    assert fix in raised.value.fix


@given(st.sampled_from(OUTPUTS), st.data())
def test_damaged_output_gives_a_value_or_a_reason(output, data):
    text, parse = output
    for _cut in range(data.draw(st.integers(1, 4))):
        start = data.draw(st.integers(0, len(text)))
        noise = data.draw(st.text("|\n -/0179²NPU:", max_size=5))
        text = text[:start] + noise + text[start + data.draw(st.integers(0, 400)) :]
    try:
        parsed = npu_smi.interpret(Reply("npu-smi info", 0, text), parse)
    except UnreadableError as error:
        assert "npu-smi info" in error.reason
    else:
        assert parsed is not None or parse is npu_smi.parse_pod_place


@given(st.text("ab|/ 1", min_size=1, max_size=15).filter(str.strip), st.integers(1, 4_000_000), st.integers(0, 60000))
def test_any_process_name_comes_back(name, pid, memory):
    text = simulated(hardware="a3", processes={3: [{"pid": pid, "name": name, "memory_mb": memory}]})["info"][1]
    (process,) = npu_smi.parse_overview(text).processes[1, 1]
    assert (process.pid, process.name, process.memory_mb) == (pid, name.strip(), memory)


def test_pid_in_a_container_is_kept_apart():
    chips = simulated(hardware="310b")["info"][1]
    table = (
        "\n| NPU  Chip | Process id | Process name | Process memory(MB) | Process id in container |"
        "\n| 0    0    | 9001       | python       | 120                | 17                      |"
        "\n| 0    0    | 9002       | python       | 130                | NA                      |"
    )
    processes = npu_smi.parse_overview(chips + table).processes[0, 0]
    assert [(one.pid, one.memory_mb, one.container_pid) for one in processes] == [(9001, 120, 17), (9002, 130, None)]
