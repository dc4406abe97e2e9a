---
argument_specs:
  main:
    short_description: Check and write each job's memory pools for GE
    description:
      - >-
        Checks the memory pools of CANN's Graph Engine (GE) against the NPUs. Writes C(ge_options.json) for each job
        that has pools, and C(numa_config.json) on request.
      - >-
        This is one part of P(npuops.ascend.bringup#role), whose variables declare the jobs and say where their files
        go and who owns them.
    options:
      ascend_memory_pools:
        description: >-
          The pools, as P(npuops.ascend.memory_pools#filter) takes them; the default for the job key C(memory_pools).
        type: raw
      ascend_numa_config:
        description: Write GE's C(numa_config.json); the default for the job key C(numa_config).
        type: raw
        default: false
      ascend_fail_on:
        description: As in P(npuops.ascend.bringup#role).
        type: str
        choices: [error, warning, never]
        default: error
    examples: |
      - name: Write two pools, the first for allocations of up to 2 MiB
        hosts: ascend
        become: true
        gather_facts: false
        roles: [npuops.ascend.memory_group]
        vars:
          ascend_memory_pools: 8GiB:2MiB,2GiB
