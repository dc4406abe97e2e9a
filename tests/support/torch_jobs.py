"""A job for the real torchrun: an all-reduce on CPUs, of the ranks that its table gives."""

import os
from pathlib import Path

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


def torch_job():
    """The checkout, and so torch, may lie in root's home."""
    torch = Path(os.environ["NPUOPS_TORCH_PYTHON"]).absolute().parent
    return {"command": "/usr/local/all_reduce.py", "setup": [f"PATH='{torch}':$PATH"], "owner": 0}
