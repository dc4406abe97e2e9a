"""Small valid rank tables, for tests to spoil."""

from plugins.filter.rank_tables import rank_table_findings


def make_table(servers=2, devices=2, pods=None, first=1):
    """`pods` gives each server's pod id, and makes the table version 1.2. Servers are numbered from `first`."""
    table = {"status": "completed", "version": "1.2" if pods else "1.0", "server_count": str(servers)}
    table["server_list"] = [
        {
            "server_id": f"10.0.0.{first + s}",
            "container_ip": f"10.0.0.{first + s}",
            "device": [
                {"device_id": str(d), "device_ip": f"10.1.{first + s}.{d + 1}", "rank_id": str(s * devices + d)}
                | ({"super_device_id": str((first + s) << 22 | d // 2 << 18 | d % 2 << 16 | d)} if pods else {})
                for d in range(devices)
            ],
        }
        for s in range(servers)
    ]
    if pods:
        table["super_pod_list"] = [
            {
                "super_pod_id": pod,
                "server_list": [{"server_id": f"10.0.0.{first + s}"} for s in range(servers) if pods[s] == pod],
            }
            for pod in dict.fromkeys(pods)
        ]
    return table


def put(table, pointer, value):
    """Sets the value at a JSON pointer; `...` removes it."""
    *steps, last = [int(step) if step.isdigit() else step for step in pointer.split("/")[1:]]
    place = table
    for step in steps:
        place = place[step]
    if value is ...:
        del place[last]
    else:
        place[last] = value
    return table


def pointers(value, prefix=""):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [found for key, item in items for found in (f"{prefix}/{key}", *pointers(item, f"{prefix}/{key}"))]


def found(table, *keys, **options):
    """The given keys of each finding."""
    return [tuple(finding.get(key) for key in keys) for finding in rank_table_findings(table, **options)]


def make_rank_list(ranks=2):
    def level(rank):
        addresses = [{"addr_type": "IPV4", "addr": f"10.2.0.{rank + 1}", "ports": ["0/1"]}]
        return {"net_layer": 0, "net_instance_id": "a", "net_type": "TOPO_FILE_DESC", "rank_addr_list": addresses}

    entries = [{"rank_id": n, "device_id": n, "local_id": n, "level_list": [level(n)]} for n in range(ranks)]
    return {"version": "2.0", "rank_count": ranks, "rank_list": entries}


def make_group_list(lab):
    instances = [
        {"server_id": f"10.0.0.{n + 1}", "devices": [{"device_id": "0", "device_ip": f"10.1.0.{n + 1}"}]}
        | ({"rank_id": str(n)} if lab else {"pod_name": f"pod{n}"})
        for n in range(2)
    ]
    counts = {"device_num": "2", "server_num": "2"} if lab else {"device_count": "2"}
    group = {"group_name": "", "instance_count": "2", **counts, "instance_list": instances}
    form = {"deploy_mode": "lab", "para_plane_nic_location": "device"} if lab else {}
    return {"status": "completed", "group_count": "1", "group_list": [group], **form}
