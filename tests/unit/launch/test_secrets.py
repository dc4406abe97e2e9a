"""The values of `env` appear only in the job's env.sh."""

import os
import stat
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plugins.module_utils.env_secrets import hide_values
from plugins.module_utils.errors import AscendError
from plugins.module_utils.host import Host
from plugins.module_utils.managed_file import Delivery, DesiredFile
from plugins.module_utils.packing import checksum, pack
from plugins.plugin_utils.ansible_api.hosts import HostSettings
from tests.support.clusters import Cluster
from tests.support.data import REPOSITORY
from tests.support.plans import plan

SECRET = "hunter2"
ENV = {"TOKEN": SECRET}
PIECES = [SECRET, "'", '"', "\n", "\\", " ", "$", "\nexport NPUOPS_SET=TOKEN\n", "\nexport NODE_RANK=", "\nfi\n"]
VALUES = st.lists(st.sampled_from(PIECES), max_size=6).map(lambda pieces: "".join(pieces) + SECRET)


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    """Plans two servers with the given variables."""
    servers = Cluster(tmp_path_factory.mktemp("secrets"), [{"hardware": "a2", "count": 2}], {}).servers(["launch"])

    def run(**variables):
        own = {name: replace(one, variables={**one.variables, **variables}) for name, one in servers.items()}
        return plan(own, parts=["launch"])

    return run


def script(planned, env, **variables):
    return planned(ascend_env=env, **variables).content(name="env.sh").decode()


def changed_lines(before, after):
    old, new = (text.splitlines() for text in hide_values(before, after))
    return [line for line in old if line not in new], [line for line in new if line not in old]


def test_a_diff_names_the_variable_that_changed_and_shows_our_own_values(planned):
    before = script(planned, {"SAME": 1, "TOKEN": "old"})
    after = script(planned, {"SAME": 1, "TOKEN": "$new"})
    assert changed_lines(before, after) == (["export TOKEN=(hidden)"], ["export TOKEN=(hidden, changed)"])
    removed, added = changed_lines(before, script(planned, {"SAME": 1, "TOKEN": "old"}, ascend_devices="4-7"))
    assert "export MASTER_PORT=29500" in removed and "export MASTER_PORT=29504" in added


@settings(max_examples=30)
@given(VALUES, VALUES, st.sampled_from(["TOKEN", "HCCL_IF_IP", "RANK_TABLE_FILE"]))
def test_no_diff_holds_a_value_when_it_is_added_changed_or_removed(planned, old, new, name):
    scripts = ["", script(planned, {}), script(planned, {name: old}), script(planned, {name: new})]
    for before in scripts:
        for after in scripts:
            assert SECRET not in "".join(hide_values(before, after))


@pytest.mark.parametrize("edit", ["TOKEN={}", "export A=1 B={}", "export A='x\n{}", "# was {}", "  export A={}"])
def test_a_diff_hides_what_the_owner_added(planned, edit):
    ours = script(planned, ENV)
    removed, _added = changed_lines(ours + edit.format(SECRET), ours)
    assert removed and SECRET not in "".join(removed)


def test_a_diff_hides_the_values_in_a_released_script(planned):
    released = (REPOSITORY / "tests/release/6d22b92/super_pods/files/node1/etc/npuops/train/env.sh").read_text()
    shown = hide_values(released, script(planned, {}))[0]
    assert "three" in released and "export LINES=(hidden)\n" in shown and "three" not in shown


def test_a_backup_is_no_easier_to_read_than_the_new_file(planned, tmp_path):
    (tmp_path / "env.sh").write_text(script(planned, ENV))
    (tmp_path / "env.sh").chmod(0o644)
    content = script(planned, {**ENV, "B": SECRET}).encode()
    delivery = Delivery(Host(), {checksum(content): pack(content)}, os.geteuid, False, diff_mode=True, backup=True)
    result = delivery.deliver(DesiredFile(f"{tmp_path}/env.sh", checksum(content), mode="0600"))
    assert stat.S_IMODE(os.stat(result["backup_file"]).st_mode) == 0o600
    assert "export B=(hidden)" in result["diff"][0]["after"] and SECRET not in str(result)


