---
argument_specs:
  main:
    short_description: Write each job's share of its servers' CPUs
    description:
      - >-
        Writes C(cpu_binding.json), from one plan for each whole server.
      - >-
        The jobs and their files' place, owner and mode are as in the role P(npuops.ascend.bringup#role).
    options:
      ascend_cpu_binding:
        description: Whether a job's NPUs get CPUs of their own; the default for the job key C(cpu_binding).
        type: raw
        default: true
      ascend_cpu_ratio:
        description: The part of each NUMA node's CPUs that its NPUs share, above 0 and up to 1.
        type: raw
        default: 0.5
      ascend_cpus_per_npu:
        description: A fixed count, in place of O(ascend_cpu_ratio).
        type: raw
      ascend_reserved_cpus:
        description: CPUs that no NPU gets, as a list or a range string.
        type: raw
      ascend_borrow_cpus:
        description: Add each NUMA node that has no NPU to the nearest one that has.
        type: raw
        default: false
