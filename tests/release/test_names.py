"""Every public name that a release offered still exists, with the same default. New names are allowed."""

import pytest

from tests.release import names
from tests.release.recording import CHECKOUT, RELEASES
from tests.release.scenario import Controller

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)

# Defaults that changed on purpose. The changelog has the upgrade step.
CHANGED = (" ascend_only_jobs default []",)
# The recording of c1e3863 took every hyphenated text in the source for a rule. No finding ever had these names.
NEVER_RULES = """
    ansible-playbook ascend-out build-error context-length daemon-reload different-collectives dist-init-addr
    end-of-chain ep-size failed-jobs late-rank link-timeout max-running-requests mem-fraction-static moe-a2a-backend
    mutual-wait named-by-heartbeat nccl-init-addr not-run npuops-runner output-dir partly-tested pcie-err
    python-exception server-plan silent-peer sio-info system-out tp-size
"""


def missing(release, kinds, current):
    lines = (release / "names.txt").read_text(encoding="utf-8").splitlines()
    recorded = {line for line in lines if line.split()[0] in kinds and not line.endswith(CHANGED)}
    assert recorded
    return sorted(recorded - set(current))


@each_release
def test_released_playbooks_remain(release):
    assert missing(release, ["playbook"], names.playbook_names(CHECKOUT)) == []


@each_release
def test_released_roles_keep_their_variables_and_defaults(release):
    assert missing(release, ["role"], names.role_names(CHECKOUT)) == []


@each_release
@pytest.mark.parametrize("kind", names.PLUGIN_KINDS)
def test_released_plugins_keep_their_options_defaults_and_return_keys(release, kind, tmp_path):
    assert missing(release, [kind], names.plugin_names(Controller(CHECKOUT, tmp_path), kind)) == []


@each_release
def test_released_schemas_and_job_keys_remain(release):
    assert missing(release, ["schema", "job"], names.schema_names(CHECKOUT)) == []


@each_release
def test_released_rules_keep_the_names_by_which_users_waive_them(release):
    never_rules = [f"rule {word}" for word in NEVER_RULES.split()]
    assert missing(release, ["rule"], [*names.rule_names(CHECKOUT), *never_rules]) == []
