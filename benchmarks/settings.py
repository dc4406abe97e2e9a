"""What Ansible's settings, and Mitogen, do to a first bringup on 16 A3 servers over SSH."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from .facts import a3_pods
from .measuring import Result, medians, ratio
from .playbooks import BRINGUP, Bed, cluster_of

_MITOGEN = Path(__file__).resolve().parents[1] / ".build/mitogen/ansible_mitogen/plugins/strategy"
_WITH_MITOGEN = {"ANSIBLE_STRATEGY_PLUGINS": str(_MITOGEN), "ANSIBLE_STRATEGY": "mitogen_linear"}


def run() -> Iterator[Result]:
    yield from _compare(0, {"no pipelining": {"ANSIBLE_PIPELINING": "0"}, "Mitogen": _WITH_MITOGEN})
    yield from _compare(1, {"16 forks": {"ANSIBLE_FORKS": "16"}})


def _compare(delay: float, variants: dict[str, dict[str, str]]) -> Iterator[Result]:
    places = (f"/etc/new-{number}" for number in itertools.count())

    def first_run(bed: Bed) -> None:
        bed.play(BRINGUP, f"-eascend_config_dir={next(places)}")

    with cluster_of([{**server, "delay": delay} for server in a3_pods(16, 8)], over_ssh=True) as bed:
        first_run(bed)
        beds = {"usual": bed, **{name: replace(bed, settings=settings) for name, settings in variants.items()}}
        seconds = medians({name: partial(first_run, one) for name, one in beds.items()}, 3)
        if len({bed.read("node16", f"/etc/new-{number}/default/hccl.json") for number in range(len(beds) + 1)}) > 1:
            raise RuntimeError("The settings gave different tables.")
    for name in variants:
        yield ratio(f"{name} / pipelining and 5 forks, {delay:g} s a tool call", seconds[name], seconds["usual"], None)
