"""Reads a model's config.json and a summary of the files beside it, on a server or on the controller."""

from __future__ import annotations

import json
import os

from .errors import AscendError
from .host import Host
from .packing import pack
from .safe_paths import open_file

MAX_MB = 4


def read_config_file(host: Host, path: str) -> bytes:
    """Return the file's content. `path` names the file, or the model's directory."""
    if not os.path.isabs(path) or "\0" in path:
        raise AscendError(f"{path!r} is not an absolute path. Give the model's whole path.")
    if os.path.isdir(host.outside(path)):
        path = os.path.join(path, "config.json")
    real = host.outside(path)
    if os.path.exists(real) and not os.path.isfile(real):
        raise AscendError(f"{path} is not a file. Give the path of the model's config.json.")
    try:
        with open_file(host, path) as file:
            data = file.read(MAX_MB * 2**20 + 1)
    except OSError as error:
        fix = "Run with become." if isinstance(error, PermissionError) else "Check the path, and which host has it."
        raise AscendError(f"{path} cannot be read: {error.strerror}. {fix}") from None
    if len(data) > MAX_MB * 2**20:
        raise AscendError(f"{path} is larger than the limit of {MAX_MB} MB. Give the model's config.json.")
    return data


def read_model(host: Host, path: str, with_samples: bool = False) -> dict[str, str]:
    """A model's packed config.json under `content`, or the reason under `error`.

    For a directory there is also the packed summary of its files under `checkpoint`, or what is wrong under `damage`.
    """
    try:
        found = {"content": pack(read_config_file(host, path))}
    except AscendError as error:
        return {"error": str(error)}
    if os.path.isdir(host.outside(path)):
        # Imported late: a server compiles what it imports on every call, and most jobs have no model.
        from .checkpoint import read_checkpoint

        try:
            summary = read_checkpoint(host, path.rstrip("/") or "/", with_samples)
            found["checkpoint"] = pack(json.dumps(summary, separators=(",", ":")).encode())
        except AscendError as error:
            found["damage"] = str(error)
    return found


def model_config(host: Host, path: str) -> dict[str, str]:
    """`read_model` for a job. It will load the files, so they are sampled, even if it names only their config.json."""
    directory, name = os.path.split(path)
    return read_model(host, directory if name == "config.json" and os.path.isabs(path) else path, with_samples=True)
