"""The table of rules holds every rule that the code reports, and no other."""

import ast
import re
from functools import cache

import pytest

from plugins.plugin_utils import rules
from plugins.plugin_utils.diagnosis import log_rules
from plugins.plugin_utils.rules import RULES, Rule, rule
from tests.support.data import REPOSITORY

# Other hyphenated texts in the files that make findings.
NOT_RULES = re.compile(r"utf-.*|.*-(size|addr)|ansible-playbook|ascend-out|partly-tested|system-out")


@cache
def controller_sources():
    paths = [path for path in REPOSITORY.glob("plugins/**/*.py") if "module_utils" not in path.parts]
    return [ast.parse(path.read_bytes()) for path in paths if path.name != "rules.py"]


def rule_positions(trees):
    """For each function or dataclass that takes a `rule`, where that stands among the arguments of a call."""
    positions = {}
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.FunctionDef):
            names = [argument.arg for argument in node.args.args if argument.arg != "self"]
        elif isinstance(node, ast.ClassDef):
            names = [field.target.id for field in node.body if isinstance(field, ast.AnnAssign)]
        else:
            continue
        if "rule" in names:
            positions.setdefault(node.name, set()).add(names.index("rule"))
    return positions


def reported_rules(trees):
    """The names in the files that make findings. One that is only compared with, as in `rule == ...`, is left out."""
    positions = rule_positions(trees)
    found = set()
    for tree in trees:
        nodes = list(ast.walk(tree))
        calls = [(node, called_name(node)) for node in nodes if isinstance(node, ast.Call)]
        makers = [(call, positions[name]) for call, name in calls if name in positions]
        if not makers and "Finding" not in {node.id for node in nodes if isinstance(node, ast.Name)}:
            continue
        compared = {part for node in nodes if isinstance(node, ast.Compare) for part in ast.walk(node)}
        for text in texts(set(nodes) - compared):
            if re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)+", text) and not NOT_RULES.fullmatch(text):
                found.add(text)
        # A name of one word is known by its place. A node's error() takes a key before the rule.
        for call, indexes in makers:
            if "rule" in map(ast.unparse, call.args):
                continue
            words = texts(call.args[index] for index in indexes if index < len(call.args))
            found.update([text for text in words if re.fullmatch(r"[a-z0-9_-]+", text)][-1:])
    return found


def called_name(call):
    return getattr(call.func, "attr", None) or getattr(call.func, "id", None)


def texts(nodes):
    return [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]


@pytest.fixture(scope="module")
def reported():
    of_logs = log_rules.rules()
    # The code also names entries of log_rules.yml, each of which has its own `rule`.
    in_code = reported_rules(controller_sources()) - (set(of_logs) - set(RULES))
    return in_code | {one.rule for one in of_logs.values() if one.rule}


def test_every_reported_rule_is_in_the_table(reported):
    assert sorted(reported - set(RULES)) == [], "Add it to rules.py, or to NOT_RULES here if it is no rule."


def test_every_rule_in_the_table_is_reported(reported):
    assert sorted(set(RULES) - reported) == []


def test_the_search_finds_a_rule_where_it_is_reported_and_not_where_it_is_compared():
    source = """
def error(rule, message): ...
name = "in-a-variable"
if finding.rule == "only-compared":
    error("word", "A message.")
"""
    assert reported_rules([ast.parse(source)]) == {"in-a-variable", "word"}


def test_no_rule_is_listed_twice():
    assert len(RULES) == len(rules._OF_CHECK) + len(rules._OF_OTHER_PLAYBOOKS)


def test_the_next_playbook_exists_and_neither_stops_nor_starts_a_job():
    named = {one.next_playbook for one in RULES.values()} - {""}
    assert named <= {path.stem for path in REPOSITORY.glob("playbooks/*.yml")} - {"stop", "start"}
    assert [rule(name).next_playbook for name in ("file-drift", "job-failed", "link-down")] == [
        "bringup",
        "diagnose",
        "",
    ]


def test_an_unknown_name_has_no_properties():
    assert rule("of-a-later-release") == Rule("of-a-later-release")
