"""Says in words what a run changes on one server, and then each change once for all servers."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any

from ..findings import join_names, npus, plural

# What changes, and how. Servers that have the same subject share one line.
Change = tuple[str, str]

_MOST_LINES = 40
_LONGEST_VALUE = 70
_ASSIGNMENT = re.compile(r"(?:export )?(\w+)=(.*)")
# The scripts have each item of an array on a line of its own.
_ARRAY = re.compile(r"(?m)=\(\n((?:    .*\n)*)\)$")
_HIDDEN = "(hidden"
_NAMES = {"npuops_arguments": "the command", "npuops_setup": "setup", "npuops_job_npus": "the list of NPUs"}
# These lines only repeat the names of the variables that env.sh sets.
_BOOKKEEPING = ("export NPUOPS_S", "for npuops_name in", "# shellcheck")


def file_changes(name: str, diffs: Sequence[Mapping[str, Any]]) -> list[Change]:
    """From a file's entries in Ansible's diff, in which the secrets are already hidden."""
    changes: list[Change] = []
    for diff in diffs:
        before, after = diff["before"], diff["after"]
        if isinstance(before, Mapping):
            changes += [(f"{name}: {key}", _becomes(before[key], after[key])) for key in before]
        elif before.startswith("sha256 "):
            changes.append((name, "changes"))
        elif name.endswith(".json"):
            changes += _json_changes(name, before, after)
        else:
            changes += _script_changes(name, before, after)
    return changes or [(name, "changes")]


def network_changes(changes: Iterable[Mapping[str, Any]]) -> list[Change]:
    """From the `changes` of the module npu_network. The plan's notes have the addresses."""
    by_setting: dict[str, dict[str, list[int]]] = {}
    for change in changes:
        if not change["setting"].endswith("address"):
            wordings = by_setting.setdefault(change["setting"], {})
            wordings.setdefault(_becomes(change["before"], change["after"]), []).append(change["physical_id"])
    return [
        (setting, join_names((f"{wording} on {npus(ids)}" for wording, ids in wordings.items()), 3))
        for setting, wordings in by_setting.items()
    ]


def tuning_changes(diffs: Iterable[Mapping[str, Any]]) -> list[Change]:
    """From a diff whose keys are paths. All CPUs share one line."""
    changes = {}
    for diff in diffs:
        for path, after in diff["after"].items():
            if not path.startswith(("/proc/", "/sys/")):
                wording = "is written" if after else "is removed"
            else:
                wording = _becomes(diff["before"][path], after)
            changes[re.sub(r"(/cpu|/policy)\d+/", r"\1*/", path)] = wording
    return list(changes.items())


def change_lines(by_server: Mapping[str, Iterable[Sequence[str]]]) -> list[str]:
    """One line for each subject. Where servers differ in their values, the first ones are the example."""
    subjects: dict[str, dict[str, list[str]]] = {}
    for host, changes in by_server.items():
        for subject, wording in changes:
            subjects.setdefault(subject, {}).setdefault(wording, []).append(host)
    lines = []
    for subject, wordings in subjects.items():
        (wording, hosts), *others = wordings.items()
        line = f"{join_names(hosts, 4)}: {subject} {wording}"
        if others:
            count = sum(len(own) for _wording, own in others)
            line += f"; with other values on {plural(count, 'more server')}"
        lines.append(line)
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"and {plural(len(lines) - _MOST_LINES, 'more change')}; --diff -v shows all"]
    return lines


def _script_changes(name: str, before: str, after: str) -> list[Change]:
    old, new = _lines(before), _lines(after)
    old_values, old_others = _assignments(old - new)
    new_values, new_others = _assignments(new - old)
    changes = []
    for variable in {**old_values, **new_values}:
        was, becomes = old_values.get(variable), new_values.get(variable)
        if becomes is None:
            wording = "is no longer set"
        elif becomes.startswith(_HIDDEN) or (was or "").startswith(_HIDDEN):
            wording = f"{'is new' if was is None else 'changes'} (value hidden)"
        else:
            wording = _becomes(was, becomes)
        changes.append((f"{name}: {_NAMES.get(variable, variable)}", wording))
    if old_others or new_others:
        subject = f"{name}: other lines change:" if changes else f"{name}: lines change:"
        changes.append((subject, f"{old_others} removed, {new_others} added"))
    return changes


def _lines(script: str) -> Counter[str]:
    script = _ARRAY.sub(lambda array: "=" + " ".join(array[1].split()), script)
    return Counter(line for line in script.splitlines() if line and not line.startswith(_BOOKKEEPING))


def _assignments(lines: Counter[str]) -> tuple[dict[str, str], int]:
    """The variables that the lines set, and the number of other lines."""
    values = {}
    others = 0
    for line, count in lines.items():
        assignment = _ASSIGNMENT.fullmatch(line)
        if assignment:
            values[assignment[1]] = assignment[2]
        else:
            others += count
    return values, others


def _json_changes(name: str, before: str, after: str) -> list[Change]:
    """Compares the values of each key wherever it stands, so that servers which only move are no change of value."""
    try:
        old, new = Counter(_leaves(json.loads(before), "")), Counter(_leaves(json.loads(after), ""))
    except (ValueError, RecursionError):
        return [(name, "changes")]
    if old == new:
        return [(name, "has the same values in another order")]
    values: dict[str, tuple[list[str], list[str]]] = {}
    for key, value in old:
        if (key, value) not in new:
            values.setdefault(key, ([], []))[0].append(value)
    for key, value in new:
        if (key, value) not in old:
            values.setdefault(key, ([], []))[1].append(value)
    changes = []
    for key, (lost, gained) in values.items():
        if lost and gained:
            wording = _becomes(join_names(lost, 2), join_names(gained, 2))
        else:
            wording = f"{'loses' if lost else 'gains'} {join_names(lost or gained, 2)}"
        changes.append((f"{name}: {key}", wording))
    return changes


def _leaves(value: Any, key: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for own_key, item in value.items():
            yield from _leaves(item, own_key)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, key)
    else:
        yield key, str(value)


def _becomes(before: object, after: object) -> str:
    old, new = (" ".join(str("" if value is None else value).split()) for value in (before, after))
    if max(len(old), len(new)) > _LONGEST_VALUE:
        # Two long commands may differ only near their ends.
        same = sum(1 for _pair in takewhile(lambda pair: pair[0] == pair[1], zip(old, new)))
        start = max(0, same - _LONGEST_VALUE // 3)
        old, new = _excerpt(old, start), _excerpt(new, start)
    if not new:
        return f"{old} is removed"
    return f"{old} becomes {new}" if old else f"is set to {new}"


def _excerpt(text: str, start: int) -> str:
    end = start + _LONGEST_VALUE
    return f"{'...' if start else ''}{text[start:end]}{'...' if len(text) > end else ''}"
