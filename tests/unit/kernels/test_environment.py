"""Finding the toolchain, and the two scripts that users source."""

import os
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plugins.module_utils.errors import AscendError
from plugins.module_utils.host import Host
from plugins.module_utils.installation import Installation
from plugins.module_utils.kernels.build_environment import Settings
from plugins.module_utils.kernels.inspection import inspect, write_environment
from plugins.module_utils.kernels.scripts import operators_script
from simulator.toolchain import lend_program
from tests.support.kernels import equip, need, put, shellcheck, sourced

ASCEND = "/usr/local/Ascend"
AWKWARD = "/a b/$(touch x)/`y`/it's/\"*[a]/\u2019昇腾\\"


@pytest.fixture
def root(cluster):
    return cluster({"hardware": "a2"}).root()


def host(root, path="/usr/bin:/bin"):
    return Host(str(root), environ={"PATH": path})


@pytest.mark.parametrize(
    ("layout", "bisheng", "linker", "set_env"),
    [
        ("toolkit", *["ascend-toolkit/latest/compiler/ccec_compiler/bin"] * 2, "ascend-toolkit"),
        ("cann", "cann/tools/bisheng_compiler/bin", "cann/aarch64-linux/ccec_compiler/bin", "cann"),
    ],
)
def test_both_layouts_are_found(root, layout, bisheng, linker, set_env):
    need("ccache")
    equip(root, layout=layout, version="8.9")
    lend_program(root, "ccache")
    found = inspect(host(root))
    assert found.toolchain.tools == {
        "bisheng": f"{ASCEND}/{bisheng}/bisheng",
        **{name: f"{ASCEND}/{linker}/{name}" for name in ("ccec", "ld.lld")},
        **{name: f"/usr/bin/{name}" for name in ("ar", "make", "ccache")},
    }
    assert found.toolchain.set_env == f"{ASCEND}/{set_env}/set_env.sh"
    assert found.toolchain.version == Installation(host(root)).cann_version() == "8.9"
    assert (list(found.warnings()), found.as_dict()["unknown"]) == ([], {})


def test_without_latest_the_newest_release_is_taken(root):
    equip(root)
    releases = root / "usr/local/Ascend/ascend-toolkit"
    shutil.copytree(releases / "latest", releases / "8.2.RC1")
    (releases / "latest").rename(releases / "8.10.0")
    assert inspect(host(root)).toolchain.home == f"{ASCEND}/ascend-toolkit/8.10.0"


@pytest.mark.parametrize(
    ("hardware", "soc"),
    [("910a", "ascend910"), ("a2", "ascend910b"), ("a3", "ascend910_93"), ("310b", "ascend310b"), ("none", None)],
)
def test_the_chip_has_canns_short_name(cluster, hardware, soc):
    found = inspect(host(cluster({"hardware": hardware}).root())).as_dict()
    assert (found["soc"], "soc" in found["unknown"]) == (soc, soc is None)


def test_debians_linker_is_reported_only_while_it_comes_first(root):
    need("ld.lld")
    equip(root)
    lend_program(root, "ld.lld")
    own = f"{ASCEND}/ascend-toolkit/latest/compiler/ccec_compiler/bin"
    shadowed = inspect(host(root, f"/usr/bin:{own}"))
    assert shadowed.shadowing_linker == "/usr/bin/ld.lld"
    assert f"put {own} first on PATH" in next(shadowed.warnings())
    assert inspect(host(root, f"{own}:/usr/bin:/bin")).shadowing_linker is None

    shutil.copy(root / own[1:] / "ld.lld", root / "usr/bin")
    assert inspect(host(root)).shadowing_linker is None


def test_the_script_replaces_overriding_variables_and_keeps_text_as_text(root):
    need("ccache")
    equip(root)
    lend_program(root, "ccache")
    chosen = Settings(log_dir=AWKWARD, coverage=True, ccache=True)
    _result, warnings = write_environment(host(root), "/my config/", chosen, False, False)
    script = root / "my config/kernel_build.sh"
    found = sourced(script, TILINGKEY_PAR_COMPILE="1", ASCENDC_PAR_COMPILE_JOB="1")
    assert {name: value for name, value in found.items() if name.startswith(("ASCEND", "TILING", "MAX"))} == {
        "TILINGKEY_PARALLEL_JOB": "3",
        "MAX_JOBS": "3",
        "ASCENDC_BUILD_LOG_DIR": AWKWARD,
        "ASCENDC_COV": "1",
        "ASCENDC_CCACHE_EXECUTABLE": "/usr/bin/ccache",
    }
    assert ["without quotes" in warning for warning in warnings] == [True]
    shellcheck(script)


def test_free_memory_and_a_slightly_different_total_change_nothing(root):
    equip(root, memory_gib=21)
    assert write_environment(host(root), "/etc/npuops", Settings(), False, False)[0]["changed"]
    put(root, {"proc/meminfo": "MemTotal:  22000000 kB\nMemFree: 1 kB\nMemAvailable: 1 kB\n"})
    assert not write_environment(host(root), "/etc/npuops", Settings(), False, False)[0]["changed"]


def test_too_little_memory_and_a_missing_ccache_only_warn(root):
    equip(root, memory_gib=8)
    result, warnings = write_environment(host(root), "/etc/npuops", Settings(ccache=True), False, False)
    assert result["variables"] == {"TILINGKEY_PARALLEL_JOB": "1", "MAX_JOBS": "1"}
    assert "even one job may be killed" in warnings[0] and "ccache was not found" in warnings[1]


@pytest.mark.parametrize("path", ["logs", "~/logs", "/a\nb", "/" + "a" * 1024])
def test_a_log_directory_that_is_not_an_absolute_path_is_refused(root, path):
    with pytest.raises(AscendError, match="ascend_kernel_log_dir is"):
        write_environment(host(root), "/etc/npuops", Settings(log_dir=path), False, False)
    assert not (root / "etc/npuops").exists()


PATHS = st.sampled_from(["/a", "/a/b", "/b", "/*", "/a?", AWKWARD])


@settings(max_examples=40)
@given(st.lists(PATHS, min_size=1, unique=True), st.lists(PATHS), st.integers(1, 2), st.sampled_from(["bash", "sh"]))
def test_operators_come_first_in_their_order_and_once(tmp_path, ours, before, times, shell):
    script = put(tmp_path, {"operators.sh": operators_script(ours)}) / "operators.sh"
    given_before = {"ASCEND_CUSTOM_OPP_PATH": os.pathsep.join(before)} if before else {}
    found = sourced(script, times, shell, **given_before)
    assert found["ASCEND_CUSTOM_OPP_PATH"].split(":") == ours + [path for path in before if path not in ours]
    assert found["LD_LIBRARY_PATH"].split(":") == [f"{path}/op_api/lib" for path in ours]


def test_the_operators_script_passes_shellcheck(tmp_path):
    shellcheck(put(tmp_path, {"operators.sh": operators_script([AWKWARD, "/a"])}) / "operators.sh")
