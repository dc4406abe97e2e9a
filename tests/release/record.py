"""Records what a release writes and offers: python -m tests.release.record CHECKOUT"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.release.names import public_names
from tests.release.recording import HERE, Recording, save, save_entries
from tests.release.runs import SCENARIO, record_runs
from tests.release.scenario import SCENARIOS, Cluster, Controller, read_scenario, write_file


def record(cluster):
    playbooks = cluster.scenario["playbooks"]
    entries, facts = {}, {}
    if playbooks:
        run = cluster.run(*playbooks)
        if run.status != 0:
            sys.exit(run.output)
        entries, facts = cluster.written(), cluster.cached_facts()
    run = cluster.run("check")
    if playbooks and run.status != 0:
        sys.exit(run.output)
    return Recording(entries, cluster.set_calls(), facts, cluster.report())


def git(checkout, *arguments):
    return subprocess.run(["git", *arguments], cwd=checkout, check=True, stdout=subprocess.PIPE, text=True).stdout


def main():
    parser = argparse.ArgumentParser("python -m tests.release.record", description="Records a release.")
    parser.add_argument("checkout", type=Path, help="a git checkout of the release; its commit names the recording")
    checkout = parser.parse_args().checkout.resolve()
    if git(checkout, "status", "--porcelain", "--untracked-files=no"):
        sys.exit(f"{checkout} has uncommitted changes. Record a clean checkout of the release.")
    release = HERE / git(checkout, "rev-parse", "HEAD")[:7]
    # A release's names never change, and the first two have no table of rules to read them from.
    if not (release / "names.txt").exists():
        with tempfile.TemporaryDirectory() as directory:
            names = public_names(Controller(checkout, Path(directory)))
        write_file(release / "names.txt", "".join(f"{name}\n" for name in sorted(names)))
    for name in sorted(path.stem for path in SCENARIOS.glob("*.yml")):
        with tempfile.TemporaryDirectory() as directory:
            recording = record(Cluster(checkout, Path(directory), read_scenario(name)))
        shutil.rmtree(release / name, ignore_errors=True)
        save(recording, release / name)
        print(f"Recorded {release / name}")
    with tempfile.TemporaryDirectory() as directory:
        entries = record_runs(Cluster(checkout, Path(directory), SCENARIO))
    shutil.rmtree(release / "runs", ignore_errors=True)
    save_entries(entries, release / "runs")


if __name__ == "__main__":
    main()
