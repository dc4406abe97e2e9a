"""Real container engines save and load the images that are copied. No container starts."""

import contextlib
import os
import random
import shutil
import subprocess
import tarfile

import pytest

from plugins.module_utils.host import Host
from plugins.module_utils.spread.images import Image
from plugins.module_utils.spread.looking import look
from plugins.module_utils.spread.staging import Staging
from tests.support.programs import program
from tests.support.spreading import Servers

IMAGE = "npuops-test/copied:1"


def podman_script(directory):
    options = f"--storage-driver=vfs --cgroup-manager=cgroupfs --events-backend=none --root={directory}/storage"
    return f'#!/bin/sh\nexec {program("podman")} {options} --runroot={directory}/run --tmpdir={directory}/tmp "$@"\n'


def write_layer(directory, seed=0):
    (directory / "content").write_bytes(random.Random(seed).randbytes(2_000_000))
    with tarfile.open(directory / "layer.tar", "w") as layer:
        layer.add(directory / "content", "content")
    return directory / "layer.tar"


def test_podman_images_are_passed_on_and_another_image_of_that_name_is_kept(ssh_cluster, tmp_path):
    made = Servers(ssh_cluster, 5, image=IMAGE)
    for name in made.names:
        made.path(name, "/usr/local/bin/podman").write_text(podman_script("/srv"))
        made.path(name, "/usr/local/bin/podman").chmod(0o755)

    def image_id(name):
        return made.shell(name, f"podman image inspect --format '{{{{.Id}}}}' {IMAGE}")

    made.shell("node1", f"podman import -q {write_layer(tmp_path)} {IMAGE}; podman tag {IMAGE} {IMAGE}-other")
    made.shell("node5", f"podman import -q {write_layer(tmp_path, seed=1)} {IMAGE}")
    own = image_id("node5")

    assert made.spread(check_mode=True).changed and made.shell("node2", "podman images -q") == ""
    result = made.spread()
    assert result.lines[-1].startswith(f"image {IMAGE}: copied 2.0 MB from node1 to node2, node3, node4, in ")
    assert [(finding.rule, finding.host) for finding in result.findings] == [("copy-refused", "node5")]
    assert {image_id(name) for name in made.names[:4]} == {image_id("node1")} and image_id("node5") == own
    assert "other" not in made.shell("node2", "podman images")
    made.assert_nothing_is_left()
    assert [os.listdir(made.path(name, "/srv/state")) for name in made.names[:4]] == [[]] * 4
    assert not made.spread().changed


@pytest.fixture(params=["podman", "docker"])
def engine(request, tmp_path, monkeypatch):
    """Docker has one daemon for the whole machine, so it is used only on request."""
    if request.param == "docker":
        if not os.environ.get("NPUOPS_TEST_DOCKER"):
            pytest.skip("NPUOPS_TEST_DOCKER=1 lets it use this machine's Docker")
        monkeypatch.setenv("DOCKER", program("docker"))
        return program("docker")
    # podman limits the length of its runroot.
    directory = subprocess.check_output(["mktemp", "-d", "/tmp/podman.XXXX"], text=True).strip()
    request.addfinalizer(lambda: shutil.rmtree(directory))
    (tmp_path / "podman").write_text(podman_script(directory))
    (tmp_path / "podman").chmod(0o755)
    monkeypatch.setenv("DOCKER", str(tmp_path / "podman"))
    return str(tmp_path / "podman")


def test_an_image_that_is_saved_and_loaded_has_its_name_and_id(engine, tmp_path):
    thing = {"kind": "image", "name": IMAGE, "engine": None, "state_dir": str(tmp_path)}
    subprocess.run([engine, "import", write_layer(tmp_path), IMAGE], check=True)
    before = look(Host(), {"key": thing})["key"]
    assert before["is_here"] and before["size"] >= 2_000_000

    thing["version"] = before["id"]
    with contextlib.ExitStack() as handles:
        (tmp_path / "export").mkdir()
        Image(Host(), thing).export(str(tmp_path / "export"), handles)
        subprocess.run([engine, "rmi", IMAGE], check=True)
        absent = look(Host(), {"key": thing})["key"]
        assert (absent["is_here"], len(absent["rooms"]), absent.get("problem")) == (False, 2, None)

        staging = Staging(Host(), str(tmp_path / "received"), handles)
        shutil.copytree(tmp_path / "export", staging.files)
        Image(Host(), thing).install(staging, handles)
    assert look(Host(), {"key": thing})["key"]["id"] == before["id"]
    subprocess.run([engine, "rmi", IMAGE], check=True)
