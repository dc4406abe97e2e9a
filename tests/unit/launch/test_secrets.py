"""A job's secrets appear only in its scripts."""

import json
import os
import shlex
import stat
from dataclasses import replace
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plugins.module_utils.env_secrets import hide_in_diff, hide_values, script_values
from plugins.module_utils.errors import AscendError
from plugins.module_utils.host import Host
from plugins.module_utils.managed_file import Delivery, DesiredFile
from plugins.module_utils.packing import checksum, pack
from plugins.plugin_utils.ansible_api.hosts import HostSettings
from plugins.plugin_utils.plan.change_words import file_changes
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
@given(VALUES, VALUES, st.sampled_from(["TOKEN", "CPU_AFFINITY_CONF", "RANK_TABLE_FILE"]))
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


def job_script(planned, name, **job):
    return planned(ascend_jobs={"default": {"image": "image:1", **job}}).content(name=name).decode()


PLACES = {
    "option": lambda value: ("run.sh", {"command": ["a.py", "--api-key", value, "--lr", "0.1"]}),
    "option with =": lambda value: ("run.sh", {"command": ["a.py", f"--hf_token={value}"]}),
    "json": lambda value: ("run.sh", {"command": ["a.py", "--db", json.dumps({"password": value, "port": 1})]}),
    "shell": lambda value: ("run.sh", {"command": ["bash", "-c", f"a --token {shlex.quote(value)}"]}),
    "export": lambda value: ("run.sh", {"setup": ["cd /", f"export TOKEN={shlex.quote(value)}", "ls"]}),
    "url": lambda value: ("run.sh", {"setup": [f"pip install -i https://me:{quote(value, safe='')}@mirror/simple a"]}),
    "-e": lambda value: ("docker.sh", {"container_options": ["-e", f"TOKEN={value}"]}),
    "--env=": lambda value: ("docker.sh", {"container_options": [f"--env=DB_PASSWORD={value}"]}),
}
ODD_VALUES = st.lists(st.sampled_from(["Zq", *"'\"\n\\ $,;)}&@:=é"]), max_size=6).map(
    lambda parts: f"Zq{''.join(parts)}Zq"
)


@pytest.mark.parametrize("place", PLACES)
@settings(max_examples=12)
@given(ODD_VALUES, ODD_VALUES)
def test_a_diff_says_that_a_secret_outside_env_changes_and_shows_neither_value(planned, place, old, new):
    (name, old_job), (_name, new_job) = PLACES[place](old), PLACES[place](f"{new}2")
    old_text, new_text = job_script(planned, name, **old_job), job_script(planned, name, **new_job)
    before, after = hide_in_diff(name, old_text, new_text)
    assert "Zq" not in before + after + str(file_changes(name, [{"before": before, "after": after}]))
    assert "(hidden, changed)" in after and "(hidden)" in before
    assert "Zq" not in "".join(hide_in_diff(name, old_text, ""))


def test_a_diff_shows_the_rest_of_a_command(planned):
    command = "a.py --api-key k --max-num-batched-tokens {} --tokenizer /t"
    texts = [job_script(planned, "run.sh", command=command.format(count)) for count in (4096, 8192)]
    before, after = hide_in_diff("run.sh", *texts)
    assert after == texts[1].replace("\n    k\n", "\n    (hidden)\n") and before == after.replace("8192", "4096")


@pytest.mark.parametrize("edit", ["export HF_TOKEN={}", "curl -H 'X-Api-Key: {}' x", "a --password \\\n  {} 'open"])
@pytest.mark.parametrize("name", ["run.sh", "docker.sh"])
def test_a_diff_hides_a_secret_that_the_owner_added_to_a_released_script(name, edit):
    released = (REPOSITORY / "tests/release/6d22b92/super_pods/files/node1/etc/npuops/train" / name).read_text()
    assert hide_in_diff(name, released + edit.format(SECRET), "")[0] == released + edit.format("(hidden)")


def test_our_own_code_holds_nothing_that_counts_as_a_secret(planned):
    for framework in ("torch", "mindspore", "custom"):
        for name in ("run.sh", "docker.sh"):
            text = job_script(planned, name, framework=framework, setup=["true"], command="a.py")
            assert hide_in_diff(name, text, text) == (text, text) and not script_values(name, text)


def test_a_diff_does_not_show_what_a_killed_run_left(planned, tmp_path):
    left = tmp_path / ".env.sh.0123456789abcdef.npuops-tmp"
    left.write_text(script(planned, ENV))
    result = Delivery(Host(), {}, os.geteuid, True, diff_mode=True).deliver(DesiredFile(str(left)))
    assert result["diff"][0]["before"].startswith("sha256 ") and SECRET not in str(result)


@pytest.mark.parametrize("name", ["run.sh", "docker.sh", "proxy.sh"])
def test_the_backup_of_any_script_is_no_easier_to_read_than_the_new_one(tmp_path, name):
    (tmp_path / name).write_text("old")
    (tmp_path / name).chmod(0o755)
    delivery = Delivery(Host(), {checksum(b"new"): pack(b"new")}, os.geteuid, False, diff_mode=False, backup=True)
    result = delivery.deliver(DesiredFile(f"{tmp_path}/{name}", checksum(b"new"), mode="0700"))
    assert stat.S_IMODE(os.stat(result["backup_file"]).st_mode) == 0o700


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
        {"ascend_jobs": {"j": f"a.py --api-key {SECRET}"}},
        {"ascend_jobs": {"j": ["a.py", "--api-key", SECRET]}},
        {"ascend_jobs": {"j": {"command": {"api_key": SECRET}}}},
        {"ascend_jobs": {"j": {"command": [["--token", SECRET]]}}},
        {"ascend_jobs": {"j": {"command": ["a.py", "--token", {SECRET: None}]}}},
        {"ascend_jobs": {"j": {"command": ["a.py", "--token", [SECRET]]}}},
        {"ascend_jobs": {"j": {"command": f"a.py --token '{SECRET}"}}},
        {"ascend_jobs": {"j": {"setup": [{"curl -H 'Authorization": f"Bearer {SECRET}'"}]}}},
        {"ascend_jobs": {"j": {"setup": [{f"TOKEN={SECRET} echo a": "b"}]}}},
        {"ascend_jobs": {"j": {"container_options": {"-e": f"TOKEN={SECRET}"}}}},
        {"ascend_jobs": {"j": {"hosts": f"node1 --token {SECRET}"}}},
        {"ascend_jobs": {"j": {"image": f"-e TOKEN={SECRET} image"}}},
        {"ascend_jobs": {"j": {"framework": "vllm", "command": f"/m --port=x --api-key={SECRET}"}}},
        {"ascend_jobs": {"j": {"framework": "vllm", "prefill": f"--api-key {SECRET}"}}},
        {"ascend_jobs": {"j": {"framework": "vllm", "proxy": [f"http://me:{SECRET}@proxy"]}}},
        {"ascend_jobs": {"j": {}, "command": f"a.py --api-key {SECRET}"}},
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


@pytest.mark.parametrize("place", PLACES)
def test_a_secret_outside_env_gets_that_warning_too(planned, place):
    job = {**PLACES[place](SECRET)[1], "image": "image:1", "mode": "0644"}
    (message,) = (one.message for one in planned(ascend_jobs={"j": job}).warnings if one.rule == "env-readable")
    assert SECRET not in message
