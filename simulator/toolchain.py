"""Adds a simulated CANN toolchain, and the kernel's files about CPUs and memory, to a server's tree.

The directories are where CANN has them. The programs are not Huawei's: the compiler copies its source and logs its
call, and the linker joins files. Both take `-o OUTPUT` and then their inputs.
"""

from __future__ import annotations

import shlex
import shutil
from pathlib import Path

from .description import SimulatorError
from .ports import STATE

COMPILE_LOG = f"{STATE}/compiles.log"

_ASCEND = "usr/local/Ascend"
# Each layout's home, the directory of its set_env.sh, and the directories of bisheng and of ccec and ld.lld.
_LAYOUTS = {
    "toolkit": ("ascend-toolkit/latest", "ascend-toolkit", "compiler/ccec_compiler/bin", "compiler/ccec_compiler/bin"),
    "cann": ("cann", "cann", "tools/bisheng_compiler/bin", "{arch}-linux/ccec_compiler/bin"),
}
_COMPILER = """\
# A source's line "#error" fails, "// hang" never ends, and "// meet N" waits until N compiles have started.
log=$(dirname "$0")/{log}
options=$*
while [ "$1" != -o ]; do shift; done
echo "start $$ $options" >>"$log"
trap 'echo "end $$" >>"$log"' EXIT
if grep '^#error' "$3" >&2; then exit 1; fi
if grep -q '^// hang' "$3"; then sleep 600; fi
meet=$(sed -n 's|^// meet ||p' "$3")
if [ -n "$meet" ]; then
    for _ in $(seq 300); do [ "$(grep -c ^start "$log")" -ge "$meet" ] && break; sleep 0.1; done
    sleep 0.2
fi
cp "$3" "$2"
"""
_LINKER = """\
while [ $# -gt 0 ] && [ "$1" != -o ]; do shift; done
[ $# -gt 2 ] || exit 1
output=$2
shift 2
cat "$@" >"$output"
"""
_SET_ENV = """\
ASCEND_HOME_PATH=$(cd "$(dirname "${{BASH_SOURCE[0]}}")/{home}" && pwd)
export ASCEND_HOME_PATH ASCEND_OPP_PATH="$ASCEND_HOME_PATH/opp"
export PATH="$ASCEND_HOME_PATH/{compiler}:$PATH"
"""


def add_toolchain(root: Path, layout: str = "toolkit", version: str = "8.2.RC1", arch: str = "aarch64") -> None:
    """Install the toolchain. `layout` is toolkit, as in CANN 8.1, or cann. make and ar are the machine's own."""
    if layout not in _LAYOUTS:
        raise SimulatorError(f"The toolchain layout {layout!r} is unknown. Use: {', '.join(_LAYOUTS)}.")
    home_name, setup, compiler, others = (name.format(arch=arch) for name in _LAYOUTS[layout])
    shutil.rmtree(root / _ASCEND / "ascend-toolkit", ignore_errors=True)
    home = root / _ASCEND / home_name
    for path in (home / compiler / "bisheng", home / others / "ccec"):
        up = "../" * len(path.parent.relative_to(root / "usr/local").parts)
        _program(path, _COMPILER.format(log=up + COMPILE_LOG.removeprefix("usr/local/")))
    _program(home / others / "ld.lld", _LINKER)
    for name in ("make", "ar"):
        lend_program(root, name)
    relative_home = home.relative_to(root / _ASCEND / setup)
    _put(root / _ASCEND / setup / "set_env.sh", _SET_ENV.format(home=relative_home, compiler=compiler))
    _put(home / f"{arch}-linux/ascend_toolkit_install.info", f"version={version}\narch={arch}\n")
    _put(home / "tools/mssanitizer/lib64/stand-in", "")
    _put(root / "proc/sys/kernel/arch", f"{arch}\n")
    _put(root / COMPILE_LOG, "").chmod(0o666)


def set_resources(root: Path, cpus: int, memory_gib: float) -> None:
    """Give the server this many CPUs and this much memory. Over SSH it has no effect: /proc is the machine's."""
    _put(root / "sys/devices/system/cpu/online", f"0-{cpus - 1}\n")
    _put(root / "proc/self/status", f"Cpus_allowed_list:\t0-{cpus - 1}\n")
    _put(root / "proc/meminfo", f"MemTotal:       {int(memory_gib * 2**20)} kB\n")


def lend_program(root: Path, name: str) -> None:
    """Lets an embedded server have one of the machine's programs in /usr/bin."""
    real = shutil.which(name)
    if real is None:
        raise SimulatorError(f"This machine has no {name}. Install it.")
    _program(root / "usr/bin" / name, f'exec {shlex.quote(real)} "$@"\n')


def _program(path: Path, body: str) -> None:
    _put(path, f"#!/bin/sh\n{body}").chmod(0o755)


def _put(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path
