"""Decides from the tests so far which servers are good, which are at fault, and what is still open.

A pair is as bad as its worse server. So one good test with a partner clears a server, and a bad one proves nothing
until the partner is cleared and the fault has come again. That holds too for a sum that is wrong on one side only,
since the other side may have sent it so.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from ...module_utils.acceptance.collective import COMPLETED, NOT_RUN

# A test is slow if it is this far under the median.
TOLERANCE = 0.1
# With fewer servers, a fabric has a single pair, which cannot be its own reference.
_FEWEST_FOR_OWN_MEDIAN = 3


@dataclass(frozen=True)
class Subject:
    """A server under test. Those of one `hardware` are compared, and those of one `fabric` are paired."""

    name: str
    hardware: str
    fabric: str | None
    in_pod: bool = False
    floor: float = 0


@dataclass(frozen=True)
class Trial:
    """One all-reduce, on one server or on two. `wrong_npus` are the physical ids with a wrong result, by server.

    `fix` is set if the output shows a cause in the servers' setup.
    """

    hosts: tuple[str, ...]
    state: str
    bandwidth: float | None = None
    wrong_npus: Mapping[str, Sequence[int]] = field(default_factory=dict)
    output: str = ""
    fix: str = ""

    def partner(self, host: str) -> str:
        return self.hosts[0] if self.hosts[-1] == host else self.hosts[-1]


class Evidence:
    """`withdrawn` are the servers that left for a fault of their own, which explains their partners' bad tests.

    `alone` and `paired` hold each server's tests that count. `blamed` holds the tests that show a server's fault.
    Pairs are compared with the server at this `quantile` of their speeds.
    """

    def __init__(
        self,
        subjects: Mapping[str, Subject],
        trials: Iterable[Trial],
        withdrawn: Collection[str],
        quantile: float = 0.5,
    ) -> None:
        self.subjects = subjects
        self.alone: dict[str, list[Trial]] = {name: [] for name in subjects}
        self.paired: dict[str, list[Trial]] = {name: [] for name in subjects}
        for trial in trials:
            if trial.state != NOT_RUN:
                for host in trial.hosts:
                    (self.alone if len(trial.hosts) == 1 else self.paired)[host].append(trial)
        self.median_alone = self._medians_alone()
        self.median_paired = self._medians_paired(quantile)
        for host in withdrawn:
            for trial in list(self.paired[host]):
                if not self.is_good(trial):
                    for member in trial.hosts:
                        self.paired[member].remove(trial)

        self.cleared = {name for name, own in self.paired.items() if any(map(self.is_good, own))}
        self.blamed: dict[str, list[Trial]] = {}
        for find_fault in (self._fault_alone, self._fault_in_every_pair, self._fault_at_times):
            # Each kind is judged on the same evidence for all, so that the inventory's order decides nothing.
            found = {name: find_fault(name) for name in subjects if name not in self.blamed}
            self.blamed.update({name: shown for name, shown in found.items() if shown})
        self.cleared.difference_update(self.blamed)

    def median(self, trial: Trial) -> float | None:
        """What like hardware reached in such a test, or None if there is nothing to compare with."""
        return (self.median_alone if len(trial.hosts) == 1 else self.median_paired).get(trial.hosts[0])

    def floor(self, trial: Trial) -> float:
        return min(self.subjects[host].floor for host in trial.hosts)

    def is_good(self, trial: Trial) -> bool:
        if trial.bandwidth is None:
            return False
        return trial.bandwidth >= self.floor(trial) and trial.bandwidth >= (1 - TOLERANCE) * (self.median(trial) or 0)

    def passed_alone(self, name: str) -> bool:
        return any(map(self.is_good, self.alone[name])) and not self._fault_alone(name)

    def unexplained(self, name: str) -> list[Trial]:
        """The server's bad tests with a partner that no blamed server explains. Noise is left out."""
        found = []
        for trial in self.paired[name]:
            if not self.is_good(trial) and self.blamed.keys().isdisjoint(trial.hosts) and not self._is_noise(trial):
                found.append(trial)
        return found

    def between(self, one: str, other: str) -> list[Trial]:
        return [trial for trial in self.paired[one] if other in trial.hosts]

    def _is_noise(self, trial: Trial) -> bool:
        """Whether a slow pair was fast another time, or is hardly slower than one of its two servers at its best."""
        if trial.state != COMPLETED or not self.cleared.issuperset(trial.hosts):
            return False
        again = self.between(*trial.hosts)
        slower = min(best(self.paired[host]) or 0 for host in trial.hosts)
        return any(map(self.is_good, again)) or (best(again) or 0) >= (1 - TOLERANCE) * slower

    def _fault_alone(self, name: str) -> list[Trial]:
        own = self.alone[name]
        broken = [trial for trial in own if trial.state != COMPLETED]
        return broken or (own if len(own) > 1 and not any(map(self.is_good, own)) else [])

    def _fault_in_every_pair(self, name: str) -> list[Trial]:
        own = self.paired[name]
        if name in self.cleared:
            return []
        with_cleared = [trial for trial in own if trial.partner(name) in self.cleared]
        return with_cleared if len(own) > 1 else []

    def _fault_at_times(self, name: str) -> list[Trial]:
        """The server failed with two partners, which failed with no other."""
        broken = self._broken(name)
        partners = {trial.partner(name) for trial in broken}
        sound = {one for one in partners if one in self.cleared and all(name in t.hosts for t in self._broken(one))}
        return [trial for trial in broken if trial.partner(name) in sound] if len(sound) > 1 else []

    def _broken(self, name: str) -> list[Trial]:
        own = self.paired[name]
        return [trial for trial in own if trial.state != COMPLETED and self.blamed.keys().isdisjoint(trial.hosts)]

    def _medians_alone(self) -> dict[str, float]:
        by_hardware: dict[str, list[str]] = {}
        for name, subject in self.subjects.items():
            by_hardware.setdefault(subject.hardware, []).append(name)
        return _medians(by_hardware.values(), self.alone, fewest=2)

    def _medians_paired(self, quantile: float) -> dict[str, float]:
        """Fabrics may differ in speed, so each has its own median if it is large enough."""
        by_hardware: dict[tuple[str, bool], list[str]] = {}
        by_fabric: dict[str | None, list[str]] = {}
        for name, subject in self.subjects.items():
            by_hardware.setdefault((subject.hardware, subject.in_pod), []).append(name)
            by_fabric.setdefault(subject.fabric, []).append(name)
        of_hardware = _medians(by_hardware.values(), self.paired, _FEWEST_FOR_OWN_MEDIAN, quantile)
        return {**of_hardware, **_medians(by_fabric.values(), self.paired, _FEWEST_FOR_OWN_MEDIAN, quantile)}


def best(trials: Iterable[Trial]) -> float | None:
    return max((trial.bandwidth for trial in trials if trial.bandwidth is not None), default=None)


def _medians(
    groups: Iterable[list[str]], trials: Mapping[str, list[Trial]], fewest: int, quantile: float = 0.5
) -> dict[str, float]:
    """For each server, the median of its group. A server counts with its best test, which no bad partner spoiled."""
    medians: dict[str, float] = {}
    for names in groups:
        figures = [figure for figure in (best(trials[name]) for name in names) if figure is not None]
        if len(figures) >= fewest:
            medians.update(dict.fromkeys(names, sorted(figures)[int(quantile * len(figures))]))
    return medians
