"""A case for each of HCCL's rules. The verdicts and error codes are those of HCCL's source and its guide."""

import pytest

from tests.support.tables import found, make_group_list, make_rank_list, make_table, put

FIRST = "/server_list/0/device/0"
SECOND = "/server_list/0/device/1"
LAST = "/server_list/1/device/1"
ADDRESS = "/rank_list/0/level_list/0/rank_addr_list/0"
HOST_IP_0 = "/server_list/0/host_ip"
HOST_IP_1 = "/server_list/1/host_ip"
OTHER_FORMATS = {
    "2.0": make_rank_list,
    "cloud": lambda: make_group_list(lab=False),
    "lab": lambda: make_group_list(lab=True),
}


def error(rule, code=None):
    return ("error", rule, code)


def warning(rule):
    return ("warning", rule, None)


def verdict(table, changes, **options):
    """The findings after the changes, which map JSON pointers to values."""
    for pointer, value in changes.items():
        put(table, pointer, value)
    return found(table, "severity", "rule", "code", **options)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"/version": ...}, [error("missing-key", "EI0017")]),
        ({"/version": "1.3"}, [error("bad-version", "EI0014")]),
        ({"/version": "1.1"}, [warning("unchecked-version")]),
        ({"/server_count": "3"}, [error("wrong-count", "EI0014")]),
        ({"/server_count": ...}, []),
        ({"/server_list/1/device": []}, [error("empty-list")]),
        ({"/server_list/1/server_id": "s" * 64}, []),
        ({"/server_list/1/server_id": "s" * 65}, [error("bad-length")]),
        ({"/server_list/1/server_id": "10.0.0.1"}, [error("duplicate-server", "EI0014")]),
        ({HOST_IP_0: ""}, [error("bad-address", "EI0014")]),
        ({HOST_IP_0: "127.0.0.1"}, [warning("loopback-address")]),
        ({HOST_IP_0: "10.0.0.9", HOST_IP_1: "10.0.0.9"}, [warning("duplicate-host-address")]),
        ({HOST_IP_0: "10.0.0.1", HOST_IP_1: "fd00::2"}, [error("mixed-ip-families", "EI0014")]),
        ({f"{LAST}/device_id": "16"}, [error("out-of-range")]),
        ({f"{LAST}/device_id": "0"}, [error("duplicate-device")]),
        ({f"{LAST}/rank_id": "-1"}, [error("not-a-number", "EI0014")]),
        ({f"{LAST}/rank_id": "4294967296"}, [error("not-a-number", "EI0014")]),
        ({f"{LAST}/rank_id": "3rd"}, [warning("misread-number")]),
        ({f"{FIRST}/rank_id": "0x10"}, [error("misread-number")]),
        ({f"{LAST}/rank_id": "2"}, [error("duplicate-rank", "EI0014")]),
        ({f"{LAST}/rank_id": "4"}, [error("rank-gap", "EI0014")]),
        ({f"{FIRST}/rank_id": "1", f"{SECOND}/rank_id": "0"}, [warning("rank-order")]),
        ({f"{SECOND}/rank_id": "2", "/server_list/1/device/0/rank_id": "1"}, [error("interleaved-ranks")] * 2),
        ({f"{LAST}/device_ip": "10.1.2.2/24"}, [error("bad-address", "EI0014")]),
        ({f"{LAST}/device_ip": "0.0.0.0"}, [error("bad-address", "EI0014")]),
        ({f"{LAST}/device_ip": "10.1.2.2%eth1"}, []),
        ({f"{LAST}/device_ip": "127.0.0.5"}, [warning("loopback-address")]),
        ({f"{LAST}/device_ip": "10.1.2.2,10.1.2.3"}, [error("address-count")]),
        ({f"{LAST}/device_ip": "fd00::4"}, [error("mixed-ip-families", "EI0001")]),
        ({f"{LAST}/device_port": "65536"}, [error("out-of-range")]),
        ({f"{LAST}/host_port": "1023"}, [warning("reserved-port")]),
        ({f"{FIRST}/host_port": "7000", f"{SECOND}/host_port": "7000"}, [warning("duplicate-host-port")]),
    ],
)
def test_version_1_0(changes, expected):
    assert verdict(make_table(), changes, generation="a2") == expected


