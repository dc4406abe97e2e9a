"""Configures an operator project for a build, and finds the package that it made.

There are two kinds of project: a template from msopgen, and vllm-ascend's csrc, whose build.sh takes a list of ops.
"""

from __future__ import annotations

import codecs
import json
import os
from dataclasses import dataclass
from pathlib import Path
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
    """The options of one build. A template project has no `ops`."""

    vendor: str
    soc: str
    ops: Sequence[str] = ()
    sanitizer: bool = False
    keep_intermediates: bool = False


def prepare(project_dir: str, recipe: Recipe, cann_home: str) -> list[str]:
    """Configures our copy of a project, and returns the command that builds it."""
    if recipe.ops:
        return ["bash", "build.sh", *_ops_arguments(recipe)]
    _configure_template(Path(project_dir), recipe, cann_home)
    return ["bash", "build.sh"]


def preset_text(content: bytes, values: dict[str, str]) -> bytes:
    """CMakePresets.json with these cache variables set in every preset."""
    variables = {name: {"type": "STRING", "value": value} for name, value in values.items()}
    try:
        document: Any = json.loads(content)
        if not document["configurePresets"]:
            raise ValueError("it has no preset")
        for preset in document["configurePresets"]:
            preset.setdefault("cacheVariables", {}).update(variables)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise AscendError(f"{PRESETS} has no readable list of configurePresets ({error}). Correct it.") from None
    return json.dumps(document, indent=4).encode("ascii") + b"\n"


def find_packages(project_dir: str) -> list[str]:
    """The .run files in the first output directory that has any. Some projects copy their package to a second one."""
    for output in OUTPUT_DIRECTORIES:
        directory = os.path.join(project_dir, output)
        if not os.path.isdir(directory):
            continue
        packages = []
        for name in sorted(os.listdir(directory)):
            path = os.path.join(directory, name)
            if name.endswith(".run") and os.path.isfile(path) and os.path.getsize(path):
                packages.append(path)
        if packages:
            return packages
    return []


def _ops_arguments(recipe: Recipe) -> list[str]:
    # The project adds its own suffix, such as _transformer, to the vendor's name.
    vendor = recipe.vendor.rpartition("_")[0]
    arguments = ["--pkg", f"--ops={';'.join(recipe.ops)}", f"--soc={recipe.soc}", f"--vendor_name={vendor}"]
    debug = []
    if recipe.sanitizer:
        debug.append("sanitizer")
    if recipe.keep_intermediates:
        debug.append("dump_cce")
    if debug:
        arguments += ["--op_debug_config", ",".join(debug)]
    return arguments


def _configure_template(project_dir: Path, recipe: Recipe, cann_home: str) -> None:
    values = {
        "vendor_name": recipe.vendor,
        "ASCEND_COMPUTE_UNIT": recipe.soc,
        "ASCEND_CANN_PACKAGE_PATH": as_text(cann_home),
    }
    presets = project_dir / PRESETS
    _replace(presets, preset_text(presets.read_bytes(), values))
    options = []
    if recipe.sanitizer:
        options.append("-sanitizer")
    if recipe.keep_intermediates:
        options.append("--save-temp-files")
    if options:
        _prepend(project_dir / KERNEL_LIST, _KERNEL_OPTIONS.format(" ".join(options)))


def _prepend(path: Path, text: str) -> None:
    content = path.read_bytes()
    # CMake accepts a byte order mark only at the start of a file.
    if content.startswith(codecs.BOM_UTF8):
        content = content[len(codecs.BOM_UTF8) :]
    _replace(path, text.encode("ascii") + content)


def _replace(path: Path, content: bytes) -> None:
    # If the file is a link, its target must not change.
    path.unlink()
    path.write_bytes(content)
