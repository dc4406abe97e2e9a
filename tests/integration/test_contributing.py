"""The section "Adding a workflow" of CONTRIBUTING.md, followed in a copy of the checkout."""

import re
import shutil
import sys

from tests.support.data import REPOSITORY
from tests.support.guides import example

ORDER = """
from .call import Call, Values


{signature}:
    return {{"seconds": int(float(call.host.read("/proc/uptime").split()[0]))}}
"""


def test_the_example_workflow_becomes_a_command(cluster, tmp_path):
    checkout = tmp_path / "checkout"
    for name in ("cli", "meta", "playbooks", "plugins", "roles", "schemas", "templates"):
        shutil.copytree(REPOSITORY / name, checkout / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(REPOSITORY / "galaxy.yml", checkout)

    (checkout / "plugins/plugin_utils/workflows/uptime.py").write_text(example("CONTRIBUTING.md", "class Uptime"))
    steps = (REPOSITORY / "CONTRIBUTING.md").read_text(encoding="utf-8")
    path, signature = re.search(r"Write the order in `(.*?)`: `(.*?)`", steps).groups()
    (checkout / "plugins" / path).write_text(ORDER.format(signature=signature))
    role, playbook = re.search(r"Copy `roles/(\w+)` and `playbooks/(\w+)\.yml`", steps).groups()
    shutil.copytree(checkout / "roles" / role, checkout / "roles/uptime")
    shutil.copy(checkout / f"playbooks/{playbook}.yml", checkout / "playbooks/uptime.yml")
    for copy in (checkout / "playbooks/uptime.yml", *checkout.glob("roles/uptime/*/*.yml")):
        copy.write_text(copy.read_text().replace(role, "uptime"))

    made = cluster(
        {"hardware": "a2", "files": {"proc/uptime": "4200.50 0.00"}}, {"hardware": "a2", "unreachable": True}
    )
    made.environment["PYTHONPATH"] = str(checkout)
    run = made.ansible(sys.executable, "-m", "cli", "uptime", "-i", made.inventory)
    assert run.status == 2 and "node1: up for 4200 s" in run
    assert re.search(r"(?m)^error: node2: The server is unreachable", run.output)
