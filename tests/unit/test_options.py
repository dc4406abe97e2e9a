"""How read_with_schema converts a user's value, and what it says about a wrong one."""

import json

import pytest

from plugins.module_utils.errors import AscendError
from plugins.plugin_utils import options, schemas

PORT = {"description": "A port from 1 to 9.", "type": "integer", "minimum": 1, "maximum": 9}
DEFINITIONS = {
    "port": PORT,
    "service": {
        "type": "object",
        "required": ["name"],
        "additionalProperties": False,
        "properties": {
            "name": {"description": "Any text.", "type": "string"},
            "ports": {"type": "array", "maxItems": 3, "items": {"$ref": "#/definitions/port"}},
            "share": {"type": "number", "minimum": 0, "maximum": 1},
            "tls": {"type": "boolean"},
            "mode": {"enum": ["round_robin", "first"]},
            "by_npu": {"type": "object", "patternProperties": {"^[0-9]$": PORT}, "additionalProperties": False},
            "backup": {
                "description": "none, or a service.",
                "anyOf": [{"enum": ["none"]}, {"$ref": "#/definitions/service"}],
            },
        },
    },
}


@pytest.fixture
def read(tmp_path, monkeypatch):
    (tmp_path / "example.json").write_text(json.dumps({"definitions": DEFINITIONS}))
    monkeypatch.setattr(schemas, "_SCHEMA_DIRECTORY", tmp_path)
    return lambda value: options.read_with_schema(value, "example", "service", "web")


def test_text_becomes_the_schemas_types_at_any_depth(read):
    backup = {"name": "[b]", "ports": "['1', 2.0]", "backup": "None", "by_npu": {0: "\uff13"}}
    value = {"name": " 7 ", "share": "5e-1", "tls": "No", "mode": " Round-Robin", "backup": backup}
    converted = {"name": "[b]", "ports": [1, 2], "backup": "none", "by_npu": {"0": 3}}
    expected = {"name": " 7 ", "share": 0.5, "tls": False, "mode": "round_robin", "backup": converted}
    assert repr(read(value)) == repr(expected)
    assert read("{name: a, ports: ['4']}") == {"name": "a", "ports": [4]}
    assert backup["ports"] == "['1', 2.0]"


def test_null_and_empty_text_leave_a_key_unset(read):
    assert read({"name": "a", "tls": None, "ports": ""}) == {"name": "a"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"name": None, "nme": "a"}, "web has the unknown key 'nme'. Did you mean name? It takes: name, ports, share,"),
        ({"name": ""}, "web.name is missing. It takes: Any text."),
        ({"ports": [1] * 10**6}, "web.ports has 1,000,000 entries, and the limit is 3. Give fewer."),
        ({"ports": [1, "10"]}, "web.ports[1] is 10. It takes: A port from 1 to 9."),
        ({"ports": [1.5]}, "web.ports[0] is 1.5. It takes: A port"),
        ({"ports": [True]}, "web.ports[0] is True. It takes: A port"),
        ({"ports": [10**5000]}, "web.ports[0] is a huge number. It takes: A port"),
        ({"share": "nan"}, "web.share is nan. It takes: A number from 0 up to 1."),
        ({"tls": [True]}, "web.tls is [True]. It takes: True or false."),
        ({"mode": "frist"}, "web.mode is 'frist'. Did you mean first? It takes: round_robin, first."),
        ({"by_npu": {10: 1}}, "web.by_npu has the unknown key '10'."),
        ({"backup": 3}, "web.backup is 3. It takes: none, or a service."),
        ({"backup": {"name": "b", "tsl": 1}}, "web.backup has the unknown key 'tsl'. Did you mean tls?"),
        ({"tls": options.Unevaluable("x is undefined")}, "web.tls cannot be evaluated: x is undefined."),
    ],
)
def test_a_message_names_the_path_the_value_and_the_fix(read, keys, message):
    with pytest.raises(AscendError) as failure:
        read({"name": "a", **keys})
    assert str(failure.value).startswith(message)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ("\n", "The graph is empty"),
        ('// note\n{"a": 1}', "in line 1. Remove the comment"),
        ('{"a": 1,\n}', "Remove the comma after the last item"),
        ("```json\n{}\n```", "Correct that line, at '```json'"),
    ],
)
def test_a_file_that_is_not_json_is_refused_with_its_cause(saved, cause):
    with pytest.raises(AscendError, match=cause):
        options.read_json(saved, "The graph", 1)
