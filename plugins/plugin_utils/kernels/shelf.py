"""The controller's copies of built packages, from which a server that joins later is served."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from ...module_utils.errors import AscendError
from ...module_utils.packing import file_checksum


class Shelf:
    """A file's name ends in the start of its checksum, so a damaged copy is never taken."""

    def __init__(self, output_dir: str) -> None:
        self._folder = Path(output_dir).absolute() / "operators"

    def find(self, name: str) -> tuple[str, str] | None:
        """The path and the checksum."""
        for path in sorted(self._folder.glob(f"{name}.*.run")):
            checksum = file_checksum(str(path))
            if path == self._path(name, checksum):
                return str(path), checksum
        return None

    def put(self, name: str, checksum: str, fetch_to: Callable[[str], object]) -> str:
        self._folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=self._folder) as scratch:
            arriving = os.path.join(scratch, "package.run")
            fetch_to(arriving)
            if file_checksum(arriving) != checksum:
                raise AscendError("The package was damaged on its way to the controller. Run again.")
            os.replace(arriving, self._path(name, checksum))
        return str(self._path(name, checksum))

    def _path(self, name: str, checksum: str) -> Path:
        return self._folder / f"{name}.{checksum[:16]}.run"
