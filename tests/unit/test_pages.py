"""What the three reports' files share."""

import json
import subprocess
import sys
from pathlib import Path

from plugins.plugin_utils.reports.pages import as_json


def test_json_is_utf8_with_readable_chinese_and_keeps_a_name_that_is_not_utf8():
    report = {"host": "节点", "path": "/logs/\\\udcff.log"}
    text = as_json(report).decode("utf-8")
    assert "节点" in text and json.loads(text) == report


def test_the_pages_load_no_rules_until_one_is_asked_for():
    code = "import sys, plugins.plugin_utils.reports.pages; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2], text=True).split()
    subjects = {name.split(".")[2] for name in loaded if name.startswith("plugins.plugin_utils.")}
    assert "reports" in subjects and subjects.isdisjoint(["check", "diagnosis", "acceptance"])
