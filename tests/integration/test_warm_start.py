"""A server that cannot load only makes the tests slower, so no other test would notice it."""

import os

from simulator.cluster import PYTHON

PARENT = "tr '\\0' ' ' </proc/$PPID/cmdline"


def test_a_run_is_forked_from_a_loaded_ansible_and_prints_what_the_real_command_prints(cluster):
    made = cluster({"hardware": "a2", "visible": [0, 1]}, parent=PARENT)
    tasks = [
        {"import_role": {"name": "npuops.ascend.bringup"}, "check_mode": True},
        {"shell": PARENT, "register": "module"},
        {"set_fact": {"results": ["{{ lookup('pipe', parent) }}", "{{ module.stdout }}"]}},
    ]
    warm = made.play(tasks)
    controller, server = made.results
    is_on = "NPUOPS_WARM_START" in os.environ
    assert ("playbook_server.py" in controller) == is_on
    assert "module_server.py" in server or not (is_on and PYTHON.startswith("/usr/bin/"))

    (made.directory / "ansible.cfg").touch()
    assert made.play(tasks) == warm and warm.status == 0
    assert "_server.py" not in "".join(made.results)
