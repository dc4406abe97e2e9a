"""npu_facts and the role discover, when something is amiss."""

KEEP_FACTS = {"set_fact": {"results": "{{ ansible_facts }}"}}


def test_a_missing_tool_is_a_warning_and_a_bad_option_a_failure(cluster):
    made = cluster({"hardware": "a2", "missing_tools": ["npu-smi"]})
    run = made.play([KEEP_FACTS], roles=["npuops.ascend.discover"])
    assert run.status == 0 and "Could not read devices: npu-smi is not in" in run
    (result,) = made.module("npu_facts", [{"root": "/no/such/directory"}])
    assert result["failed"] and "Correct ascend_root" in result["msg"]
