"""The home of a container's user. The job does what vllm-ascend does first: it writes a log under ~."""

import os
import pwd
import subprocess
import sys
import tempfile

import pytest

from plugins.module_utils.host import Host
from plugins.module_utils.runs.boot import set_unit
from tests.support import fake_docker
from tests.support.programs import need_namespaces
from tests.support.runs import Server

UID = 4321
LOGS_AT_HOME = 'mkdir -p ~/ascend/log && echo >>~/ascend/log/runs && echo "$USER $LOGNAME $(wc -l <~/ascend/log/runs)"'


@pytest.fixture
def made(cluster, as_root, monkeypatch, tmp_path):
    need_namespaces()
    monkeypatch.setenv("DOCKER", fake_docker.install(tmp_path))
    job = {"framework": "custom", "command": ["bash", "-c", LOGS_AT_HOME], "image": "vllm"}
    made = cluster({"hardware": "310b"}, ascend_jobs={"default": job})
    made.write()
    for script in made.file().parent.glob("*.sh"):
        script.chmod(0o755)
    return made


def by_hand(made, *options):
    done = subprocess.run([made.file(file="docker.sh"), *options], capture_output=True, text=True)
    return done.stdout or done.stderr


def homes(made):
    return made.root() / "var/lib/npuops/homes/default"


def test_start_boot_and_docker_sh_give_the_owner_one_home_that_lasts(made):
    server = Server(made.root())
    script = made.file(file="docker.sh")
    keys = {"owner": str(UID), "directory": str(script.parent), "docker_script": script.read_text()}

    def console():
        with open(server.ended()["log"]) as file:
            return file.read()

    server.start("", **keys)
    assert console() == "4321 4321 1\n"
    set_unit(Host(str(made.root())), "a", server.launch("", **keys), os.geteuid, False)
    boot = made.root() / "usr/local/npuops/boot"
    subprocess.run([sys.executable, "-I", "-S", boot / "a.py", boot / "a.json"], check=True)
    assert console() == "4321 4321 2\n"
    assert by_hand(made, f"--user={UID}:{UID}") == "4321 4321 3\n"
    home = (homes(made) / str(UID)).stat()
    assert (home.st_uid, home.st_mode & 0o777) == (UID, 0o700)


@pytest.mark.parametrize("spelling", ["--user {}", "-u {}:7", "-u{}", "--user=9 --user={}"])
def test_the_user_that_docker_takes_gets_the_servers_name_for_it(made, spelling):
    assert by_hand(made, *spelling.format(pwd.getpwnam("nobody").pw_uid).split()) == "nobody nobody 1\n"


@pytest.mark.parametrize("options", [[], ["--user=0:0"], [f"--user={UID}", "--user=root"]])
def test_root_keeps_the_images_home_with_what_is_mounted_there(made, tmp_path, options):
    (tmp_path / "logs").mkdir()
    by_hand(made, *options, f"--volume={tmp_path}/logs:/root/ascend/log")
    assert ((tmp_path / "logs/runs").exists(), homes(made).exists()) == (True, False)


def test_the_users_own_home_wins(made):
    assert [by_hand(made, f"--user={UID}", "-e", "HOME=/tmp") for _ in range(2)] == ["4321 4321 1\n"] * 2


@pytest.mark.parametrize("place", ["var/lib/npuops", "var/lib/npuops/homes/default/4321"])
def test_root_follows_no_link_of_the_owner(made, tmp_path, place):
    target, link = tmp_path / "roots", made.root() / place
    target.mkdir()
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(target)
    os.lchown(link, UID, UID)
    assert str(link) in by_hand(made, f"--user={UID}")
    assert (os.listdir(target), target.stat().st_uid) == ([], 0)


@pytest.mark.parametrize(("uid", "mode"), [(UID, 0o755), (0, 0o777)])
def test_no_home_is_made_where_another_user_could_put_a_link(made, uid, mode):
    homes(made).mkdir(parents=True)
    os.chown(homes(made), uid, 0)
    homes(made).chmod(mode)
    assert f"Another user can change {homes(made)}," in by_hand(made, f"--user={UID}")
    assert os.listdir(homes(made)) == []


def test_roots_own_link_may_move_the_homes_to_another_disk(made, tmp_path):
    (tmp_path / "disk").mkdir()
    homes(made).parent.parent.mkdir(parents=True, exist_ok=True)
    homes(made).parent.symlink_to(tmp_path / "disk")
    assert by_hand(made, f"--user={UID}") == "4321 4321 1\n"
    assert (tmp_path / "disk/default/4321/ascend/log/runs").exists()


def test_a_caller_who_is_not_root_keeps_the_home_in_their_own(made):
    script = made.file(file="docker.sh").read_text()
    # No other user can enter pytest's directories.
    with tempfile.TemporaryDirectory() as own:
        os.chown(own, UID, UID)

        def arguments(uid):
            argv = ["bash", "-c", script, f"{own}/docker.sh", f"--user={uid}"]
            env = {"DOCKER": "echo", "HOME": own, "PATH": os.defpath}
            return set(subprocess.check_output(argv, env=env, user=UID, cwd=own, text=True).split())

        home = f"{own}/.npuops/homes/{os.uname().nodename}/default"
        assert {f"--volume={home}:{home}", f"--env=HOME={home}"} <= arguments(UID)
        assert os.stat(home).st_uid == UID
        assert {"--tmpfs=/npuops-home:exec,mode=1777", "--env=HOME=/npuops-home"} <= arguments(UID + 1)
