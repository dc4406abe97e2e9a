---
argument_specs:
  main:
    short_description: Stop the jobs
    description:
      - Sends TERM, and later KILL, to everything that a job started through the role C(start), and to nothing else.
      - It stops every declared job, or those in C(ascend_only_jobs), which may name one that is no longer declared.
    options:
      ascend_stop_timeout:
        description: The seconds between TERM and KILL.
        type: float
        default: 30
    examples: |
      - name: Stop the job train, with time to save a checkpoint
        hosts: ascend
        become: true
        gather_facts: false
        roles: [npuops.ascend.stop]
        vars:
          ascend_only_jobs: [train]
          ascend_stop_timeout: 300
