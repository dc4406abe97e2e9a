"""What one release wrote in one scenario, as it is kept in `COMMIT/SCENARIO`.

files.txt           a line for each file and directory: its mode, `HOST/PATH`, and after `=` a file with the same text
files/              the texts, each once
set_calls.json      each server's `hccn_tool -s` calls
facts.json          each server's `ansible_facts.ascend`, from the fact cache
report.json         what `check` reported afterwards
"""

import json
from dataclasses import dataclass
from pathlib import Path

from tests.release.scenario import Entry, write_file

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
RELEASES = sorted(path for path in HERE.iterdir() if any(path.glob("*/report.json")))


@dataclass(frozen=True)
class Recording:
    entries: dict
    set_calls: dict
    facts: dict
    report: dict


def save(recording, directory):
    save_entries(recording.entries, directory)
    for name in ("set_calls", "facts", "report"):
        write_file(directory / f"{name}.json", _compact_json(getattr(recording, name)) + "\n")


def load(directory):
    values = [json.loads((directory / f"{name}.json").read_bytes()) for name in ("set_calls", "facts", "report")]
    return Recording(load_entries(directory), *values)


def save_entries(entries, directory):
    lines, first_with_text = [], {}
    for name, entry in sorted(entries.items()):
        if entry.text is None:
            lines.append(f"{entry.mode} {name}/\n")
        elif entry.text in first_with_text:
            lines.append(f"{entry.mode} {name} = {first_with_text[entry.text]}\n")
        else:
            first_with_text[entry.text] = name
            write_file(directory / "files" / name, entry.text)
            lines.append(f"{entry.mode} {name}\n")
    write_file(directory / "files.txt", "".join(lines))


def load_entries(directory):
    entries = {}
    for line in (directory / "files.txt").read_text(encoding="utf-8").splitlines():
        mode, _blank, names = line.partition(" ")
        name, _equals, same_as = names.partition(" = ")
        text = None if name.endswith("/") else (directory / "files" / (same_as or name)).read_bytes().decode()
        entries[name.rstrip("/")] = Entry(mode, text)
    return entries


def _compact_json(value, indent=""):
    """Whatever fits on a line, such as an NPU or a ping, takes only one."""
    line = json.dumps(value, ensure_ascii=False)
    if len(line) <= 400 or not isinstance(value, (dict, list)):
        return line
    inner = indent + " "
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + _compact_json(item, inner) for item in value) + f"\n{indent}]"
    items = [f"{inner}{json.dumps(key)}: {_compact_json(item, inner)}" for key, item in value.items()]
    return "{\n" + ",\n".join(items) + f"\n{indent}}}"
