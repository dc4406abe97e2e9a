"""podman creates the container in which check would read an image's versions. The container is never started."""

import json
import subprocess
import tarfile

from tests.support.checks import run_check
from tests.support.programs import need_namespaces, program

IMAGE = "localhost/empty:1"


def test_the_container_has_the_jobs_owner_and_volumes_no_npu_and_is_gone_afterwards(cluster, tmp_path, monkeypatch):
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
