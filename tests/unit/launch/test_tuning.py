"""Host tuning, on a simulated server's /proc and /sys."""

import pytest

from plugins.module_utils.errors import AscendError
from plugins.module_utils.tuning import apply_tuning, plan_tuning

RESERVED = "proc/sys/net/ipv4/ip_local_reserved_ports"
GOVERNOR = "sys/devices/system/cpu/cpufreq/policy0/scaling_governor"
SYSCTL_FILE = "etc/sysctl.d/99-zz-npuops.conf"


@pytest.fixture
def made(cluster):
    return cluster({"hardware": "a2", "files": {RESERVED: "8080,60000-60015"}})


def tune(made, present=True):
    steps = plan_tuning(made.host(), present)
    apply_tuning(made.host(), steps)
    return steps


def read(made, *names):
    return [(made.root() / name).read_text().strip() for name in names]


def test_tuning_merges_reservations_lasts_and_runs_once(made):
    tune(made)
    assert read(made, RESERVED, "proc/sys/vm/swappiness", GOVERNOR) == ["8080,60000-60255", "0", "performance"]
    assert [line for line in read(made, SYSCTL_FILE)[0].splitlines() if not line.startswith("#")] == [
        "vm.swappiness = 0",
        "kernel.numa_balancing = 0",
        "net.ipv4.ip_local_reserved_ports = 8080,60000-60255",
    ]
    assert read(made, "etc/tmpfiles.d/npuops.conf")[0].endswith("policy*/scaling_governor - - - - performance")
    assert tune(made) == []


def test_undoing_brings_the_old_values_back_and_keeps_later_reservations(made):
    tune(made)
    (made.root() / RESERVED).write_text("8080,9000,60000-60255\n")
    (made.root() / "proc/sys/vm/swappiness").write_text("10\n")
    tune(made)
    tune(made, present=False)
    assert read(made, RESERVED, "proc/sys/vm/swappiness", GOVERNOR) == ["8080,9000,60000-60015", "60", "ondemand"]
    assert not list(made.root().glob("etc/*.d/*"))
    assert tune(made, present=False) == []


@pytest.mark.parametrize("done", range(1, 6))
def test_an_interrupted_run_can_be_finished_and_undone(made, done):
    apply_tuning(made.host(), plan_tuning(made.host(), True)[:done])
    tune(made)
    tune(made, present=False)
    assert read(made, RESERVED, "proc/sys/kernel/numa_balancing", GOVERNOR) == ["8080,60000-60015", "1", "ondemand"]


def test_a_damaged_record_is_named(made):
    tune(made)
    (made.root() / SYSCTL_FILE).write_text("# undo: [\n")
    with pytest.raises(AscendError, match="undo lines"):
        tune(made, present=False)


def test_what_other_sysctl_files_reserve_is_kept_even_if_it_is_not_live(made):
    tune(made)
    (made.root() / "etc/sysctl.d/50-k8s.conf").write_text("net.ipv4.ip_local_reserved_ports = 30000-32767\n")
    tune(made)
    assert "ip_local_reserved_ports = 8080,30000-32767,60000-60255" in read(made, SYSCTL_FILE)[0]


@pytest.mark.parametrize("present", [True, False])
def test_a_link_in_the_place_of_our_file_is_refused(made, present):
    tune(made)
    (made.root() / SYSCTL_FILE).rename(made.root() / "etc/mine")
    with (made.root() / "etc/mine").open("a") as mine:
        mine.write("vm.overcommit_memory = 1\n")
    (made.root() / SYSCTL_FILE).symlink_to("../mine")
    with pytest.raises(AscendError, match="is a symbolic link"):
        plan_tuning(made.host(), present)
