"""podman creates the containers of a job, of the look inside it, and of exec. None is ever started."""

import json
import subprocess
import tarfile

import pytest

from tests.support.checks import run_check
from tests.support.programs import need_namespaces, program
from tests.support.workflows import run_workflow

IMAGE = "localhost/empty:1"


@pytest.fixture
def docker(tmp_path, monkeypatch):
    need_namespaces()
    podman = f"{program('podman')} --storage-driver=vfs --cgroup-manager=cgroupfs --events-backend=none"
    docker = tmp_path / "docker"
    # podman limits the length of its runroot, so it gets a /run of its own.
    docker.write_text(f"""#!/bin/sh
        podman() {{
            unshare --mount --net sh -ec 'mount -t tmpfs tmpfs /run; exec "$@"' sh \\
                {podman} --root={tmp_path}/storage --runroot=/run/podman "$@"
        }}
        [ "$1" = run ] || {{ podman "$@"; exit; }}
        shift
        podman inspect "$(podman create --cgroups=disabled "$@")" >{tmp_path}/created.json
    """)
    docker.chmod(0o755)
    monkeypatch.setenv("DOCKER", str(docker))
    tarfile.open(tmp_path / "empty.tar", "w").close()
    subprocess.run([docker, "import", "--change=ENTRYPOINT=/own", tmp_path / "empty.tar", IMAGE], check=True)
    return docker


def test_the_container_has_the_jobs_owner_and_volumes_no_npu_and_is_gone_afterwards(cluster, tmp_path, docker):
    options = "--name mine --device /dev/davinci0 -e 'A=$b c' --entrypoint bash"
    jobs = {
        "a": {
            "devices": 0,
            "image": IMAGE,
            "owner": "1001",
            "volumes": [f"{tmp_path}:/d"],
            "container_options": options,
        },
        "b": {"devices": 1, "image": "localhost/absent:1"},
    }
    report = run_check(cluster({"hardware": "a2"}, ascend_jobs=jobs), job_versions=True)
    (container,) = json.loads((tmp_path / "created.json").read_text())
    config = container["Config"]
    assert (container["Path"], container["Args"]) == ("bash", ["-c", 'eval "$(cat)"'])
    assert (config["User"], config["OpenStdin"], container["HostConfig"]["Devices"]) == ("1001:1001", True, [])
    assert "A=$b c" in config["Env"] and container["Name"].startswith("npuops-visit-")
    assert {mount["Destination"]: mount["Source"] for mount in container["Mounts"]}["/d"] == str(tmp_path)
    assert subprocess.check_output([docker, "ps", "--all", "--quiet"]) == b""
    assert any("lacks the image localhost/absent:1" in one["message"] for one in report["findings"])


def test_podman_takes_what_docker_sh_and_exec_give_it_and_pulls_nothing(cluster, tmp_path, docker):
    # podman wants the device nodes and the driver's paths to exist.
    left_out = "--device=*|--volume=/usr/*|--volume=/etc/*"
    kept = f'for word; do shift; case $word in {left_out}) ;; *) set -- "$@" "$word"; esac; done'
    docker.write_text(docker.read_text().replace("shift\n", f"shift\n{kept}\n"))
    options = "--name mine -it --restart always --ulimit nofile=99"
    jobs = {
        "a": {"devices": 0, "image": IMAGE, "container_options": options},
        "b": {"devices": 1, "image": "localhost/absent:1"},
    }
    made = cluster({"hardware": "a2"}, ascend_jobs=jobs)
    made.write()

    def created():
        return json.loads((tmp_path / "created.json").read_text())[0]

    subprocess.run(["bash", made.file(job="a", file="docker.sh")], check=True)
    assert created()["Name"] == "mine" and "NPUOPS_KEEP_CONTAINER=1" in created()["Config"]["Env"]
    run_workflow(made, "exec", ascend_only_jobs="a", ascend_exec="true")
    limits = created()["HostConfig"]["Ulimits"]
    assert created()["Name"].startswith("npuops-visit-") and {"Name": "RLIMIT_NOFILE", "Soft": 99, "Hard": 99} in limits
    assert subprocess.check_output([docker, "ps", "--all", "--format={{.Names}}"]) == b"mine\n"
    absent = subprocess.run(["bash", made.file(job="b", file="docker.sh")], capture_output=True, text=True)
    assert "image not known" in absent.stderr and "Trying to pull" not in absent.stderr
