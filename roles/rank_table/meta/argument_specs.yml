---
argument_specs:
  main:
    short_description: Write each job's HCCL rank table to its servers
    description:
      - >-
        Writes C(hccl.json). Each variable is the default for the job key of the same name.
      - >-
        The jobs and their files' place, owner and mode are as in the role P(npuops.ascend.bringup#role).
    options:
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
