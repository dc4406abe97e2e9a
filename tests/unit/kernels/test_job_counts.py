"""CANN's own job count, ours, and the files that they are read from."""

import math
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.errors import AscendError
from plugins.module_utils.host import Host
from plugins.module_utils.kernels.build_environment import Resources, Settings, cann_jobs, read_resources, size_builds
from simulator.toolchain import set_resources
from tests.support.kernels import put

GIB = 1 << 30
SWITCH, OLD, NEW = "TILINGKEY_PAR_COMPILE", "ASCENDC_PAR_COMPILE_JOB", "TILINGKEY_PARALLEL_JOB"


@pytest.mark.parametrize(
    ("environ", "count", "reason"),
    [
        ({SWITCH: "1", OLD: "x", NEW: "9"}, 1, "parent make"),
        ({OLD: "1", NEW: "4"}, 382, "not one"),
        ({OLD: "5", NEW: "junk"}, 5, f"overrides {NEW}"),
        ({OLD: "0"}, 1, "limited to the range 1 to 382"),
        ({OLD: "999"}, 382, "limited to"),
        ({OLD: "", NEW: "4"}, None, "raises an error"),
        ({NEW: "1"}, 1, f"{NEW}=1"),
        ({NEW: " 100 ", SWITCH: "0"}, 100, f"{NEW}=100"),
        ({NEW: "-3"}, 1, "limited to"),
        ({NEW: "383"}, 382, "limited to"),
        ({NEW: "4.0"}, None, "raises an error"),
        ({NEW: "7", SWITCH: "true"}, 7, "acts as 0"),
        ({SWITCH: ""}, 64, "acts as 0"),
        ({}, 64, "default for ascend910b"),
    ],
)
def test_cann_on_192_cpus(environ, count, reason):
    found = cann_jobs(environ, 192, "ascend910b")
    assert (found.count, found.cap) == (count, 382)
    assert reason in found.reason


@pytest.mark.parametrize(
    ("soc", "cpus", "keys", "count"),
    [
        *((soc, 192, None, 8) for soc in ("ascend910", "ascend310p", "ascend610")),
        *((soc, 192, None, 64) for soc in ("ascend910b", "ascend910_93", "ascend310b", "ascend950")),
        ("ascend910b", 16, None, 30),
        ("ascend910b", 1, None, 1),
        ("ascend910b", 192, 5, 5),
        (None, 192, None, None),
        (None, 192, 8, 8),
        (None, 4, None, 6),
    ],
)
def test_canns_default_follows_the_chip_the_cap_and_the_keys(soc, cpus, keys, count):
    assert cann_jobs({}, cpus, soc, keys).count == count


@given(st.dictionaries(st.sampled_from([SWITCH, OLD, NEW]), st.text() | st.integers().map(str)), st.integers(1, 999))
def test_canns_count_is_never_outside_its_cap(environ, cpus):
    assert cann_jobs(environ, cpus, "ascend950").count in (None, 1, *range(2 * cpus - 1))


@pytest.mark.parametrize(
    ("resources", "settings", "jobs"),
    [
        (Resources(192, 1500 * GIB), {}, 192),
        (Resources(192, 256 * GIB), {}, 62),
        (Resources(192, 256 * GIB), {"concurrent_builds": 4}, 15),
        # The pod in which vllm-ascend's 32 compilers were killed.
        (Resources(192, 1500 * GIB, 16, 24 * GIB), {}, 4),
        (Resources(192, 1500 * GIB, 2.5), {}, 3),
        (Resources(192, 1500 * GIB, None, 0), {}, 1),
        (Resources(8, 4 * GIB), {}, 1),
        (Resources(192, 12 * GIB), {"job_memory_gib": 0.1, "reserved_memory_gib": 0}, 120),
    ],
)
def test_our_count(resources, settings, jobs):
    assert size_builds(resources, Settings(**settings)).jobs == jobs


@given(st.integers(1, 512), st.integers(1, 2048), st.integers(1, 16), st.integers(0, 64), st.integers(1, 9))
def test_our_count_is_the_largest_that_fits(cpus, memory, each, reserve, builds):
    jobs = size_builds(Resources(cpus, memory * GIB), Settings(each, reserve, builds)).jobs
    fitting = [n for n in range(1, 513) if n * builds <= cpus and n * builds * each + reserve <= memory]
    assert jobs == max(fitting, default=1) <= max(1, 2 * cpus - 2)


@pytest.mark.parametrize("name", ["job_memory_gib", "reserved_memory_gib", "concurrent_builds"])
@pytest.mark.parametrize("value", [-1, math.nan, math.inf])
def test_a_setting_out_of_range_is_refused_by_name(name, value):
    with pytest.raises(AscendError, match=f"ascend_kernel_{name} is"):
        Settings(**{name: value})


V1_UNLIMITED = "9223372036854771712"


@pytest.mark.parametrize(
    ("membership", "files", "limits"),
    [
        ("0::/", {"cpu.max": "1600000 100000", "memory.max": str(24 * GIB)}, (16, 24 * GIB)),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/b/memory.max": "max"}, (None, None)),
        (
            "0::/user.slice/a:b",
            {"user.slice/memory.max": "5", "user.slice/a:b/memory.max": "9", "user.slice/a:b/cpu.max": "50000 100000"},
            (0.5, 5),
        ),
        (
            "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n3:cpuset:/\n0::/",
            {
                "memory/memory.limit_in_bytes": "7",
                "cpu,cpuacct/cpu.cfs_quota_us": "400000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
            },
            (4, 7),
        ),
        (
            "4:memory:/a\n1:cpu:/a",
            {
                "memory/a/memory.limit_in_bytes": V1_UNLIMITED,
                "memory/other/memory.limit_in_bytes": "1",
                "cpu/a/cpu.cfs_quota_us": "-1",
                "cpu/a/cpu.cfs_period_us": "100000",
            },
            (None, None),
        ),
    ],
)
def test_the_tightest_cgroup_limit_counts(tmp_path, membership, files, limits):
    set_resources(tmp_path, 192, 1024)
    put(put(tmp_path, {"proc/self/cgroup": membership}) / "sys/fs/cgroup", files)
    assert read_resources(Host(str(tmp_path))) == Resources(192, 1024 * GIB, *limits)


def test_only_online_cpus_of_the_mask_count(tmp_path):
    set_resources(tmp_path, 8, 16)
    put(tmp_path, {"proc/self/status": "Name:\tpython\nCpus_allowed_list:\t0,5-255\n"})
    assert read_resources(Host(str(tmp_path))).cpus == 4


def test_a_prefix_without_proc_has_this_machines_resources(tmp_path):
    found = read_resources(Host(str(tmp_path)))
    assert found.cpus == len(os.sched_getaffinity(0))
    assert found.memory_bytes == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@given(st.text("0123456789 max-\n:/.,²"))
def test_odd_kernel_files_never_break_the_count(tmp_path, text):
    set_resources(tmp_path, 4, 64)
    names = ("proc/self/status", "sys/fs/cgroup/cpu.max", "sys/fs/cgroup/memory.max")
    put(tmp_path, {**dict.fromkeys(names, text), "proc/self/cgroup": f"0::/\n{text}"})
    assert 1 <= size_builds(read_resources(Host(str(tmp_path))), Settings()).jobs <= 4
