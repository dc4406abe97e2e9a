"""Tables as people save them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.errors import AscendError
from plugins.plugin_utils.rank_table.repair import repair
from plugins.plugin_utils.rank_table.validate import read
from tests.support.tables import found, make_table, put

CLEAN = json.dumps(make_table(), indent=2)
STATUS = '"status": "completed",'


@pytest.mark.parametrize(
    ("saved", "expected"),
    [
        (CLEAN.replace("\n", "\r\n"), []),
        (CLEAN.encode("utf-8-sig"), [("warning", "byte-order-mark", 1, None)]),
        (CLEAN.encode("utf-16"), [("error", "encoding", 1, "EI0004")]),
        (CLEAN.encode("utf-16-le"), [("error", "encoding", 1, "EI0004")]),
        (CLEAN.replace(STATUS, f'{STATUS} // it\'s "ready"'), [("error", "comment", 2, "EI0004")]),
        (CLEAN.replace(STATUS, f"/* a\nb */{STATUS}"), [("error", "comment", 2, "EI0004")]),
        (CLEAN.replace('"rank_id": "3"', '"rank_id": "3",'), [("error", "trailing-comma", 34, "EI0004")]),
        (CLEAN.replace(STATUS, '"status"\uff1a"completed"\uff0c'), [("error", "punctuation", 2, "EI0004")] * 2),
        (CLEAN.replace('"1.0"', "\u201c1.0\u201d"), [("error", "punctuation", 3, "EI0004")]),
        (CLEAN.replace('"rank_id": "3"', '"rank_id": 3'), [("error", "number-for-string", 34, "EI0017")]),
        (CLEAN.replace('"1.0"', "1.0"), [("error", "number-for-string", 3, "EI0017")]),
        (
            CLEAN.replace(STATUS, f"{STATUS} # \u5b8c\u6210").encode("gbk"),
            [("error", "encoding", 2, "EI0004"), ("error", "comment", 2, "EI0004")],
        ),
    ],
)
def test_a_syntax_error_gets_hccls_verdict_with_its_line_and_is_repaired(saved, expected):
    assert found(saved, "severity", "rule", "line", "code") == expected
    repaired = repair(read(saved))
    assert (repaired.table, repaired.repairs) == (make_table(), list(dict.fromkeys(one[1] for one in expected)))


def test_a_byte_order_mark_is_an_error_for_mindie():
    assert found(CLEAN.encode("utf-8-sig"), "severity", framework="mindie") == [("error",)]


def test_invalid_bytes_in_a_value_are_not_repaired():
    saved = CLEAN.encode().replace(b'"1.0"', b'"1.0", "note": "\xff"')
    assert found(saved, "severity", "rule", "line") == [("error", "encoding", 3), ("error", "not-json", 3)]


def test_the_replacement_character_itself_is_valid_text():
    assert found(CLEAN.replace('"1.0"', '"1.0", "note": "\ufffd"').encode(), "rule") == []


@pytest.mark.parametrize(
    ("saved", "rule"),
    [(CLEAN + "\nend", "trailing-text"), (CLEAN.replace(STATUS, STATUS * 2), "repeated-key")],
)
def test_what_only_stricter_readers_refuse_is_a_warning(saved, rule):
    assert found(saved, "severity", "rule") == [("warning", rule)]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (CLEAN.replace(STATUS, '"status": "completed"'), "line 3.*delimiter"),
        (CLEAN[:-30], "not JSON"),
        (CLEAN + CLEAN, "follows the table's last brace"),
        (CLEAN.replace(STATUS, STATUS + '"status": "initializing",'), "repeats 'status'"),
        ("", "not JSON"),
        ('{"a": NaN}', "NaN is not a valid JSON value"),
        ('{"a": "\\ud800"}', "half of a surrogate pair"),
    ],
)
def test_an_unclear_file_is_not_repaired(saved, cause):
    with pytest.raises(AscendError, match=cause):
        repair(read(saved))


@given(st.text(st.sampled_from("/*#,]}\"'\\\uff0c\u201c a\n"), max_size=12))
def test_repairs_leave_strings_alone(text):
    table = {**make_table(), "note": text}
    assert repair(read("// head\n" + json.dumps(table, ensure_ascii=False))).table == table


@given(st.integers(0, len(CLEAN)), st.integers(0, 20), st.binary(max_size=6))
def test_damaged_bytes_get_a_finding_whenever_json_refuses_them(start, length, inserted):
    data = CLEAN.encode()[:start] + inserted + CLEAN.encode()[start + length :]
    findings = found(data, "rule")
    try:
        json.loads(data)
    except ValueError:
        assert findings


def nested(depth):
    value = []
    for _level in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("make", "rule"),
    [
        (lambda: "[" * 1_000_000, "too-deep"),
        (lambda: json.dumps(put(make_table(), "/extra", nested(100))), "too-deep"),
        (lambda: put(make_table(), "/extra", nested(100_000)), "too-deep"),
        (lambda: json.dumps(put(make_table(), "/extra", "x" * (41 << 20))), "too-large"),
        (lambda: put(make_table(), "/extra", "x" * (41 << 20)), "too-large"),
    ],
)
def test_an_absurd_table_gets_one_refusal(make, rule):
    assert found(make(), "severity", "rule") == [("error", rule)]


def test_white_space_does_not_count_towards_the_size():
    assert found(CLEAN + " " * (41 << 20), "rule") == []
