from plugins.plugin_utils.ansible_api.action import _without_wrappers_traceback

WRAPPER = 'Traceback (most recent call last):\r\n  File "<stdin>", line 255, in _ansiballz_main\r\n'
FULL = "OSError: [Errno 28] No space left on device\r\n"


def test_a_full_tmp_is_named_in_place_of_ansibles_traceback():
    result = _without_wrappers_traceback({"failed": True, "module_stdout": WRAPPER + FULL})
    assert result.keys() == {"failed", "msg"} and "server: No space left on device. Make its /tmp" in result["msg"]


def test_a_crash_of_our_own_is_not_passed_off_as_that():
    ours = '  File "/tmp/payload.zip/ansible_collections/npuops/ascend/plugins/modules/_write_files.py", line 1\n'
    crash = {"failed": True, "module_stderr": WRAPPER + ours + FULL}
    assert _without_wrappers_traceback(crash) == crash
