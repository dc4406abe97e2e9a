---
argument_specs:
  main:
    short_description: Write each job's share of its servers' CPUs
    description:
      - >-
        Gives each NPU CPUs of its own NUMA node, and writes a job's share to its C(cpu_binding.json). One plan covers
        the whole server, so jobs on different NPUs get different CPUs.
      - >-
        This is one part of P(npuops.ascend.bringup#role), whose variables declare the jobs and say where their files
        go and who owns them.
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
        description: A fixed number of CPUs for each NPU, in place of O(ascend_cpu_ratio).
        type: raw
      ascend_reserved_cpus:
        description: CPUs that no NPU gets, as a list or a range string.
        type: raw
      ascend_borrow_cpus:
        description: Also use the CPUs of NUMA nodes that have no NPU. Each joins the nearest node that has one.
        type: raw
        default: false
      ascend_fail_on:
        description: As in P(npuops.ascend.bringup#role).
        type: str
        choices: [error, warning, never]
        default: error
    examples: |
      - name: Give each NPU eight CPUs, and keep CPUs 0-3 for the system
        hosts: ascend
        become: true
        gather_facts: false
        roles: [npuops.ascend.cpu_binding]
        vars:
          ascend_cpus_per_npu: 8
          ascend_reserved_cpus: 0-3
