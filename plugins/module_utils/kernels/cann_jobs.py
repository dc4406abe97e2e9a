"""How many compiles CANN would start at once for one operator, and why."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Mapping

PROJECT_SWITCH = "TILINGKEY_PAR_COMPILE"
DEPRECATED_COUNT = "ASCENDC_PAR_COMPILE_JOB"
COUNT = "TILINGKEY_PARALLEL_JOB"

_DEFAULT, _SMALL_DEFAULT = 64, 8
_SMALL_DEFAULT_SOCS = ("ascend910", "ascend310p", "ascend610")


@dataclass(frozen=True)
class CannJobs:
    """`count` is None where CANN would raise an error, or the chip that decides is unknown."""

    count: int | None
    cap: int
    reason: str


def cann_cap(cpus: int) -> int:
    return max(1, 2 * cpus - 2)


def cann_jobs(environ: Mapping[str, str], cpus: int, soc: str | None, tiling_keys: int | None = None) -> CannJobs:
    """Without `tiling_keys`, the count is that of an operator with many."""
    cap, switch = cann_cap(cpus), environ.get(PROJECT_SWITCH, "0")
    if switch == "1":
        reason = f"{PROJECT_SWITCH}=1 runs make without -j: one job, unless a parent make shares its job slots"
        return CannJobs(1, cap, reason)
    variable = next((name for name in (DEPRECATED_COUNT, COUNT) if name in environ), None)
    count, reason = _asked(variable, environ[variable], cap) if variable else _default(cap, soc, tiling_keys)
    if variable == DEPRECATED_COUNT and COUNT in environ:
        reason += f"; it beats {COUNT}"
    if switch != "0":
        reason += f"; {PROJECT_SWITCH}={switch[:40]!r} acts as 0, with a warning"
    return CannJobs(count, cap, reason)


def _asked(variable: str, text: str, cap: int) -> tuple[int | None, str]:
    try:
        asked = int(text)
    except ValueError:
        return None, f"{variable}={text[:40]!r} is not a whole number, so CANN raises an error"
    if variable == DEPRECATED_COUNT and asked == 1:
        return cap, f"the deprecated {variable}=1 means as many as the cap allows, not one"
    count = min(max(1, asked), cap)
    return count, f"{variable}={asked}" + ("" if count == asked else f" is held within 1 to {cap}")


def _default(cap: int, soc: str | None, tiling_keys: int | None) -> tuple[int | None, str]:
    most = min(cap, tiling_keys or cap)
    if soc is None and most > _SMALL_DEFAULT:
        return None, f"the default is {_SMALL_DEFAULT} or {_DEFAULT} by the chip, which is unknown"
    default = _SMALL_DEFAULT if soc in _SMALL_DEFAULT_SOCS else _DEFAULT
    if default <= most:
        return default, f"the default for {soc}"
    return most, "the default, held to " + ("the cap" if most == cap else "the number of tiling keys")
