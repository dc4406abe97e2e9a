"""The controller's copies of built packages, from which a server that joins later is served."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from ...module_utils.errors import AscendError
from ...module_utils.packing import file_checksum


class Shelf:
    """A file's name ends in the start of its checksum, so a damaged copy is never taken."""

    def __init__(self, output_dir: str) -> None:
        self._directory = Path(output_dir).absolute() / "operators"

    def find(self, name: str) -> tuple[str, str] | None:
        """The path and the checksum."""
        for path in sorted(self._directory.glob(f"{name}.*.run")):
            checksum = file_checksum(str(path))
            if path == self._path(name, checksum):
                return str(path), checksum
        return None

    def put(self, name: str, checksum: str, fetch_to: Callable[[str], object]) -> str:
        self._directory.mkdir(parents=True, exist_ok=True)
        # Always the same name, so that the next run replaces what a killed one left.
        arriving = self._directory / f".{name}.part"
        try:
            fetch_to(str(arriving))
            if file_checksum(str(arriving)) != checksum:
                raise AscendError("The package was damaged on its way to the controller. Run again.")
            arriving.replace(self._path(name, checksum))
        finally:
            arriving.unlink(missing_ok=True)
        return str(self._path(name, checksum))

    def _path(self, name: str, checksum: str) -> Path:
        return self._directory / f"{name}.{checksum[:16]}.run"