def test_hccl_misses_one_address_in_two_spellings():
    changes = {f"{FIRST}/device_ip": "fd00::a", f"{SECOND}/device_ip": "fd00:0::A"}
    assert verdict(make_table(1), changes) == [error("duplicate-address")]


@pytest.mark.parametrize(
    ("table", "changes", "options", "expected"),
    [
        (make_table(1), {}, {"generation": "a2"}, []),
        (make_table(1), {}, {"generation": "a2", "intra_roce": True}, [error("missing-address", "EI0014")]),
        (make_table(), {}, {"generation": "a2"}, [error("missing-address", "EI0014")]),
        (make_table(), {HOST_IP_0: "10.0.0.1"}, {"generation": "a2"}, [error("missing-address", "EI0014")]),
        (make_table(), {HOST_IP_0: "10.0.0.1"}, {"generation": "910a"}, [warning("host-nic")]),
        (make_table(), {f"{FIRST}/device_ip": ""}, {"generation": "910a"}, [error("missing-address")]),
        (make_table(), {}, {"generation": "a3"}, [error("missing-address")]),
        (make_table(pods="aa"), {}, {}, []),
        (make_table(pods="aa"), {HOST_IP_0: "10.0.0.1", f"{FIRST}/device_ip": ""}, {}, [warning("host-nic")]),
        (make_table(1), {HOST_IP_0: "10.0.0.1"}, {"generation": "a2"}, [warning("host-nic")]),
        (make_table(pods="ab"), {}, {}, [error("missing-address")]),
    ],
)
def test_where_device_ip_may_be_left_out(table, changes, options, expected):
    assert verdict(put(table, f"{FIRST}/device_ip", ...), changes, **options) == expected


@pytest.mark.parametrize(
    ("generation", "expected"),
    [
        ("a2", []),
        ("310p", [error("uneven-servers", "EI0014")]),
        (None, [warning("uneven-servers")]),
    ],
)
def test_only_a2_and_a3_servers_may_differ_in_size(generation, expected):
    assert verdict(make_table(), {LAST: ...}, generation=generation) == expected


@pytest.mark.parametrize(("ids", "works"), [("01", True), ("0145", True), ("012", False), ("0124", False)])
def test_a_910a_takes_only_some_sets_of_npus(ids, works):
    changes = {f"/server_list/0/device/{index}/device_id": npu for index, npu in enumerate(ids)}
    expected = [] if works else [warning("910a-device-set")]
    assert verdict(make_table(1, len(ids)), changes, generation="910a") == expected


@pytest.mark.parametrize(("table", "generation"), [(make_table(), "950"), (make_rank_list(), "a3")])
def test_version_2_0_is_for_the_950_alone(table, generation):
    assert verdict(table, {}, generation=generation) == [error("bad-version", "EI0014")]


@pytest.mark.parametrize("name", ["/t/hccl.JSON", "/t/a.json.json", "/t.json.d/hccl.json"])
def test_the_first_json_of_a_path_must_be_its_end(name):
    assert verdict(make_table(), {}, file_name=name) == [error("file-name", "EI0004")]
    assert verdict(make_rank_list(), {}, file_name=name) == []


