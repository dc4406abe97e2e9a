"""Operator projects and packages, made with real CMake, make, ar and makeself around the simulator's compiler.

They have the habits of Huawei's that matter here: -j16 whatever the environment says, a make whose status is
ignored, and paths without quotes.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
from functools import cache
from itertools import accumulate
from pathlib import Path

from simulator.toolchain import COMPILE_LOG, add_toolchain, set_resources
from tests.support.programs import program

INSTALLER = """\
#!/bin/bash
for word; do case $word in --install-path=*) target=${word#*=} ;; esac; done
vendor=$(ls packages/vendors)
[ -d $target ] || exit 1
mkdir -p $target/vendors/$vendor/bin
cp -r packages/vendors/$vendor/* $target/vendors/$vendor/
echo "export ASCEND_CUSTOM_OPP_PATH=$target/vendors/$vendor:" >$target/vendors/$vendor/bin/set_env.bash
chmod -R 550 $target/vendors/$vendor
"""
SUCCEEDS = "echo SUCCESS"

_CMAKE_LISTS = """\
cmake_minimum_required(VERSION 3.19)
project(opp NONE)
function(@COMMAND@)
  cmake_parse_arguments(KERNEL "" "" OPTIONS ${ARGN})
  set_property(GLOBAL PROPERTY kernel_options ${KERNEL_OPTIONS})
endfunction()
add_subdirectory(op_kernel)
get_property(options GLOBAL PROPERTY kernel_options)
if(NOT EXISTS "${ASCEND_CANN_PACKAGE_PATH}")
  message(FATAL_ERROR "No CANN in ${ASCEND_CANN_PACKAGE_PATH}")
endif()
add_custom_target(binary)
foreach(op add mul)
  add_custom_target(${op} bash ${CMAKE_SOURCE_DIR}/compile_op.sh ${op} ${CMAKE_SOURCE_DIR}
    ${ASCEND_COMPUTE_UNIT} ${options} "$(MAKE)")  # Naming $(MAKE) hands the job slots on.
  add_dependencies(binary ${op})
endforeach()
add_custom_target(pack bash ${CMAKE_SOURCE_DIR}/pack.sh ${vendor_name} ${CMAKE_SOURCE_DIR} custom_opp_debian_any.run)
"""
_COMPILE_OP = """\
op=$1 source=$2/op_kernel/kernel.cpp
shift 2
{
    echo ".PHONY: all"
    echo "all: $(printf "$op%s.o " 1 2 3 4)"
    printf '%%.o:\\n\\t$(ASCENDC_CCACHE_EXECUTABLE) bisheng %s -o $@ %s\\n' "$*" $source
} >$op.mk
if [ "${TILINGKEY_PAR_COMPILE-1}" = 1 ]; then make -f $op.mk; else make -f $op.mk -j $TILINGKEY_PARALLEL_JOB; fi
[ -z "${ASCENDC_BUILD_LOG_DIR-}" ] || echo "coverage ${ASCENDC_COV-0}" >$ASCENDC_BUILD_LOG_DIR/$op.log
touch ${op}0.o
ld.lld -m aicorelinux -o $op.bin $op?.o
"""
_PACK = """\
set -e
mkdir -p stage/packages/vendors/$1/op_api/lib
ar rc stage/packages/vendors/$1/op_api/lib/kernels.a *.bin
install $2/install.sh stage
makeself --quiet --header $2/header.sh stage $3 operators ./install.sh
"""
_TEMPLATE_BUILD = """\
set -e
here=$(realpath $(dirname $0))
cmake -S $here -B build_out --preset=default
cmake --build build_out --target binary -j16
cmake --build build_out --target pack
"""
_OPS_BUILD = """\
set -e
echo "arguments: $*; MAX_JOBS=$MAX_JOBS"
for word; do case $word in --ops=* | --soc=* | --vendor_name=*) declare "${word#--}" ;; esac; done
mkdir build build_out
cd build
for op in ${ops//;/ }; do bash ../compile_op.sh $op .. $soc; done
bash ../pack.sh ${vendor_name}_transformer .. cann-ops-transformer.run
cp *.run ../build_out
"""


def need(*programs):
    for name in programs:
        program(name)


def equip(root, cpus=16, memory_gib=20, **toolchain):
    """By default the memory allows three jobs."""
    need("make", "ar")
    add_toolchain(root, **toolchain)
    set_resources(root, cpus, memory_gib)


def put(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@cache
def huawei_header():
    """makeself's header, changed to act as Huawei's does: it passes on the flags it knows, and refuses `--`."""
    need("makeself")
    program = Path(shutil.which("makeself")).resolve()
    places = (program.parent / "makeself-header.sh", program.parents[1] / "share/makeself/makeself-header.sh")
    stock = next(place for place in places if place.exists()).read_text()
    ours = '    --install-path=*)\n\tscriptargs="\\$scriptargs \\$1"\n\tshift ;;\n    -*)\n\tMS_Help\n\texit 1 ;;\n'
    header, count = re.subn(r"    --\)\n.*?exit 1\n\t;;\n", lambda _match: ours, stock, count=1, flags=re.DOTALL)
    assert count == 1
    return header


def project(directory, kernel="// add\n", takes_ops=False, options_command="add_ops_compile_options"):
    need("cmake", "makeself")
    variables = {
        "vendor_name": "customize",
        "ASCEND_COMPUTE_UNIT": "ascend310b",
        "ASCEND_CANN_PACKAGE_PATH": "/nowhere",
    }
    preset = {
        "name": "default",
        "generator": "Unix Makefiles",
        "binaryDir": "${sourceDir}/build_out",
        "cacheVariables": {name: {"type": "STRING", "value": value} for name, value in variables.items()},
    }
    files = {
        "op_kernel/kernel.cpp": kernel,
        "compile_op.sh": _COMPILE_OP,
        "pack.sh": _PACK,
        "install.sh": INSTALLER + SUCCEEDS,
        "header.sh": huawei_header(),
        "build.sh": _OPS_BUILD if takes_ops else _TEMPLATE_BUILD,
    }
    if not takes_ops:
        files["CMakePresets.json"] = json.dumps({"version": 1, "configurePresets": [preset]})
        files["CMakeLists.txt"] = _CMAKE_LISTS.replace("@COMMAND@", options_command)
        files["op_kernel/CMakeLists.txt"] = ""
    return put(directory, files)


def ready_package(path, vendor="customize", content="one", ending=SUCCEEDS, stock=False):
    """`ending` is the installer's last line."""
    path.write_bytes(_package_bytes(vendor, content, ending, stock))
    path.chmod(0o755)
    return path


# makeself starts dozens of processes, and many tests use the same package.
@cache
def _package_bytes(vendor, content, ending, stock):
    files = {
        "stage/install.sh": INSTALLER + ending,
        f"stage/packages/vendors/{vendor}/op_api/lib/kernels.a": content,
        "header.sh": huawei_header(),
    }
    header = [] if stock else ["--header", "./header.sh"]
    with tempfile.TemporaryDirectory() as directory:
        work = put(Path(directory), files)
        (work / "stage/install.sh").chmod(0o755)
        command = ["makeself", "--quiet", *header, "stage", "made.run", "ops", "./install.sh"]
        subprocess.run(command, cwd=work, check=True)
        return (work / "made.run").read_bytes()


def compiles(root):
    """The simulated compiler's calls, each as its process id and its arguments."""
    return [line.split()[1:] for line in (root / COMPILE_LOG).read_text().splitlines() if line.startswith("start")]


def most_at_once(root):
    lines = (root / COMPILE_LOG).read_text().splitlines()
    return max(accumulate(1 if line.startswith("start") else -1 for line in lines))


def sourced(script, times=1, shell="bash", **before):
    """The environment after sourcing a script under set -eu."""
    command = [shell, "-euc", '. "$0"; ' * times + "env -0", script]
    output = subprocess.run(command, env={"PATH": os.environ["PATH"], **before}, check=True, capture_output=True).stdout
    return dict(entry.split("=", 1) for entry in output.decode().split("\0") if entry)


def shellcheck(*scripts):
    need("shellcheck")
    done = subprocess.run(["shellcheck", *scripts], capture_output=True, text=True)
    assert (done.stdout, done.returncode) == ("", 0)


def kernels_in_use(root, config_dir="etc/npuops"):
    """What a job would load, vendor by vendor, in the order of their priority."""
    paths = sourced(root / config_dir / "operators.sh")["ASCEND_CUSTOM_OPP_PATH"].split(":")
    return [(root / path.lstrip("/") / "op_api/lib/kernels.a").read_text() for path in paths]


def snapshot(directory):
    """Every entry with its inode and time, except the simulator's own logs."""
    paths = (path for path in directory.rglob("*") if "simulator" not in path.parts)
    return {path: (path.lstat().st_ino, path.lstat().st_mtime_ns) for path in paths}
