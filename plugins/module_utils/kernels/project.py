"""The two kinds of operator project: a template from msopgen, and vllm-ascend's csrc, which takes a list of ops."""

from __future__ import annotations

import codecs
import json
import os
from dataclasses import dataclass
from typing import Any, Sequence

from ..errors import AscendError
from ..host import as_text

PRESETS = "CMakePresets.json"
KERNEL_LIST = "op_kernel/CMakeLists.txt"
OUTPUT_DIRECTORIES = ("build_out", "build", "output")

# Which of the two commands a template has depends on the CANN release that made it.
_KERNEL_OPTIONS = """\
if(COMMAND add_ops_compile_options)
  add_ops_compile_options(ALL OPTIONS {0})
else()
  npu_op_kernel_options(ascendc_kernels ALL OPTIONS {0})
endif()
"""


@dataclass(frozen=True)
class Recipe:
    """With the sources, all that decides what a package holds. No `ops` means a template project."""

    vendor: str
    soc: str
    ops: Sequence[str] = ()
    sanitizer: bool = False
    keep_intermediates: bool = False


def prepare(project: str, recipe: Recipe, cann_home: str) -> list[str]:
    """Sets up our copy of a project, and returns the command that builds it."""
    if recipe.ops:
        debug = ["sanitizer"] * recipe.sanitizer + ["dump_cce"] * recipe.keep_intermediates
        # The project adds its own suffix, such as _transformer, to the vendor's name.
        chosen = [
            f"--ops={';'.join(recipe.ops)}",
            f"--soc={recipe.soc}",
            f"--vendor_name={recipe.vendor.rpartition('_')[0]}",
        ]
        return ["bash", "build.sh", "--pkg", *chosen, *(["--op_debug_config", ",".join(debug)] if debug else [])]
    values = {
        "vendor_name": recipe.vendor,
        "ASCEND_COMPUTE_UNIT": recipe.soc,
        "ASCEND_CANN_PACKAGE_PATH": as_text(cann_home),
    }
    presets = os.path.join(project, PRESETS)
    _rewrite(presets, preset_text(_read(presets), values))
    options = ["-sanitizer"] * recipe.sanitizer + ["--save-temp-files"] * recipe.keep_intermediates
    if options:
        kernels = os.path.join(project, KERNEL_LIST)
        _rewrite(kernels, _KERNEL_OPTIONS.format(" ".join(options)).encode("ascii") + _read(kernels))
    return ["bash", "build.sh"]


def preset_text(content: bytes, values: dict[str, str]) -> bytes:
    """CMakePresets.json with these cache variables set in every preset."""
    try:
        document: Any = json.loads(content)
        if not document["configurePresets"]:
            raise ValueError("it has no preset")
        for preset in document["configurePresets"]:
            typed = {name: {"type": "STRING", "value": value} for name, value in values.items()}
            preset.setdefault("cacheVariables", {}).update(typed)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise AscendError(f"{PRESETS} has no readable list of configurePresets ({error}). Correct it.") from None
    return json.dumps(document, indent=4).encode("ascii") + b"\n"


def packages_made(project: str) -> list[str]:
    """Some projects copy their package from one output directory to another, so only the first that has any counts."""
    for directory in (os.path.join(project, name) for name in OUTPUT_DIRECTORIES):
        paths = (
            [os.path.join(directory, name) for name in sorted(os.listdir(directory))]
            if os.path.isdir(directory)
            else []
        )
        found = [path for path in paths if path.endswith(".run") and os.path.isfile(path) and os.path.getsize(path)]
        if found:
            return found
    return []


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        content = file.read()
    # CMake takes a byte order mark only at the start of a file.
    return content[len(codecs.BOM_UTF8) :] if content.startswith(codecs.BOM_UTF8) else content


def _rewrite(path: str, content: bytes) -> None:
    os.unlink(path)
    with open(path, "wb") as file:
        file.write(content)