@pytest.mark.parametrize(("key", "owner"), [("server_group_list", "MindIE"), ("decode_device_list", "vllm-ascend")])
def test_another_programs_table_is_named_as_such(key, owner):
    ((rule, message),) = found({"version": "1.0", "status": "completed", key: []}, "rule", "message")
    assert rule == "other-dialect"
    assert owner in message


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"/version": "1.0"}, [warning("pod-data-ignored")]),
        ({"/super_pod_list": ...}, [warning("pod-data-ignored")]),
        ({"/super_pod_list": []}, [error("empty-list")]),
        ({"/super_pod_list/1/super_pod_id": ""}, [error("bad-length", "EI0014")]),
        ({"/super_pod_list/1/super_pod_id": "p" * 128}, [error("bad-length")]),
        ({"/super_pod_list/1/super_pod_id": "a"}, [error("duplicate-pod", "EI0014")]),
        (
            {"/super_pod_list/1/server_list/0/server_id": "10.0.0.9"},
            [error("unknown-pod-member", "EI0014"), error("server-in-no-pod")],
        ),
        (
            {"/super_pod_list/0/server_list": [{"server_id": "10.0.0.1"}, {"server_id": "10.0.0.2"}]},
            [error("server-in-two-pods")],
        ),
        ({f"{LAST}/super_device_id": ...}, [error("missing-sdid")]),
        ({f"{LAST}/super_device_id": "4294967295"}, [error("missing-sdid")]),
        ({f"{LAST}/super_device_id": "1"}, [warning("sdid-layout")]),
    ],
)
def test_version_1_2(changes, expected):
    assert verdict(make_table(pods="ab"), changes, generation="a3") == expected


def test_only_an_a3_reads_pods():
    assert verdict(make_table(pods="ab"), {}, generation="a2") == [warning("pod-data-ignored")]


@pytest.mark.parametrize(("pods", "expected"), [("aa", [error("duplicate-sdid")]), ("ab", [])])
def test_an_sdid_may_repeat_only_in_another_pod(pods, expected):
    # That of NPU 1 on the first server: server index 1, card 0, die 1, id 1.
    assert verdict(make_table(pods=pods), {f"{LAST}/super_device_id": "4259841"}) == expected


def test_a_pods_servers_must_be_adjacent_in_the_list_and_by_rank():
    assert found(make_table(3, 1, pods="aba"), "rule", "host") == [("interleaved-pods", "10.0.0.3")]
    swapped = {"/server_list/1/device/0/rank_id": "2", "/server_list/2/device/0/rank_id": "1"}
    assert verdict(make_table(3, 1, pods="aab"), swapped) == [error("interleaved-pods")]


@pytest.mark.parametrize(
    ("backup", "retry", "expected"),
    [
        ({"backup_device_ip": "10.1.1.2", "backup_device_port": "16667"}, True, []),
        ({"backup_device_ip": "10.1.1.2", "backup_device_port": "16666"}, True, [error("bad-backup")]),
        ({"backup_device_ip": "10.1.1.1"}, True, [error("bad-backup")]),
        ({"backup_device_ip": "10.1.2.2"}, True, [error("bad-backup")]),
        ({"backup_device_ip": "10.9.9.9"}, True, [warning("backup-outside-table")]),
        ({"backup_device_ip": "none"}, True, [error("bad-backup", "EI0014")]),
        ({"backup_device_ip": "none"}, False, [warning("bad-backup")]),
    ],
)
def test_a_backup_is_the_other_die_of_the_card(backup, retry, expected):
    changes = {f"{FIRST}/{key}": value for key, value in backup.items()}
    assert verdict(make_table(pods="ab"), changes, operator_retry=retry) == expected


def test_two_npus_cannot_share_a_backup():
    changes = {f"{FIRST}/backup_device_ip": "10.9.9.9", f"{LAST}/backup_device_ip": "10.9.9.9"}
    assert error("bad-backup") in verdict(make_table(pods="ab"), changes, operator_retry=True)


