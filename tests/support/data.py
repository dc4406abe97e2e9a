"""Real captures and public tables. They are not ours to ship, so they lie outside the repository."""

import csv
import json
import os
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
DIRECTORY = Path(os.environ.get("NPUOPS_TEST_DATA", REPOSITORY.parent / "shared" / "data"))


def data_path(name):
    if not DIRECTORY.is_dir():
        pytest.skip(f"a comparison with outside data, which is not in {DIRECTORY}; see NPUOPS_TEST_DATA")
    return DIRECTORY / name


def capture(name):
    return data_path(f"captures/{name}.txt").read_text(encoding="utf-8")


def capture_names(pattern):
    return {path.stem for path in data_path("captures").glob(pattern)}


def rows(name, label):
    """A data file's rows as test parameters. Without the data there is one, which skips in `present`."""
    if not DIRECTORY.is_dir():
        return [None]
    text = (DIRECTORY / name).read_text(encoding="utf-8")
    if name.endswith(".tsv"):
        found = list(csv.DictReader(text.splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE))
    else:
        found = [json.loads(line) for line in text.splitlines()] if name.endswith(".jsonl") else json.loads(text)
    return [pytest.param(row, id=str(row[label])) for row in found]


def present(row):
    data_path("")
    return row
