"""Says why a job's environment cannot load the model in $NPUOPS_MODEL. It imports none of the packages that it reads.

As software_probe.py, whose text it begins with, it runs in the job's own Python. Its last line is `model_read`.
"""

from __future__ import annotations

import json
import os
import re
import stat
from typing import Iterator

from .software_probe import names, package_directory, package_version, say

# Where each framework registers model types that transformers lacks.
_OWN_CONFIGS = {"vllm": ("vllm/transformers_utils", "vllm_ascend/"), "sglang": ("sglang/srt",)}
# Since version 5, transformers keeps its table in the second file.
_TYPE_TABLES = ("models/auto/configuration_auto.py", "models/auto/auto_mappings.py")
_MODEL_FILES = (".safetensors", ".bin", ".json", ".model", ".py")


def whole_text(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read(1 << 22)
    except OSError:
        return ""


def python_files(place: str) -> Iterator[str]:
    package, _slash, below = place.partition("/")
    home = package_directory(package)
    if home:
        for directory, _directories, files in os.walk(os.path.join(home, below)):
            yield from (os.path.join(directory, name) for name in files if name.endswith(".py"))


def check_type(model_type: str, framework: str) -> None:
    home = package_directory("transformers")
    table = "".join(whole_text(f"{home}/{name}") for name in _TYPE_TABLES) if home else ""
    if '"llama"' not in table:
        say("model_unread", "the model types of transformers were not found")
    elif f'"{model_type}"' not in table:
        word = re.compile(rf"""(?<![\w-]){re.escape(model_type)}["'=]""")
        paths = (path for place in _OWN_CONFIGS[framework] for path in python_files(place))
        if not any(model_type in text and word.search(text) for text in map(whole_text, paths)):
            say("unknown_type", f"{model_type[:64]!r} is unknown to transformers {package_version('transformers')}")


def check_mindie_mode(path: str) -> None:
    """MindIE 3.0's safe_path.cpp spares root, and its atb_llm/utils/file_utils.py spares nobody."""
    found = os.stat(path)
    mode = stat.S_IMODE(found.st_mode)
    is_refused = mode & stat.S_IWOTH or (os.getuid() and (mode & ~0o640 or found.st_uid != os.getuid()))
    if is_refused and os.environ.get("MINDIE_CHECK_INPUTFILES_PERMISSION") != "0":
        say("config_mode", f"has mode {mode:04o} and belongs to uid {found.st_uid}")


def check_model(directory: str, framework: str) -> None:
    for name in sorted(names(directory)):
        path = os.path.join(directory, name)
        if name.endswith(_MODEL_FILES) and os.path.islink(path) and not os.path.exists(path):
            say("dead_link", f"{path!r} is a link to {os.readlink(path)!r}")
            return
    path = os.path.join(directory, "config.json")
    try:
        with open(path, "rb") as file:
            config = dict(json.loads(file.read(1 << 22)))
    except (OSError, ValueError, TypeError) as error:
        # A model may also be one file, or have Mistral's params.json.
        is_absent = not os.path.exists(directory) or isinstance(error, PermissionError)
        say(
            "no_model" if is_absent else "model_unread", f"{path!r} cannot be read: {getattr(error, 'strerror', error)}"
        )
        return
    needs_no_type = "AutoConfig" in str(config.get("auto_map")) or "params.json" in names(directory)
    if framework == "mindie":
        check_mindie_mode(path)
    elif isinstance(config.get("model_type"), str) and not needs_no_type:
        check_type(config["model_type"], framework)


if __name__ == "__main__":
    check_model(os.environ["NPUOPS_MODEL"], os.environ["NPUOPS_FRAMEWORK"])
    say("model_read")