@pytest.mark.parametrize(
    ("form", "pointer", "value", "rule"),
    [
        ("2.0", "/rank_count", 3, "wrong-count"),
        ("2.0", "/rank_list/1/rank_id", "1", "wrong-type"),
        ("2.0", "/rank_list/1/rank_id", 0, "duplicate-rank"),
        ("2.0", "/rank_list/1/device_id", 65, "out-of-range"),
        ("2.0", "/rank_list/1/local_id", 64, "missing-key"),
        ("2.0", "/rank_list/0/level_list/0/net_layer", 8, "out-of-range"),
        ("2.0", f"{ADDRESS}/addr_type", "ipv4", "bad-value"),
        ("2.0", f"{ADDRESS}/addr_type", "EID", "bad-address"),
        ("2.0", "/rank_list/1/level_list/0/rank_addr_list", [], "address-count"),
        ("2.0", "/detour", "yes", "bad-value"),
        ("2.0", "/rank_list/0/level_list/0/net_instance_id", "", "bad-length"),
        ("2.0", f"{ADDRESS}/addr_type", "IPV6", "bad-address"),
        ("2.0", f"{ADDRESS}/ports/0", "p" * 33, "bad-length"),
        ("2.0", f"{ADDRESS}/ports", ["0/1"] * 17, "too-many"),
        ("cloud", "/version", "1.0", "bad-version"),
        ("cloud", "/group_count", "2", "wrong-count"),
        ("cloud", "/group_list/0/device_count", "3", "wrong-count"),
        ("cloud", "/group_list/0/group_name", ..., "missing-key"),
        ("cloud", "/group_list/0/instance_list/1/pod_name", "pod0", "duplicate-name"),
        ("cloud", "/group_list/0/instance_list/1/devices/0/device_id", "8", "out-of-range"),
        ("cloud", "/group_list/0/instance_list/1/devices/0/device_ip", ..., "missing-key"),
        ("lab", "/para_plane_nic_location", "host", "bad-value"),
        ("lab", "/group_list/0/server_num", "1", "wrong-count"),
        ("lab", "/group_list/0/instance_list/1/rank_id", "2", "rank-gap"),
    ],
)
def test_the_other_formats_have_their_own_rules(form, pointer, value, rule):
    assert found(put(OTHER_FORMATS[form](), pointer, value), "severity", "rule") == [("error", rule)]


def test_the_lab_form_needs_a_power_of_two_of_npus_on_each_server():
    instances = []
    for npu in "012":
        devices = [{"device_id": npu, "device_ip": f"10.1.0.1{npu}"}]
        instances.append({"rank_id": npu, "server_id": "10.0.0.1", "devices": devices})
    table = make_group_list(lab=True)
    table["group_list"][0].update(instance_count="3", device_num="3", server_num="1", instance_list=instances)
    assert verdict(table, {}, generation="910a") == [error("device-count")]
    assert verdict(table, {}, generation="310p") == []


def test_a_group_list_names_each_npu_once():
    changes = {"/group_list/0/instance_list/1/server_id": "10.0.0.1"}
    assert verdict(make_group_list(lab=False), changes) == [error("duplicate-device")]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"/rank_list/1/local_id": 64, "/rank_list/1/replaced_local_id": 1}, []),
        ({"/rank_list/1/local_id": 64, "/rank_list/1/replaced_local_id": 0}, [error("bad-spare")]),
        (
            {
                "/rank_list/0/local_id": 64,
                "/rank_list/0/replaced_local_id": 0,
                "/rank_list/1/local_id": 64,
                "/rank_list/1/replaced_local_id": 1,
            },
            [error("bad-spare")],
        ),
        ({"/rank_list/0/level_list": make_rank_list()["rank_list"][0]["level_list"] * 2}, [error("layer-order")]),
        ({"/rank_list/0/level_list/0/net_type": "CLOS"}, [warning("undocumented-net-type")]),
        ({f"{ADDRESS}/addr_type": "EID", f"{ADDRESS}/addr": "0f" * 16}, []),
        (
            {f"{ADDRESS}/addr_type": "EID", f"{ADDRESS}/addr": "0f" * 16, f"{ADDRESS}/backup_addr": ["10.2.0.9"]},
            [error("bad-backup")],
        ),
    ],
)
def test_version_2_0(changes, expected):
    assert verdict(make_rank_list(), changes) == expected
