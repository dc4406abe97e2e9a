---
argument_specs:
  main:
    short_description: Check and write each job's memory pools for GE
    description:
      - >-
        Writes C(ge_options.json) for each job that has pools, and C(numa_config.json) on request.
      - >-
        The jobs and their files' place, owner and mode are as in the role P(npuops.ascend.bringup#role).
    options:
      ascend_memory_pools:
        description: >-
          The pools, as P(npuops.ascend.memory_pools#filter) takes them; the default for the job key C(memory_pools).
        type: raw
      ascend_numa_config:
        description: Write GE's C(numa_config.json); the default for the job key C(numa_config).
        type: raw
        default: false
