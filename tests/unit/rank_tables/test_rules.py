"""Any input gives findings, and the frameworks' rules. HCCL's own rules are in test_hccl_rules.py."""

import copy
import json
from random import Random

import pytest

from plugins.filter.rank_tables import rank_table_findings
from plugins.plugin_utils.rank_table.framework_rules import TableFile, check_file
from tests.support.tables import found, make_group_list, make_rank_list, make_table, pointers, put

VALID = {
    "1.0": make_table,
    "1.2": lambda: make_table(pods="ab"),
    "2.0": make_rank_list,
    "cloud": lambda: make_group_list(lab=False),
    "lab": lambda: make_group_list(lab=True),
}
ODD_VALUES = [
    *(None, True, False, 0, -1, 64, 2**32, 10**400, 1.0, 1.5, float("nan"), float("inf")),
    *("", " ", "0", "1", "-1", "64", "9" * 5000, "²", "a,b", "\0", "\ud800", "10.0.0.1", "::1%"),
    *([], [None], ["0", 1], [[]], [{}], {}, {"": None}, {"a": {"b": [1]}}),
]


@pytest.mark.parametrize("form", VALID)
def test_a_valid_table_has_no_finding(form):
    assert rank_table_findings(VALID[form]()) == []
    assert rank_table_findings(json.dumps(VALID[form]())) == []


@pytest.mark.parametrize("form", VALID)
def test_any_value_at_any_place_gives_findings_not_an_exception(form):
    random = Random(0)
    for _case in range(120):
        table = VALID[form]()
        places = random.sample(pointers(table), random.randint(1, 3))
        # The deepest first, while the path to it still exists.
        for pointer in sorted(places, key=len, reverse=True):
            put(table, pointer, copy.deepcopy(random.choice(ODD_VALUES)))
        options = {
            "generation": random.choice([None, "310p", "910a", "a2", "a3", "950"]),
            "framework": random.choice([None, "mindie", "mindspore"]),
            "operator_retry": random.choice([False, True]),
        }
        for finding in rank_table_findings(table, **options):
            assert finding["message"] and finding["fix"] and len(finding["message"]) < 500


@pytest.mark.parametrize("form", VALID)
@pytest.mark.parametrize("value", [None, True, 1.5, [[]], {"a": {}}])
def test_a_wrong_type_is_an_error_wherever_hccl_reads(form, value):
    for pointer in pointers(VALID[form]()):
        if not pointer.endswith("container_ip"):
            assert ("error",) in found(put(VALID[form](), pointer, value), "severity"), pointer


@pytest.mark.parametrize("value", [None, 3, [], "", "hccl.json", b"\xff\x00", object(), {1: 2}])
def test_a_value_that_is_not_a_table_is_an_error(value):
    assert ("error",) in found(value, "severity")


def test_all_findings_come_at_once_with_place_line_and_code():
    table = make_table()
    put(table, "/status", "Completed")
    put(table, "/server_list/0/device/1/rank_id", 1)
    put(table, "/server_list/1/device/0/device_ip", "10.1.1.1")
    text = json.dumps(table, indent=2)
    assert sorted(found(text, "rule", "path", "line", "code", "host", "device")) == [
        ("duplicate-address", "/server_list/1/device/0/device_ip", 28, "EI0014", "10.0.0.2", 0),
        ("not-completed", "/status", 2, None, None, None),
        ("number-for-string", "/server_list/0/device/1/rank_id", 18, "EI0017", "10.0.0.1", 1),
    ]


@pytest.mark.parametrize(
    ("table", "rule"),
    [
        (make_table(61, 1), "mindie-servers"),
        (make_table(1, 8), "mindie-servers"),
        (make_table(33, 16), "mindie-ranks"),
        (put(make_table(), "/server_list/1/device/1", ...), "mindie-uneven"),
        (put(make_table(), "/server_list/1/container_ip", ...), "mindie-key"),
        (put(make_table(), "/server_count", ...), "mindie-key"),
        (make_group_list(lab=False), "mindie-key"),
        (put(make_table(), "/server_list/1/container_ip", "10.0.0.1"), "mindie-container-ip"),
        (put(make_table(), "/server_list/1/container_ip", "容器的IP"), "mindie-container-ip"),
        (put(make_table(), "/server_list/1/server_id", "node2"), "mindie-server-id"),
        (put(make_table(), "/server_list", make_table()["server_list"][::-1]), "mindie-master"),
    ],
)
def test_mindies_rules_apply_only_to_mindie(table, rule):
    assert found(table, "rule", generation="a2") == []
    assert found(table, "severity", "rule", generation="A2", framework="MindIE") == [("error", rule)]


def test_mindie_takes_its_largest_table():
    assert (
        found(make_table(32, 16), "rule", framework="mindie")
        == found(make_table(60, 8), "rule", framework="mindie")
        == []
    )


def test_mindspore_needs_pod_ip():
    assert found(make_table(), "severity", "rule", framework="mindspore") == [("warning", "mindspore-pod-ip")] * 2


def test_mindspore_needs_the_devices_in_numeric_order():
    table = put(make_table(1), "/server_list/0/pod_ip", "10.0.0.1")
    table["server_list"][0]["device"].reverse()
    assert found(table, "rule") == []
    assert found(table, "severity", "rule", framework="mindspore") == [("warning", "mindspore-order")]


@pytest.mark.parametrize("options", [{"generation": "910b"}, {"framework": 3}, {"facts": "x"}, {"intra_roce": "maybe"}])
def test_a_bad_option_is_a_finding(options):
    assert found(make_table(), "severity", "rule", **options) == [("error", "bad-option")]


@pytest.mark.parametrize(
    ("file", "framework", "expected"),
    [
        (TableFile("/t.json", False, 9, 0o640, 5, 5), "mindie", []),
        (TableFile("/t.json", True, 9, 0o640, 5, None), "torch", [("error", "symlink")]),
        (TableFile("/t.json", False, 9, 0o644, 5, None), "torch", []),
        (TableFile("/t.json", False, 9, 0o644, 0, 5), "mindie", [("error", "file-mode"), ("error", "file-owner")]),
        (TableFile("/my tables/t.json", False, 9, 0o600, 5, None), "mindie", [("warning", "mindie-path")]),
        (TableFile("/t.json", False, 11 << 20, 0o600, 5, None), "mindie", [("error", "too-large")]),
    ],
)
def test_file_rules_follow_the_framework(file, framework, expected):
    assert [(finding.severity, finding.rule) for finding in check_file(file, framework)] == expected
