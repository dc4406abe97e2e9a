import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.errors import AscendError
from plugins.plugin_utils.variable_names import VariableCheck, intended_variable, our_variables
from tests.support.data import REPOSITORY

# From Huawei's ascend-deployer.
DEPLOYER = "install_path cert_path python_version dmi dmi_info driver kernels toolkit toolbox nnae nnrt tfplugin deploy"
# CANN's environment variables in lower case, and names that an installer's role is likely to have.
LIKELY = (
    "home home_path opp_path work_path dir base_port device_id visible_devices version user uid gid node nodes venv "
    "driver_version model_path model_name model_type log_path log_level root_dir env_file host_id container_id ip"
)
RESERVED = "result log_dir wait start_timeout restart log_paths support_bundle maintenance versions fail_on"


def mistakes(**variables_by_host):
    check = VariableCheck()
    for host, variables in variables_by_host.items():
        check.add(host, variables, variables.get("ascend_ignored_variables", ()))
    try:
        check.refuse_mistakes()
    except AscendError as refusal:
        return str(refusal).splitlines()
    return []


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("ascend_onlyjobs", "ascend_only_jobs"),
        ("ascend_only_job", "ascend_only_jobs"),
        ("ascend_jobs_only", "ascend_only_jobs"),
        ("ascend-only-jobs", "ascend_only_jobs"),
        ("Ascend_onlyJobs", "ascend_only_jobs"),
        ("ASCEND_OWNER", "ascend_owner"),
        ("ascend_devices\u00a0", "ascend_devices"),
        ("acsend_only_jobs", "ascend_only_jobs"),
        ("ascend_host", "ascend_hosts"),
        ("ascend_job", "ascend_jobs"),
        ("ascend_device", "ascend_devices"),
        ("ascend_netwrok", "ascend_network"),
        ("ascend_npu_address", "ascend_npu_addresses"),
        ("ascend_kernel_cache", "ascend_kernel_ccache"),
    ],
)
def test_a_near_miss_is_refused_once_with_the_right_name(typed, meant):
    (line,) = mistakes(node1={typed: 1}, node2={}, node3={typed: 2})
    assert line.startswith(f"node1, node3: The variable {typed} is unknown. Did you mean {meant}? ")


def test_other_peoples_variables_and_our_own_are_legal():
    names = [f"ascend_{word}" for word in f"{DEPLOYER} {LIKELY} {RESERVED}".split()]
    names += ["ascend", "ASCEND_ROOT", "ASCEND_DEVICE", "ansible_host", "descend_jobs", "", 7, *our_variables()]
    assert mistakes(node1=dict.fromkeys(names, "{{ undefined }}")) == []


def test_every_variable_that_a_role_specifies_is_known():
    specs = [yaml.safe_load(path.read_text()) for path in REPOSITORY.glob("roles/*/meta/argument_specs.yml")]
    specified = {name for spec in specs for name in spec["argument_specs"]["main"]["options"]}
    assert our_variables() == {"ascend_hosts", "ascend_jobs", *specified}


@pytest.mark.parametrize(
    "variables",
    [
        {"ascend_job": 1, "ansible_facts": {"ascend_job": 1}},
        {"ascend_job": 1, "ansible_loop_var": "ascend_job"},
        {"ascend_job": {"changed": False, "rc": 0}},
        {"ascend_job": 1, "ascend_ignored_variables": ["ascend_job"]},
    ],
)
def test_a_fact_a_loops_item_a_result_and_a_listed_name_are_legal(variables):
    assert mistakes(node1=variables) == []


@given(st.sampled_from(sorted(name for name in our_variables() if len(name) > 12)), st.data())
def test_any_one_slip_in_a_name_is_caught(name, data):
    at = data.draw(st.integers(0, len(name) - 2))
    start, letter, rest = name[:at], name[at], name[at + 1 :]
    slips = [start + rest, start + letter * 2 + rest, start + "q" + rest, start + rest[0] + letter + rest[1:]]
    typed = data.draw(st.sampled_from(slips))
    assert typed in (*our_variables(), "ascend_model_type", "ascend_version", "ascend_log_path") or intended_variable(
        typed
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ascend_jobs: {a: {}, ascend_only_jobs: a}", "ascend_only_jobs is inside ascend_jobs, "),
        ("ascend_jobs: {a: {ascend_only_jobs: a}}", "ascend_only_jobs is inside ascend_jobs.a, "),
        ("ascend_jobs: {a: {env: {ascend_devices: 0}}}", "ascend_devices is inside ascend_jobs.a.env, "),
        ("ascend_env: {A: 1, ascend_devices: 0}", "ascend_devices is inside ascend_env, "),
        ("ascend_network: {mtu: 9000, ascend_jobs: {a: }}", "ascend_jobs is inside ascend_network, "),
        ("ascend_jobs:\ntrain: {devices: 0}", "the variable train looks like a job"),
    ],
)
def test_a_variable_at_the_wrong_level_is_refused(text, expected):
    (line,) = mistakes(node1=yaml.safe_load(text))
    assert expected in line


@pytest.mark.parametrize(
    "text", ["ascend_jobs:\nother: {a: 1}", "ascend_jobs: {}\nfile: {mode: x}", "ascend_jobs: {a: {ascend_env: {}}}"]
)
def test_what_harms_no_other_job_does_not_refuse_the_run(text):
    assert mistakes(node1=yaml.safe_load(text)) == []
