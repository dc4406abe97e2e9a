---
argument_specs:
  main:
    short_description: Write each job's launch files
    description:
      - >-
        Writes C(env.sh), C(run.sh) and C(docker.sh), and the rank table that they name. The variables of the roles
        rank_table and cpu_binding apply.
      - >-
        The jobs and their files' place, owner and mode are as in the role P(npuops.ascend.bringup#role).
    options:
      ascend_env:
        description: More variables for C(env.sh); the default for the job key C(env).
        type: raw
        default: {}
      ascend_model:
        description: The model that a job must fit, and is split for; the default for the job key C(model).
        type: raw
      ascend_exports:
        description: Also write files for V(slurm) or V(kubernetes) on the controller.
        type: raw
        default: []
