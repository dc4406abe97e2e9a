"""A day in the life of a small cluster: four jobs in four states, and every report that the playbooks write.

It is kept in `COMMIT/runs`, as files.txt and files/. One job still runs when the files are taken.
"""

import sys
from types import SimpleNamespace

from simulator.description import read_cluster
from tests.support.acceptance import install_stand_ins

_FAILS = "echo \"ModuleNotFoundError: No module named 'absent'\"; exit 3"
SCENARIO = {
    "servers": [{"hardware": "a2", "visible": [0, 1, 2, 3], "count": 2}],
    "vars": {
        "ascend_framework": "custom",
        "ascend_pings": "none",
        "ascend_jobs": {
            "running": {"devices": 0, "command": "sleep 600", "on_boot": True},
            "succeeded": {"devices": 1, "command": "echo done"},
            "failed": {"devices": 2, "command": ["sh", "-c", _FAILS], "hosts": ["node1"]},
            "stopped": {"devices": 3, "command": "sleep 600"},
        },
    },
}
# Each playbook, its options, and its exit status.
_STEPS = (
    ("bringup", [], 0),
    ("check", [], 0),
    ("check", [], 0),
    # Two servers are too few to judge their speed by.
    ("accept", [], 2),
    ("start", [], 2),
    ("stop", ["-e", "ascend_only_jobs=stopped"], 0),
    ("status", [], 0),
)


def record_runs(cluster):
    """The files that the steps leave, by `HOST/PATH`."""
    add_test_programs(cluster)
    before = cluster.entries()
    try:
        for playbook, options, status in _STEPS:
            run = cluster.run(playbook, options=options)
            if run.status != status:
                sys.exit(run.output)
        return {name: entry for name, entry in cluster.entries().items() if entry != before.get(name)}
    finally:
        cluster.run("stop")


def add_test_programs(cluster):
    """What `accept` runs on the servers."""
    described = read_cluster({key: SCENARIO[key] for key in ("servers", "vars")})
    install_stand_ins(SimpleNamespace(directory=cluster.directory, root=cluster.root, described=described))
