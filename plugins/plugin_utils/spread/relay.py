"""Decides who sends to whom. Each server that has a copy sends one at a time, so the copies double in each round."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

ATTEMPTS = 3


@dataclass
class Relay:
    """`sending` maps each receiver to its sender. When a copy fails, the fault may be either's."""

    sending: dict[str, str] = field(default_factory=dict)
    # A sender's copies that arrived, less those that failed.
    _trust: Counter[str] = field(default_factory=Counter)
    # By receiver.
    _failed_senders: dict[str, list[str]] = field(default_factory=dict)
    _last_round: Counter[str] = field(default_factory=Counter)

    @property
    def rounds(self) -> int:
        """The longest chain of copies that had to follow each other."""
        return max(self._last_round.values(), default=0)

    def pair(self, holders: Sequence[str], waiting: Sequence[str]) -> dict[str, str]:
        """Gives senders to those of `waiting` that have none, and returns the new pairs.

        A sender that mostly fails is left out while there is a better one. After a failure, a receiver waits for the
        best sender that it has not tried, so that bad senders do not use up its attempts.
        """
        if not holders:
            return {}
        ranked = sorted(holders, key=lambda host: -self._trust[host])
        enough = min(0, self._trust[ranked[0]])
        busy = set(self.sending.values())
        idle = (host for host in ranked if self._trust[host] >= enough)
        pairs = {}
        for receiver in waiting:
            if receiver in self.sending:
                continue
            failed = self._failed_senders.get(receiver)
            choices = [min(ranked, key=failed.count)] if failed else idle
            sender = next((host for host in choices if host not in busy), None)
            if sender:
                pairs[receiver] = sender
                busy.add(sender)
        self.sending.update(pairs)
        return pairs

    def arrived(self, receiver: str) -> None:
        sender = self.sending.pop(receiver, None)
        if sender:
            self._trust[sender] += 1
            self._last_round[sender] += 1
            self._last_round[receiver] = self._last_round[sender]

    def failed(self, receiver: str) -> bool:
        """Whether the receiver gets another attempt."""
        sender = self.sending.pop(receiver)
        self._trust[sender] -= 1
        self._failed_senders.setdefault(receiver, []).append(sender)
        return len(self._failed_senders[receiver]) < ATTEMPTS
