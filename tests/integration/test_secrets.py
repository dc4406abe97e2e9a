"""A job's secrets reach its scripts, and nothing else that a verbose run prints, logs or leaves."""

import contextlib
import gzip
import re
import zlib

from ansible.parsing.vault import VaultLib, VaultSecret

from plugins.module_utils.packing import unpack

SECRET = "hunter2-hunter2"
# Loaded into every process: notes what a module sends to the server's log.
_SPY = """
import sys

def hook(event, arguments):
    if event == "syslog.syslog":
        with open({log!r}, "a") as log:
            print(arguments, file=log)

sys.addaudithook(hook)
"""


def holds_secret(data):
    """Also if it is packed, as contents are on their way to a server."""
    texts = [data]
    for word in re.findall(rb"eJ[\w+/=]{20,}", data):
        with contextlib.suppress(ValueError, zlib.error):
            texts.append(unpack(word))
    return any(SECRET.encode() in text for text in texts)


def test_a_vaulted_value_is_only_in_env_sh(cluster, tmp_path):
    made = cluster({"hardware": "a2"})
    made.use_fact_cache()
    (tmp_path / "sitecustomize.py").write_text(_SPY.format(log=str(tmp_path / "syslog")))
    made.environment.update(PYTHONPATH=str(tmp_path), ANSIBLE_LOG_PATH=str(tmp_path / "ansible.log"))
    (tmp_path / "password").write_text("open")
    vaulted = VaultLib().encrypt(SECRET, VaultSecret(b"open")).decode().replace("\n", "\n    ")
    (tmp_path / "vars.yml").write_text(f"ascend_env:\n  TOKEN: !vault |\n    {vaulted}")
    (tmp_path / "launch.yml").write_text("[{hosts: ascend, gather_facts: false, roles: [npuops.ascend.launch]}]")

    playbooks = ["launch.yml", "npuops.ascend.check", "npuops.ascend.capture"]
    options = ["-vvv", "--diff", "-e", "@vars.yml", "--vault-password-file", "password", "-e", "ascend_fail_on=never"]
    run = made.ansible("ansible-playbook", "-i", made.inventory, *playbooks, *options)
    assert run.status == 0 and "+export TOKEN=(hidden)" in run and not holds_secret(run.output.encode())
    assert "Invoked with" in (tmp_path / "syslog").read_text()
    assert not holds_secret(gzip.decompress((tmp_path / "ascend-out/capture.tar.gz").read_bytes()))
    files = [path for path in tmp_path.rglob("*") if path.is_file() and "collections" not in path.parts]
    assert [path for path in files if holds_secret(path.read_bytes())] == [made.file(file="env.sh")]
