---
argument_specs:
  main:
    short_description: Run a command in the environment of a job
    description:
      - >-
        Runs it on all of the job's servers as the job would run: as its owner, after its C(setup), in its C(workdir)
        and in its image. Bring the job up first. It need not run, and if it does, it keeps its ports and its container.
      - Prints each different answer once. It fails if the command fails on any server, or a server does not answer.
      - With several jobs, name one in C(ascend_only_jobs). Check mode runs nothing.
    options:
      ascend_exec:
        description: The program and its arguments, as a list, or as text that is split as a shell would split it.
        type: raw
        default: []
      ascend_exec_timeout:
        description: The seconds that the job's setup and the command have. After that, all that they started is ended.
        type: float
        default: 60
    examples: |
      - name: Show which torch the job train has
        hosts: ascend
        become: true
        gather_facts: false
        roles: [npuops.ascend.exec]
        vars:
          ascend_only_jobs: [train]
          ascend_exec: pip show torch
