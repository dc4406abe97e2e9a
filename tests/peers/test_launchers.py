"""The launch files, with real torchrun and real Slurm."""

import os
import re
import subprocess
from pathlib import Path

from tests.support.programs import need_namespaces, program

A2 = {"hardware": "a2"}
ALL_REDUCE = """
import json, os, torch, torch.distributed as dist
dist.init_process_group("gloo")
npu = os.environ["ASCEND_RT_VISIBLE_DEVICES"].split(",")[int(os.environ["LOCAL_RANK"])]
table = json.load(open(os.environ["RANK_TABLE_FILE"]))
(server,) = [one for one in table["server_list"] if one["host_ip"] == os.environ["HCCL_IF_IP"]]
(in_table,) = [int(one["rank_id"]) for one in server["device"] if one["device_id"] == npu]
total = torch.tensor([in_table + 1])
dist.all_reduce(total)
os.write(1, f"RESULT {dist.get_rank()} {in_table} {total.item()}\\n".encode())
dist.barrier()
dist.destroy_process_group()
"""


def results(made, job):
    """What each server's ranks printed."""
    consoles = [made.root(name) / f"var/log/npuops/{job}/000001/console.log" for name in ("node1", "node2", "node3")]
    return [sorted(re.findall(r"RESULT (\d+) (\d+) (\d+)", console.read_text())) for console in consoles]


def torch_job():
    """The checkout, and so torch, may lie in root's home."""
    torch = Path(os.environ["NPUOPS_TORCH_PYTHON"]).absolute().parent
    return {"command": "/usr/local/all_reduce.py", "setup": [f"PATH='{torch}':$PATH"], "owner": 0}


def test_two_jobs_that_share_servers_complete_an_all_reduce_with_the_ranks_of_their_tables(ssh_cluster):
    files = {"usr/local/all_reduce.py": ALL_REDUCE}
    jobs = {
        "a": {**torch_job(), "devices": "10-11"},
        "b": {**torch_job(), "devices": 4, "hosts": ["node2", "node1", "node3"]},
    }
    servers = [{"hardware": "a3", "super_pod": pod, "files": files} for pod in (0, 1, 0)]
    made = ssh_cluster(*servers, ascend_jobs=jobs, ascend_env={"OMP_NUM_THREADS": 1})
    assert made.bringup().status == 0
    assert made.bringup(playbook="start", ascend_wait="exit").status == 0
    assert results(made, "a") == [[(str(n), str(n), "21") for n in own] for own in ((0, 1), (4, 5), (2, 3))]
    assert results(made, "b") == [[(str(rank), str(rank), "6")] for rank in (1, 0, 2)]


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
