---
# Most types are raw: the planner takes every ordinary spelling, and refuses a bad value for its job alone.
argument_specs:
  main:
    short_description: Write each job's HCCL rank table to its servers
    description:
      - Discovers the play's servers, plans and checks every job once, and writes C(hccl.json) to each job's servers.
      - The variable C(ascend_jobs) declares the jobs; its schema is C(schemas/jobs.json). Without it there is one job,
        C(default), of all the play's servers.
      - The variables from O(ascend_devices) on are the defaults for the job keys of the same name.
      - C(ascend_root), C(ascend_host_ip) and C(ascend_tool_timeout) apply as in the role P(npuops.ascend.discover#role).
    options:
      ascend_only_jobs:
        description: The jobs to run, as a list or divided by commas. By default, all.
        type: raw
        default: []
      ascend_config_dir:
        description: The folder on each server that holds one folder for each job.
        type: str
        default: /etc/npuops
      ascend_output_dir:
        description: The folder for the controller's copies, under the directory that the command was started in.
        type: str
        default: ascend-out
      ascend_backup:
        description: Keep a time-stamped copy of each file that is replaced or removed on a server.
        type: bool
        default: false
      ascend_container_ip:
        description: The server's C(container_ip) and C(pod_ip). By default its address, or E(POD_IP) in a Kubernetes pod.
        type: str
      ascend_devices:
        description: The physical ids of the NPUs to use, as a list or a range string.
        type: raw
        default: all
      ascend_framework:
        description: V(torch), V(mindspore), V(mindie) or V(vllm).
        type: raw
        default: torch
      ascend_owner:
        description: The user or uid that owns the files. By default the login user.
        type: raw
      ascend_group:
        description: The files' group or gid. By default the owner's own.
        type: raw
      ascend_mode:
        description: The files' octal mode, in quotes.
        type: raw
        default: "0640"
      ascend_table_version:
        description: V(1.0) or V(1.2). V(auto) is 1.2 on A3 in a super pod, except for MindIE.
        type: raw
        default: auto
      ascend_device_addresses:
        description: V(roce) or V(vnic). V(auto) is vNIC only within one A3 super pod that has no RoCE address.
        type: raw
        default: auto
      ascend_device_port:
        description: HCCL's port on every NPU.
        type: raw
      ascend_host_port:
        description: HCCL's host port for NPU 0. NPU N gets this plus N.
        type: raw
      ascend_backup_addresses:
        description: Give each A3 NPU the other die of its card as a backup.
        type: raw
        default: false
      ascend_allow_uneven:
        description: Let A2 or A3 servers have different numbers of NPUs.
        type: raw
        default: false
      ascend_logical_super_pods:
        description: A mapping from pod names to servers, which splits a physical super pod.
        type: raw
