"""The validator against the verdicts of HCCL's own parser, and against public tables."""

import base64

import pytest

from plugins.filter.rank_tables import rank_table_findings
from tests.support.data import data_path, present, rows

# HCCL's parser takes these, and then misreads them or hangs.
MISREAD = {
    "UTF-8 BOM": "byte-order-mark",
    "text after closing brace": "trailing-text",
    "duplicate key, last is good": "repeated-key",
    "host_ip '0.0.0.0' on one server": "loopback-address",
    "host_ip duplicate": "duplicate-host-address",
    "second rank_id '01'": "misread-number",
    "second rank_id ' 1'": "misread-number",
    "second rank_id '1abc'": "misread-number",
    "second rank_id '1.9'": "misread-number",
    "device_id duplicate in a server": "duplicate-device",
    "ranks interleaved over servers": "interleaved-ranks",
    "3 devices each@910a": "910a-device-set",
    "device_ip '127.0.0.1'": "loopback-address",
    "same v6 address, two spellings": "duplicate-address",
    "empty device_ip, 2 servers": "missing-address",
    "no device_ip, 2 servers": "missing-address",
    "no device_ip, host_ip set, 2 servers": "host-nic",
    "device_port '80'": "reserved-port",
    "host_port '80'": "reserved-port",
    "host_port duplicate in a server": "duplicate-host-port",
    "1.2 table on A2": "pod-data-ignored",
    "super pod fields under version 1.0": "pod-data-ignored",
    "1.2 without super_pod_list": "pod-data-ignored",
    "1.2 first SDID '0x400000'": "misread-number",
    "1.2 server in two pods": "server-in-two-pods",
    "1.2 pods interleaved": "interleaved-pods",
    "1.2 two pods, no device_ip": "missing-address",
    "backup_device_ip not in table, retry on": "backup-outside-table",
    "backup_device_ip not an IP, retry off": "bad-backup",
}


@pytest.mark.parametrize("row", rows("hccl-verdicts.jsonl", "case"))
def test_verdict_agrees_with_hccls_parser(row):
    present(row)
    findings = rank_table_findings(
        row["table"] if "table" in row else base64.b64decode(row["base64"]),
        generation=row["generation"],
        file_name=row.get("file_name"),
        intra_roce=row.get("mode") == "HCCL_INTRA_ROCE_ENABLE=1",
        operator_retry=row.get("mode") == "operator retry on",
    )
    errors = [finding for finding in findings if finding["severity"] == "error"]
    misread = MISREAD.get(row["case"]) or MISREAD.get(f"{row['case']}@{row['generation']}")
    assert all(finding["fix"] and "path" in finding for finding in findings)
    if row["hccl"] != "accept":
        codes = {finding["code"] for finding in errors if "code" in finding}
        assert errors
        assert codes & set(row["codes"]) if row["codes"] else not codes
    elif misread:
        assert misread in [finding["rule"] for finding in findings]
    else:
        assert errors == []


@pytest.mark.parametrize("row", rows("rank-tables/SOURCES.tsv", "file"))
@pytest.mark.parametrize("knows_generation", [True, False])
def test_public_table_gets_its_verdict(row, knows_generation):
    generation = {"a5": "950", "910": "910a", "-": None}.get(present(row)["chip_assumed"], row["chip_assumed"])
    data = data_path(f"rank-tables/{row['file']}").read_bytes()
    findings = rank_table_findings(data, generation=generation if knows_generation else None)
    rules = [finding["rule"] for finding in findings if finding["severity"] == "error"]
    if row["verdict"] == "other dialect":
        assert rules == ["other-dialect"]
        assert ("MindIE" if "motor" in row["file"] else "vllm") in findings[0]["message"]
    else:
        assert bool(rules) == (row["verdict"] == "invalid"), findings
