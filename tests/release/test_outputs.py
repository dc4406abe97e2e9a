"""Today's playbooks write what each release wrote, and accept what users stored with it."""

import copy
import json
import re

import pytest

from tests.release.recording import CHECKOUT, RELEASES, load
from tests.release.scenario import CONTROLLER, Cluster, read_scenario
from tests.release.scripts import SCRIPTS, lost_behaviour

RECORDED = [path.parent for release in RELEASES for path in sorted(release.glob("*/report.json"))]
BROUGHT_UP = [path for path in RECORDED if read_scenario(path.name)["playbooks"]]
# Slurm's nodes have gained their memory.
REAL_MEMORY = re.compile(r" RealMemory=\d+")


def without_host_nic(text):
    """A table without device addresses has lost its host_ip, with which HCCL used the host's NIC."""
    return re.sub(r' *"host_ip": .*\n', "", text) if '"device_ip": ""' in text else text


def each_of(recordings):
    return pytest.mark.parametrize("path", recordings, ids=lambda path: f"{path.parent.name}-{path.name}")


@pytest.fixture
def recorded(path):
    return load(path)


@pytest.fixture
def fresh(path, tmp_path):
    return Cluster(CHECKOUT, tmp_path, read_scenario(path.name))


@pytest.fixture
def restored(fresh, recorded):
    fresh.restore(recorded.entries, recorded.set_calls)
    return fresh


def lost_values(old, new, place=""):
    """Where `new` lacks a key of `old`, or has another value. It may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            if key in new:
                yield from lost_values(old[key], new[key], f"{place}/{key}")
            else:
                yield f"{place}/{key} is gone"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (old_item, new_item) in enumerate(zip(old, new)):
            yield from lost_values(old_item, new_item, f"{place}/{index}")
    elif type(old) is not type(new) or old != new:
        yield f"{place} was {json.dumps(old)}, and is {json.dumps(new)}"


def without_wording(item, *keys):
    """The keys must stay, but their text may change."""
    return {key: type(value).__name__ if key in keys else value for key, value in item.items()}


def comparable_facts(facts):
    return {
        host: {**values, "unknown": [without_wording(one, "reason", "fix") for one in values["unknown"]]}
        for host, values in facts.items()
    }


def without_processes(facts, recorded):
    """Every run now reads the processes. The release did so only where it set the network."""
    for host, values in facts.items():
        if "processes" not in recorded[host]["subsets"]:
            values["subsets"].remove("processes")
            values["unknown"] = [one for one in values["unknown"] if one["fact"] != "processes"]
            values["devices"] = [{**device, "processes": None} for device in values["devices"]]
    return facts


def comparable_report(report):
    def identity(finding):
        return [str(finding.get(key)) for key in ("severity", "rule", "job", "host", "hosts", "device")]

    comparable = {key: copy.deepcopy(value) for key, value in report.items() if key != "time"}
    for key in ("findings", "waived"):
        comparable[key] = [without_wording(one, "message", "fix") for one in sorted(report[key], key=identity)]
    for server in comparable["servers"]:
        # An Arm A3 has no such counters, so they no longer count as not checked.
        if "not_checked" in server:
            server["not_checked"] = [one for one in server["not_checked"] if one["check"] != "pcie_counters"]
        # Today's simulator also counts the link drops that setting the network causes.
        for history in (device.get("counters", {}).get("link_history", {}) for device in server["devices"]):
            history.update(dict.fromkeys(history, 0))
    return comparable


def comparable_record(text):
    """The scripts may change. What they are made for must not, or bringup would refuse a job that runs."""
    record = json.loads(text)
    for name in SCRIPTS:
        del record["files"][name]["sha256"]
    return record


def assert_same_files(written, recorded):
    records = [name.replace("/hccl.json", "/job.json") for name in recorded if re.search("/npuops/.*/hccl.json", name)]
    assert sorted(written) == sorted({*recorded, *records})
    for name, entry in recorded.items():
        if name.rpartition("/")[2] in SCRIPTS:
            assert lost_behaviour(name, recorded, written) == []
        elif name.endswith("/job.json"):
            assert comparable_record(written[name].text) == comparable_record(entry.text), name
        else:
            old = REAL_MEMORY.sub("", without_host_nic(entry.text or ""))
            assert REAL_MEMORY.sub("", written[name].text or "") == old, name
        assert written[name].mode == entry.mode, name


@each_of(BROUGHT_UP)
def test_the_playbooks_write_the_recorded_files_npu_settings_and_facts(fresh, recorded):
    run = fresh.run(*fresh.scenario["playbooks"])
    assert (run.status, run.changed) == (0, True), run.output
    assert_same_files(fresh.written(), recorded.entries)
    assert fresh.set_calls() == recorded.set_calls
    facts = without_processes(fresh.cached_facts(), recorded.facts)
    assert list(lost_values(comparable_facts(recorded.facts), comparable_facts(facts))) == []


@each_of(BROUGHT_UP)
def test_servers_that_hold_the_recorded_files_need_only_new_scripts_and_then_pass_check(restored, recorded):
    run = restored.run(*restored.scenario["playbooks"], "check")
    assert (run.status, run.changed) == (0, True), run.output
    assert_same_files(restored.written(), recorded.entries)
    assert restored.set_calls() == recorded.set_calls
    assert list(lost_values(comparable_report(recorded.report), comparable_report(restored.report()))) == []


@each_of([path for path in RECORDED if path not in BROUGHT_UP])
def test_check_gives_the_recorded_report_of_a_faulty_cluster(fresh, recorded):
    run = fresh.run("check")
    assert run.status == 2, run.output
    assert list(lost_values(comparable_report(recorded.report), comparable_report(fresh.report()))) == []


@each_of([path for path in BROUGHT_UP if path.name == "super_pods"])
def test_recorded_facts_in_the_cache_give_a_limited_run_the_recorded_files(fresh, recorded):
    fresh.cache_facts(recorded.facts)
    run = fresh.run("bringup", options=["--limit", "node1"])
    assert run.status == 0, run.output
    written = {name: entry for name, entry in fresh.written().items() if not name.startswith(f"{CONTROLLER}/")}
    assert_same_files(written, {name: entry for name, entry in recorded.entries.items() if name.startswith("node1/")})
