"""What the command sets, judged by what Ansible then reads."""

import json
import os
import subprocess
import sys

import pytest

from cli import UsageError, collection
from cli.settings import DEFAULTS, added_variables
from tests.support.data import REPOSITORY

READ_BY_ANSIBLE = """
import json
from ansible import constants
from ansible.plugins.loader import connection_loader
connection_loader.get("ssh", class_only=True)
values = {name: getattr(constants, name) for name in
          ("DEFAULT_STDOUT_CALLBACK", "DEFAULT_FORKS", "INTERPRETER_PYTHON", "COLLECTIONS_PATHS")}
for name in ("pipelining", "ssh_args"):
    values[name] = constants.config.get_config_value(name, plugin_type="connection", plugin_name="ssh")
print(json.dumps(values))
"""
OWN_SETTINGS = """\
[defaults]
stdout_callback = minimal
Forks: 7 ; a comment
interpreter_python = /opt/python
collections_path = mine:~/more:{{CWD}}/here:$HOME/last
[ssh_connection]
pipelining = false
ssh_args = -o ControlPath=%h
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("ANSIBLE_", "PYTHONWARNINGS"))]:
        monkeypatch.delenv(name)
    (tmp_path / "work").mkdir()
    # So that this machine's /etc/ansible/ansible.cfg is not read.
    (tmp_path / ".ansible.cfg").touch()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path


def read_by_ansible(added):
    command = [sys.executable, "-c", READ_BY_ANSIBLE]
    return json.loads(subprocess.check_output(command, env={**os.environ, **added}))


def test_without_settings_of_the_user_ansible_gets_ours(home):
    added = added_variables()
    values = read_by_ansible(added)
    first, *others = values.pop("COLLECTIONS_PATHS")
    assert values == {
        "DEFAULT_STDOUT_CALLBACK": "npuops.ascend.summary",
        "DEFAULT_FORKS": 50,
        "INTERPRETER_PYTHON": "auto_silent",
        "pipelining": True,
        "ssh_args": "-C -o ControlMaster=auto -o ControlPersist=30m",
    }
    assert os.path.samefile(f"{first}/ansible_collections/npuops/ascend", REPOSITORY)
    assert others == [f"{home}/.ansible/collections", "/usr/share/ansible/collections"]
    assert added["NPUOPS_COMMAND"] == "npuops" and added_variables() == added


@pytest.mark.parametrize(
    ("file", "text", "variables"),
    [
        ("work/ansible.cfg", OWN_SETTINGS, {}),
        (".ansible.cfg", OWN_SETTINGS.replace("ssh_connection]", "connection]\npipelining=no\n[ssh_connection]"), {}),
        ("ansible.cfg", OWN_SETTINGS, {"ANSIBLE_CONFIG": "~"}),
        ("my.cfg", OWN_SETTINGS, {"ANSIBLE_CONFIG": "../my.cfg", "ANSIBLE_COLLECTIONS_PATH": "near:/far"}),
        ("work/ansible.cfg", OWN_SETTINGS.replace("collections_path =", "home = state\n#"), {}),
    ],
    ids=["here", "home", "named directory", "named file", "ansible home"],
)
def test_what_the_user_has_set_stays_and_our_collection_comes_first(home, monkeypatch, file, text, variables):
    (home / file).write_text(text)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    before, after = read_by_ansible({}), read_by_ansible(added_variables())
    del after["COLLECTIONS_PATHS"][0]
    assert after == before and before["DEFAULT_FORKS"] == 7


@pytest.mark.parametrize("name", ["ANSIBLE_SSH_PIPELINING", "ANSIBLE_PIPELINING"])
def test_each_variable_for_pipelining_counts(monkeypatch, name):
    monkeypatch.setenv(name, "0")
    assert "ANSIBLE_PIPELINING" not in added_variables()


def test_the_file_in_a_directory_that_everyone_can_write_to_adds_no_collections(home):
    (home / "work/ansible.cfg").write_text(OWN_SETTINGS)
    (home / "work").chmod(0o777)
    added = added_variables()
    assert added["ANSIBLE_FORKS"] == "50" and "mine" not in added["ANSIBLE_COLLECTIONS_PATH"]


@pytest.mark.parametrize("content", [b"forks = 7\n", b"[defaults]\nforks=\xff\n", b"[a]\n[a]\n"])
def test_a_broken_file_is_left_for_ansible_to_report(home, content):
    (home / "work/ansible.cfg").write_bytes(content)
    assert added_variables()["ANSIBLE_FORKS"] == "50"


def test_site_packages_comes_first_only_while_it_holds_no_other_collection(home, monkeypatch):
    ours = home / "site/ansible_collections/npuops/ascend"
    ours.mkdir(parents=True)
    monkeypatch.setattr(collection, "_PARENT", home / "site")
    monkeypatch.setattr(collection, "DIRECTORY", ours)
    assert collection.search_path(str(home)) == str(home / "site")
    (home / "site/ansible_collections/community/general").mkdir(parents=True)
    (linked,) = (home / collection.search_path(str(home))).glob("ansible_collections/*/*")
    assert linked.resolve() == ours


def test_a_home_that_cannot_hold_the_link_is_refused(home):
    (home / ".ansible").touch()
    with pytest.raises(UsageError, match="set ANSIBLE_HOME"):
        added_variables()


def test_the_guide_has_each_setting():
    guide = (REPOSITORY / "docs/command.md").read_text()
    assert [value for one, value in DEFAULTS.items() if f"| `{one.variables[0]}` | `{value}` |" not in guide] == []
