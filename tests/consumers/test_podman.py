"""podman, which takes Docker's arguments, creates a container from docker.sh's. The container is never started."""

import json
import subprocess
import tarfile

import pytest

from tests.support.launches import launch
from tests.support.programs import need_namespaces, program

IMAGE = "localhost/empty:1"


@pytest.fixture
def create(cluster, tmp_path):
    """Returns what `podman inspect` says of a job's container, and the job's directory."""
    need_namespaces()
    podman = [program("podman"), "--storage-driver=vfs", "--cgroup-manager=cgroupfs", "--events-backend=none"]
    # podman limits the length of its runroot. The script below gives it a /run of its own.
    podman += [f"--root={tmp_path}/storage", "--runroot=/run/podman"]
    tarfile.open(tmp_path / "empty.tar", "w").close()

    def create(*options, **keys):
        made = cluster({"hardware": "a2"}, ascend_jobs={"default": {"devices": "4-5", "image": IMAGE, **keys}})
        made.write()
        _docker, verb, *arguments = launch(made, "--name=job", *options, script="docker.sh")[0]
        assert verb == "run"
        # podman wants the server's devices and the driver's files to exist.
        script = f"""
            for directory in /run /dev; do mount -t tmpfs tmpfs $directory; done
            mkdir /dev/shm
            mknod /dev/null c 1 3 && mknod /dev/urandom c 1 9
            for node in davinci4 davinci5 davinci_manager devmm_svm hisi_hdc; do mknod /dev/$node c 1 3; done
            mount -t overlay overlay -o lowerdir=/etc:{made.root()}/etc /etc
            mount --bind {made.root()}/usr/local /usr/local
            {" ".join(podman)} import -q {tmp_path}/empty.tar {IMAGE} >&2
            {" ".join(podman)} create --replace --pull=never --cgroups=disabled "$@" >&2
            {" ".join(podman)} inspect job
        """
        argv = ["unshare", "--mount", "--net", "sh", "-ec", script, "sh", *arguments]
        done = subprocess.run(argv, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)[0], made.file().parent

    return create


def test_the_container_has_the_jobs_directory_volumes_options_and_command(create, tmp_path):
    (tmp_path / "my data").mkdir()
    keys = {"volumes": [f"{tmp_path}/my data:/data"], "container_options": "-e 'A=$b c' --ulimit memlock=-1"}
    container, directory = create("--rm", "--user=1001:1001", **keys)
    config, host = container["Config"], container["HostConfig"]
    assert (container["ImageName"], config["Cmd"]) == (IMAGE, ["/etc/npuops/default/run.sh"])
    assert (config["User"], host["NetworkMode"], host["ShmSize"]) == ("1001:1001", "host", 512 << 30)
    assert "A=$b c" in config["Env"]
    mounts = {mount["Destination"]: (mount["Source"], mount["RW"]) for mount in container["Mounts"]}
    assert mounts["/etc/npuops/default"] == (str(directory), False)
    assert mounts["/usr/local/Ascend/driver"] == ("/usr/local/Ascend/driver", False)
    assert mounts["/data"] == (f"{tmp_path}/my data", True)
    home = f"{directory.parents[2]}/var/lib/npuops/homes/default/1001"
    assert mounts[home] == (home, True) and f"HOME={home}" in config["Env"]


def test_the_users_size_of_shared_memory_wins(create):
    assert create(container_options="--shm-size 2g")[0]["HostConfig"]["ShmSize"] == 2 << 30


def test_the_hosts_shared_memory_is_accepted_because_we_give_it_no_size(create):
    assert "--ipc=host" in create(container_options="--ipc=host")[0]["Config"]["CreateCommand"]
    with pytest.raises(AssertionError, match="cannot set shmsize"):
        create(container_options="--ipc=host --shm-size=1g")
