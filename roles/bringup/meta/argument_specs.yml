---
# Most types are raw: the planner takes every ordinary spelling, and refuses a bad value for its job alone.
argument_specs:
  main:
    short_description: Bring up every job, from NPU network to launch files
    description:
      - >-
        Discovers the play's servers, plans once, and does what the roles npu_network, host_tuning, rank_table,
        cpu_binding, memory_group and launch do. Their variables apply, and those of the role discover.
      - >-
        The variable C(ascend_jobs) declares the jobs; its schema is C(schemas/jobs.json). Without it there is one
        job, C(default), of all the play's servers.
      - >-
        The variables from O(ascend_devices) on are the defaults for the job keys of the same name.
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
