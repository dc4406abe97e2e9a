"""Our files for Slurm, and run.sh inside an allocation, with the real Slurm."""

import os
import re
import subprocess

from tests.support.guides import example
from tests.support.programs import need_namespaces, program
from tests.support.torch_jobs import ALL_REDUCE, torch_job

A2 = {"hardware": "a2"}


def slurmd(made, gres):
    need_namespaces()
    out = made.directory / "ascend-out"
    (out / "gres.conf").write_text(gres)
    lines = [
        "ClusterName=test",
        "SlurmctldHost=localhost",
        "SlurmdParameters=config_overrides",
        "ProctrackType=proctrack/linuxproc",
    ]
    (out / "slurm.conf").write_text("\n".join([*lines, f"Include {out}/nodes.conf", ""]))
    nodes = "for n in 0 1 2 3 4 5 6 7; do mknod /dev/davinci$n c 235 $n; done"
    script = f'mount -t tmpfs tmpfs /dev && mknod /dev/null c 1 3 && {nodes} && exec "$@"'
    argv = [
        "unshare",
        "--mount",
        "--net",
        "sh",
        "-c",
        script,
        "sh",
        program("slurmd"),
        "-G",
        "-N",
        "node1",
        "-f",
        out / "slurm.conf",
    ]
    return subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=120)


def test_slurmd_accepts_our_gres_conf(cluster):
    made = cluster(A2, A2, ascend_exports="slurm")
    assert made.bringup().status == 0
    gres = (made.directory / "ascend-out/gres.conf").read_text()
    done = slurmd(made, gres)
    assert (done.returncode, done.stdout.count("Gres Name=npu"), "error" in done.stdout) == (0, 8, False)
    assert "File=/dev/davinci0 Cores=144-191 CoreCnt=192" in done.stdout
    assert re.search("error|fatal", slurmd(made, gres.replace("144-191", "400-447")).stdout)


# slurmctld and its clients talk over the loopback of a new network namespace. All of them end with its first process.
ASK_SLURMCTLD = """
ip link set lo up && ip address add 10.0.0.1/24 dev lo
"$1" -D -i >slurmctld.log 2>&1 &
for _ in $(seq 100); do "$2" ping 2>&1 | grep -q UP && break; sleep 0.2; done
"$2" --oneliner show nodes
for memory in 1000G 2000G; do "$3" --nodes=2 --gres=npu:8 --mem=$memory --wrap=true; done
"""


def test_slurmctld_takes_our_nodes_and_a_job_that_fits_their_memory(cluster):
    need_namespaces()
    made = cluster(A2, A2, ascend_exports="slurm")
    out = made.directory / "slurm"
    out.mkdir()
    for file in made.plan("rank_table", "launch").made.exports:
        (out / file.name).write_bytes(file.content)
    settings = (
        "ClusterName=test SlurmctldHost=localhost AuthType=auth/none CredType=cred/none MailProg=/bin/true "
        f"SelectType=select/cons_tres SelectTypeParameters=CR_Core_Memory StateSaveLocation={out} "
        f"SlurmctldPidFile={out}/pid"
    )
    lines = [*settings.split(), f"Include {out}/nodes.conf", "PartitionName=all Nodes=ALL Default=YES", ""]
    (out / "slurm.conf").write_text("\n".join(lines))
    programs = map(program, ("slurmctld", "scontrol", "sbatch"))
    argv = ["unshare", "--net", "--pid", "--fork", "--kill-child", "sh", "-c", ASK_SLURMCTLD, "sh", *programs]
    environ = {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin", "SLURM_CONF": str(out / "slurm.conf")}
    done = subprocess.run(argv, cwd=out, env=environ, capture_output=True, text=True, timeout=120)
    said = done.stdout + done.stderr + (out / "slurmctld.log").read_text()
    nodes = re.findall(r"NodeName=(\w+) .*CPUTot=(\d+) .*Gres=(\S+) .*RealMemory=(\d+)", done.stdout)
    assert nodes == [(name, "192", "npu:8", "1530880") for name in ("node1", "node2")], said
    assert done.stdout.count("Submitted batch job") == 1, said
    assert "Memory specification can not be satisfied" in done.stderr, said


SLURM_CONF = """
ClusterName=test
SlurmctldHost=node1
AuthType=auth/none
CredType=cred/none
MailProg=/bin/true
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
StateSaveLocation=/run/slurm-state
SlurmdSpoolDir=/run
Include /usr/local/slurm/nodes.conf
PartitionName=all Nodes=ALL Default=YES
"""


def on_server(made, name, command):
    """A server's processes end with it."""
    process = made.start_on(name, f"export SLURM_CONF=/usr/local/slurm/slurm.conf; cd /var/log; {command}")
    output = process.communicate(timeout=300)[0]
    return process.returncode, output


def test_an_all_reduce_runs_in_an_allocation_and_never_on_an_npu_outside_it(ssh_cluster):
    files = {"usr/local/train.py": ALL_REDUCE, "usr/local/slurm/slurm.conf": SLURM_CONF}
    # A simulated server has no cgroups. Nothing here uses them, but slurmd would stop to look for their version.
    files["usr/local/slurm/cgroup.conf"] = "CgroupPlugin=cgroup/v1"
    server = {**A2, "visible": [0, 1, 2, 3], "count": 2, "files": files}
    job = {**torch_job(), "command": "/usr/local/train.py", "devices": "1,3"}
    made = ssh_cluster(server, ascend_jobs={"train": job}, ascend_exports="slurm", ascend_env={"OMP_NUM_THREADS": 1})
    assert made.bringup().status == 0
    for name in ("node1", "node2"):
        for file in ("nodes.conf", "gres.conf"):
            (made.root(name) / "usr/local/slurm" / file).write_text((made.directory / "ascend-out" / file).read_text())
    assert on_server(made, "node1", f"{program('slurmctld')} -i")[0] == 0
    for name in ("node1", "node2"):
        status, output = on_server(made, name, program("slurmd"))
        assert status == 0, output

    def submit(npus):
        line = example("docs/launch.md", "sbatch").replace("--gres=npu:8", f"--gres=npu:{npus}")
        return on_server(
            made, "node1", f"SBATCH_WAIT=1 SBATCH_OUTPUT=out {line.strip()}; ended=$?; cat out; exit $ended"
        )

    status, output = submit(4)
    assert (status, sorted(re.findall(r"RESULT (\d+) \d+ (\d+)", output))) == (0, [(n, "10") for n in "0123"]), output
    status, output = submit(1)
    assert status != 0 and "RESULT" not in output, output
    assert re.search("needs NPU 1,3 on node., but Slurm has not allocated .* --gres=npu:4", output), output