@pytest.mark.parametrize(
    "variables",
    [
        {"ascend_env": f"TOKEN={SECRET}"},
        {"ascend_env": [f"TOKEN={SECRET}"]},
        {"ascend_env": [ENV]},
        {"ascend_env": f"{{TOKEN: {SECRET}"},
        {"ascend_env": f"{{TOKEN={SECRET}}}"},
        {"ascend_env": {f"TOKEN:{SECRET}": None}},
        {"ascend_env": {"TOKEN": [SECRET]}},
        {"ascend_env": {"TOKEN": f"{SECRET}\0"}},
        {"ascend_env": {"MASTER_PORT": SECRET}},
        {"ascend_jobs": {"j": {"env": f"TOKEN={SECRET}"}}},
        {"ascend_jobs": {"j": [{"env": ENV}]}},
        {"ascend_jobs": {"j": f"env=TOKEN={SECRET}"}},
        {"ascend_jobs": {"j": {"devices": {"env": ENV}}}},
        {"ascend_jobs": {"j": {"devices": {"node1": "0", "env": ENV}}}},
        {"ascend_jobs": {"j": {"hosts": [{"env": ENV}]}}},
        {"ascend_jobs": {"j": {"model": {"config": "/m", "env": ENV}}}},
        {"ascend_jobs": {"j": {"memory_pools": [{"size": "1GiB", "env": ENV}]}}},
        {"ascend_jobs": {"j": {"envs": ENV}}},
        {"ascend_jobs": {"j": {}, "env": ENV}},
        {"ascend_jobs": {"j": {}, "env": f"TOKEN={SECRET}"}},
        {"ascend_jobs": {"j": {}, "env": [f"TOKEN={SECRET}"]}},
        {"ascend_jobs": {"hosts": "node1", "env": ENV}},
        {"ascend_jobs": [{"name": "j", "env": ENV}]},
        {"ascend_jobs": f"{{j: {{env: {{A: {'x' * 100}, TOKEN: {SECRET}"},
    ],
    ids=str,
)
def test_no_error_quotes_a_value(planned, variables):
    try:
        text = planned(**variables).text
    except AscendError as refusal:
        text = str(refusal)
    assert text and SECRET not in text


def test_a_port_clash_does_not_quote_a_port_from_env(planned):
    text = planned(ascend_jobs={"a": {"devices": "0-3", "env": {"MASTER_PORT": 29504}}, "b": {"devices": "4-7"}}).text
    assert "MASTER_PORT of job b both take" in text and "29504" not in text


@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        (f"{{'A': '{SECRET}', 'B': '{{{{ typo }}}}'}}: 'typo' is undefined", "'typo' is undefined"),
        (f"template error while templating string: unexpected '}}'. String: {{{{{SECRET}}}", "a template in it fails"),
        ("Attempt to use undecryptable variable: no vault secrets", "a vaulted value cannot be decrypted"),
    ],
)
@pytest.mark.parametrize("name", ["ascend_env", "ascend_jobs"])
def test_a_failed_template_is_not_quoted(name, failure, reason):
    class FailingAction:
        def template(self, _value, _variables):
            raise AscendError(failure)

    found = HostSettings(FailingAction()).read({name: "{{ x }}"})[name].reason
    assert found.startswith(reason) and SECRET not in found


@pytest.mark.parametrize(
    ("mode", "name", "warns"),
    [("0644", "HF_TOKEN", True), ("0640", "HF_TOKEN", False), ("0644", "TOKENIZERS_PARALLELISM", False)],
)
def test_a_secret_that_everyone_could_read_gets_a_warning(planned, mode, name, warns):
    warnings = planned(ascend_mode=mode, ascend_env={name: SECRET}).warnings
    assert [one.rule for one in warnings].count("env-readable") == warns
