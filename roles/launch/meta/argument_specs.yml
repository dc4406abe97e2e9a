---
argument_specs:
  main:
    short_description: Write each job's launch files
    description:
      - >-
        Writes C(env.sh), C(run.sh) and C(docker.sh), and the rank table that they name. The variables of the roles
        P(npuops.ascend.rank_table#role) and P(npuops.ascend.cpu_binding#role) apply.
      - >-
        This is one part of P(npuops.ascend.bringup#role), whose variables declare the jobs and say where their files
        go and who owns them.
    options:
      ascend_env:
        description: A mapping of further variables for C(env.sh); the default for the job key C(env).
        type: raw
        default: {}
      ascend_model:
        description: >-
          The model that a job must fit, and is split for, as a mapping with C(config) and the other keys in the
          collection's C(docs/model-planning.md); the default for the job key C(model).
        type: raw
      ascend_exports:
        description: The schedulers to write files for on the controller, a list of V(slurm) and V(kubernetes).
        type: raw
        default: []
      ascend_fail_on:
        description: As in P(npuops.ascend.bringup#role).
        type: str
        choices: [error, warning, never]
        default: error
    examples: |
      - name: Write launch files for MindSpore
        hosts: ascend
        become: true
        gather_facts: false
        roles: [npuops.ascend.launch]
        vars:
          ascend_framework: mindspore
          ascend_env: {HCCL_BUFFSIZE: 400}
